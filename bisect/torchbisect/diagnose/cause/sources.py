"""The source of the releases from one side of a change to the other, read in the background."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from torchbisect.diagnose.cause.side import Side
from torchbisect.search.bisect import Bisection, middle

Texts = Mapping[str, str]
"""By path in site-packages."""
_AT_ONCE = 3
"""The list of a torch wheel's files takes 10 MB of memory while the wheel is read."""
_MOST_CHANGES = 12


class Sources:
    def __init__(
        self,
        old: Side,
        between: Sequence[str],
        new: Side,
        read: Callable[[str, Sequence[str]], Texts],
    ) -> None:
        """`read` gets a version in `between`, and paths."""
        self.versions = [old.version, *between, new.version]
        self._sides, self._read = {old.version: old, new.version: new}, read
        self._threads = ThreadPoolExecutor(_AT_ONCE)
        self._begun: dict[tuple[str, ...], Future[Texts]] = {}

    def __enter__(self) -> Sources:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def begin(self, version: str, paths: Sequence[str]) -> Future[Texts]:
        key = version, *paths
        if key not in self._begun:
            self._begun[key] = self._threads.submit(self._texts, version, paths)
        return self._begun[key]

    def read(self, version: str, paths: Sequence[str]) -> Texts:
        return self.begin(version, paths).result()

    def changes(
        self, versions: Sequence[str], paths: Sequence[str], aspect: Callable[[Texts], object]
    ) -> list[str]:
        """The releases in which `aspect` changes, or none if it does so all the time."""
        search, reading = Bisection[str, object](versions), [versions[0], versions[-1]]
        while reading:
            begun = {version: self.begin(version, paths) for version in reading}
            for version, texts in begun.items():
                search.record(version, aspect(texts.result()))
            gaps = list(islice(search.changes(), _MOST_CHANGES + 1))
            if len(gaps) > _MOST_CHANGES:
                return []
            reading = [middle(gap.untried) for gap in gaps if gap.untried]
        return [gap.after for gap in gaps]

    def _texts(self, version: str, paths: Sequence[str]) -> Texts:
        side = self._sides.get(version)
        return side.read(paths) if side else self._read(version, paths)
