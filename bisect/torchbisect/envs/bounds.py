"""What --from and --to mean."""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from packaging.version import InvalidVersion, Version

from torchbisect.model.errors import InputError


@dataclass(frozen=True)
class Bound:
    """A release, a series such as 1.4, or the day of a nightly build."""

    text: str
    version: Version | None = None
    day: int | None = None

    @property
    def nightly(self) -> bool:
        return self.version is None or self.version.is_devrelease

    @property
    def series(self) -> bool:
        version = self.version
        return bool(version and len(version.release) < 3 and str(version) == version.base_version)

    def names(self, version: Version) -> bool:
        """Return whether this is that very release, which then counts even if it was yanked."""
        return not self.series and version == self.version

    def covers(self, version: Version) -> bool:
        if self.version is None or not self.series:
            return version == self.version
        return (*version.release, 0)[: len(self.version.release)] == self.version.release


def parse_bound(text: str | None) -> Bound | None:
    if text is None:
        return None
    bare = re.sub(r"^[A-Za-z][\w.-]*\s*==?\s*|(\.[*x]|\+.*)$", "", text.strip())
    try:
        if match := re.fullmatch(r"(20\d\d)-?(\d\d)-?(\d\d)", bare):
            return Bound(text, day=int(f"{date(*map(int, match.groups())):%Y%m%d}"))
        return Bound(text, version=Version(bare))
    except (InvalidVersion, ValueError):
        if bare.lower() in ("latest", "newest"):
            return None
        raise InputError(
            f"{text!r} is not a release.",
            "Write it like 1.4 or 1.4.0, or 2026-01-31 for a nightly.",
        ) from None


def exact_bound(version: Version) -> str:
    """Spell a version with three numbers at least, since 1.4 would stand for a whole series."""
    missing = 3 - len(version.release) if version.public == version.base_version else 0
    return ".".join([version.public, *("0" for _ in range(missing))])


def select(
    package: str, versions: Sequence[Version], first: Bound | None, last: Bound | None
) -> list[Version]:
    """Return the part of the sorted `versions` from `first` to `last`."""
    low = _matches(package, versions, first, upper=False)[0] if first else versions[0]
    high = _matches(package, versions, last, upper=True)[-1] if last else versions[-1]
    if first and last and low > high:
        raise InputError(
            f"--from {first.text} comes after --to {last.text}.",
            "Swap them: the order is that of the releases, whichever one works.",
        )
    chosen = [version for version in versions if low <= version <= high]
    if low.is_devrelease and high.is_devrelease:
        # Releases come from branches, so they don't lie between two builds of the main line.
        return [version for version in chosen if version.is_devrelease]
    return chosen


def _matches(package: str, versions: Sequence[Version], bound: Bound, upper: bool) -> list[Version]:
    if bound.version is None:
        return _nightlies(versions, bound, upper)
    found = [version for version in versions if bound.covers(version)]
    if found:
        return [version for version in found if not version.is_devrelease] or found
    place = bisect.bisect(versions, bound.version)
    nearest = ", ".join(map(str, versions[max(place - 2, 0) : place + 2]))
    gone = " Old nightly builds are removed from the index." if bound.nightly else ""
    raise InputError(f"There is no {package} {bound.text}.{gone}", f"The nearest are {nearest}.")


def _nightlies(versions: Sequence[Version], bound: Bound, upper: bool) -> list[Version]:
    days = {version: version.dev for version in versions if version.dev}
    day = bound.day or 0
    if not days:
        raise InputError(
            f"{bound.text} names a nightly build, and these sources have none.",
            "Leave out --index to use PyTorch's own, or give an archive with --find-links.",
        )
    oldest, newest = min(days.values()), max(days.values())
    if day < oldest or (day > newest and not upper):
        state = "gone" if day < oldest else "not there yet"
        raise InputError(
            f"The nightly builds of {bound.text} are {state}: the index has {oldest} to {newest}.",
            "Choose a day among those, name a release, or give an archive with --find-links.",
        )
    return [version for version, built in days.items() if (built <= day if upper else built >= day)]


def pin_before(package: str, before: str, after: str, untested_between: bool) -> str:
    """Return a requirement whose newest release is `before`."""
    if untested_between:
        return f"{package}<={before}"
    return package + "<" + re.sub(r"(\.0)+$", "", after)


def pin_from(package: str, release: str) -> str:
    return f"{package}>={release}"
