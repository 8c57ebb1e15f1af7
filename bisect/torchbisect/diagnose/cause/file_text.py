"""The texts of source files, as source prediction hands them to a transplant."""

from collections.abc import Mapping


def stored(texts: Mapping[str, str]) -> dict[str, str]:
    return dict(texts)
