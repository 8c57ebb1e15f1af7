"""Going on after an error without hiding it: ``-v`` shows each one."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator

_log = logging.getLogger(__name__)
logging.getLogger("torchbisect").addHandler(logging.NullHandler())


@contextlib.contextmanager
def suppressed(*kinds: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        # Level 3 is the function that holds the `with` block.
        _log.debug("went on after %s: %s", type(error).__name__, error, stacklevel=3)
