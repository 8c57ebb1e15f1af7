"""What was found, for people to read.

The modules here put findings into words, and those into a `Result`. `render` turns a `Result` into
text for the terminal, HTML, Markdown or JSON.
"""

from torchbisect.report.render.markdown import to_markdown
from torchbisect.report.render.overview import Entry, to_overview
from torchbisect.report.render.page import to_html
from torchbisect.report.render.saved import load, to_json
from torchbisect.system.redaction import redact, redact_text

__all__ = [
    "Entry",
    "load",
    "redact",
    "redact_text",
    "to_html",
    "to_json",
    "to_markdown",
    "to_overview",
]
