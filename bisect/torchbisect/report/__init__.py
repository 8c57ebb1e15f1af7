"""A result as HTML, Markdown or JSON."""

from torchbisect.report.markdown import to_markdown
from torchbisect.report.overview import Entry, to_overview
from torchbisect.report.page import to_html
from torchbisect.report.saved import load, to_json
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
