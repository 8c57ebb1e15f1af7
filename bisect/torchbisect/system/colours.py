"""The terminal's colour codes, which come with errors, output and pasted code."""

import re

_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def uncoloured(text: str) -> str:
    return _CODE.sub("", text)
