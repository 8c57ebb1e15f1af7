"""Two traces and two source trees → the cause of a change."""

from torchbisect.explain.cause import explain
from torchbisect.explain.side import Side

__all__ = ["Side", "explain"]
