"""The ways in which two runs can differ, most telling first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import PurePath

from torchbisect.compare import errors, files, text, values
from torchbisect.compare.known import Known
from torchbisect.compare.places import Places
from torchbisect.compare.text import RowFilter, Text
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.model.result import Watched

KINDS = (
    *("crash", "hang", "exception", "shape", "dtype"),
    *("output", "files", "wording", "strides", "values", "variables"),
    *("graph-breaks", "layout", "bytes", "log", "warnings"),
)
"""``layout`` is the spacing and colour of a text, ``bytes`` a file of an unknown format, and
``log`` any line of standard error. They often hold details of a release that nobody relies on."""
FAILURES = KINDS[:3]
SUBTLE = KINDS[KINDS.index("output") :]
"""What can differ between two runs of one release without anything being wrong."""
FILE_NAMES, VARYING_NAMES, NOT_FINITE = "<names>", "<varying names>", "<not finite>"
_BEFORE_AN_ERROR = ("shape", "dtype", "output", "files", "wording", "layout")
_WITH_LAYOUT = ("output", "files", "wording", "variables")
_NUMBERED = "<file "
_RESULTS = attrgetter(
    *("output", "stdout", "stderr", "value", "warnings", "error", "long_error", "tests", "files"),
    *("watched", "values", "array", "container", "variables", "graph_breaks"),
)

Channel = tuple[str, str]
"""A kind, and where it was found: a stream, a file, a variable or a part of one of those."""


@dataclass(frozen=True)
class Difference:
    """What each run has where the two first differ: a shape, a line, a number and so on."""

    kind: str
    one: object = None
    other: object = None
    where: str = ""
    at: str = ""
    """The element or the pixel. For ``layout``, it is the kind of the text."""
    row: int | None = None
    part: str = ""
    """The array or the member within a file."""
    is_element: bool = False

    @property
    def channel(self) -> Channel:
        kind = self.at if self.kind == "layout" else self.kind
        return kind, f"{self.where} {self.part}" if self.part else self.where


@dataclass(frozen=True)
class TextNoise:
    filter: RowFilter = field(default_factory=RowFilter)
    places: dict[int, Places] = field(default_factory=dict)
    """For each length that the text can have, in rows."""


_NO_NOISE = TextNoise()


@dataclass(frozen=True, kw_only=True)
class Comparator:
    kinds: tuple[str, ...] = KINDS
    rtol: float | None = None
    noise: dict[Channel, TextNoise] = field(default_factory=dict)
    unsteady: frozenset[Channel] = frozenset()
    """These vary between runs of one candidate as a whole, and are not compared."""
    unsteady_elements: frozenset[tuple[Channel, str]] = frozenset()
    steady_names: frozenset[str] | None = None
    """If names of files vary, the files without one of these are matched by their order."""
    guesses_versions: bool = True
    """No control run shows where the packages' versions appear, so their spelling has to."""
    settling_runs: int = 2
    """How many runs of a candidate it takes to see all of its noise."""

    @property
    def masks_anything(self) -> bool:
        noisy = (any(one.places.values()) or one.filter.without for one in self.noise.values())
        return bool(self.unsteady or self.unsteady_elements) or any(noisy)

    def difference(self, one: Run, other: Run) -> Difference | None:
        return next(self.differences(one, other), None)

    def differences(self, one: Run, other: Run) -> Iterator[Difference]:
        statuses = {one.status, other.status}
        if statuses == {"ok"}:
            yield from self._in_results(one, other, self.kinds)
        elif statuses == {"raised"}:
            if errors.compare(one, other) == "exception":
                yield Difference("exception")
            else:  # what came before one and the same error may well be the point of the workload
                yield from self._in_results(one, other, _BEFORE_AN_ERROR)
        elif len(statuses) == 1:
            return
        elif "crashed" in statuses:
            yield Difference("crash")
        else:
            yield Difference("hang" if "timeout" in statuses else "exception")

    def rounding(self, one: Run, other: Run) -> float:
        """Return the largest relative difference between floats that was taken for rounding."""
        ours, theirs = self.texts(one), self.texts(other)
        shared = ours.keys() & theirs.keys()
        found = [text.mismatches(ours[key], theirs[key], self.rtol).rounding for key in shared]
        pairs = [(one.array, other.array), (one.container, other.container), *_arrays(one, other)]
        found += (values.rounding(a, b, self.rtol) for a, b in pairs if a and b)
        found += files.rounding(self._comparable(one), self._comparable(other), self.rtol)
        return max(found, default=0)

    def texts(self, run: Run) -> dict[Channel, Text]:
        known = Known.of(run, versions=self.guesses_versions)
        arrays = (one.arrays for one in (run.variables or {}).values() if not one.text)
        printed = values.Printed(run.printed_floats, tuple(filter(None, arrays)))
        return {
            channel: Text(
                content,
                known,
                self.noise.get(channel, _NO_NOISE).filter,
                values.Printed() if channel[0] == "variables" else printed,
            )
            for channel, content in self._contents(run)
        }

    def text(self, run: Run, channel: Channel) -> Text:
        return self.texts(run).get(channel, Text(""))

    def _contents(self, run: Run) -> Iterator[tuple[Channel, Blob | str]]:
        """A run that `check` reads from a saved result has only excerpts of its streams."""
        yield ("warnings", "text"), "\n".join(run.warnings)
        if run.tests:
            skipped = (name for name, test in run.tests.items() if test.status == "skipped")
            yield ("output", "tests"), "".join(f"{name} skipped\n" for name in sorted(skipped))
            for name, test in run.tests.items():
                if test.error:
                    yield ("wording", name), f"{test.error.type}: {test.error.message}"
            return
        if run.error:
            yield ("wording", "error"), f"{run.error.type}: {run.long_error or run.error.message}"
        if run.failed_tests:
            return
        streams = run.output or run
        yield ("output", "stdout"), streams.stdout
        yield ("output", "value"), streams.value
        if run.output or run.status == "ok":  # or the excerpt would hold the traceback
            yield ("output", "stderr"), streams.stderr
            yield ("log", "stderr"), streams.stderr
        if self.steady_names is not None:
            yield ("files", VARYING_NAMES), "\n".join(self._varying_names(run))
        for file in self._comparable(run).files:
            if file.text and file.content:
                yield ("files", file.name), file.content
        for name, variable in (run.variables or {}).items() if run.status == "ok" else ():
            if variable.text:
                yield ("variables", name), variable.text

    def _in_results(self, one: Run, other: Run, kinds: tuple[str, ...]) -> Iterator[Difference]:
        if _RESULTS(one) == _RESULTS(other):  # as in most repeats
            return
        texts = self.texts(one), self.texts(other)
        for kind in kinds:
            for found in self._of_kind(kind, one, other, texts) if kind in self.kinds else ():
                if not self._is_noise(found):
                    yield found

    def _is_noise(self, found: Difference) -> bool:
        return found.channel in self.unsteady or (found.channel, found.at) in self.unsteady_elements

    def _of_kind(
        self, kind: str, one: Run, other: Run, texts: tuple[dict[Channel, Text], ...]
    ) -> Iterator[Difference]:
        if kind == "warnings":
            unmatched = _unmatched_warning(one, other), _unmatched_warning(other, one)
            if any(unmatched):
                yield Difference(kind, *unmatched)
                return
        if kind == "variables":
            yield from self._in_variables(one, other, texts)
            return
        for channel in texts[0]:
            if channel[0] == kind or (kind == "layout" and channel[0] in _WITH_LAYOUT):
                yield from self._in_text(kind, channel, texts)
        if kind in ("files", "bytes"):
            found = self._in_files(one, other)
            yield from (difference for difference in found if difference.kind == kind)
        elif kind == "values":
            yield from _in_values(one, other, self.rtol)
        elif kind == "graph-breaks":
            counts = one.graph_breaks, other.graph_breaks
            if None not in counts and counts[0] != counts[1]:
                yield Difference(kind, *counts)
        elif one.watched and other.watched and (pair := _layouts(kind, one.watched, other.watched)):
            yield Difference(kind, *pair)

    def _in_text(
        self, kind: str, channel: Channel, texts: tuple[dict[Channel, Text], ...]
    ) -> Iterator[Difference]:
        a, b = (side.get(channel) for side in texts)
        if not a or not b or a.content == b.content:
            return
        noise, layout = self.noise.get(channel, _NO_NOISE).places, kind == "layout"
        if (row := text.first_difference(a, b, noise, self.rtol, layout=layout)) is not None:
            at = channel[0] if layout else ""
            yield Difference(kind, text.row(a, row), text.row(b, row), channel[1], at, row)

    def _in_variables(
        self, one: Run, other: Run, texts: tuple[dict[Channel, Text], ...]
    ) -> Iterator[Difference]:
        """They come in the order of the script, so that the first is the nearest to the cause."""
        if one.tests or one.variables is None or other.variables is None:
            return
        for name, ours in one.variables.items():
            yield from self._in_text("variables", ("variables", name), texts)
            theirs = other.variables.get(name)
            if ours.arrays and theirs and theirs.arrays:
                for found in values.mismatches(ours.arrays, theirs.arrays, self.rtol):
                    if found.before and found.after:  # the text shows an array that is missing
                        yield _of_element("variables", found)

    def _in_files(self, one: Run, other: Run) -> Iterator[Difference]:
        for found in files.differences(self._comparable(one), self._comparable(other), self.rtol):
            sides = found.before, found.after
            if found.form == "presence" and not found.name.startswith(_NUMBERED):
                yield Difference("files", *sides, FILE_NAMES, found.name, part=found.name)
            elif found.form not in ("presence", "text"):
                kind = "bytes" if found.form == "bytes" else "files"
                difference = Difference(kind, *sides, found.name, found.where, part=found.unit)
                yield replace(difference, is_element=found.is_element)

    def _varying_names(self, run: Run) -> list[str]:
        steady = self.steady_names or frozenset()
        names = (file.name for file in run.files if file.name not in steady)
        return sorted(names, key=_suffix)

    def _comparable(self, run: Run) -> Run:
        if run.tests or run.failed_tests:
            return replace(run, files=[])
        if self.steady_names is None:
            return run
        numbered = enumerate(self._varying_names(run), 1)
        names = {name: f"{_NUMBERED}{number}>" for number, name in numbered}
        return replace(run, files=[replace(f, name=names.get(f.name, f.name)) for f in run.files])


def _suffix(name: str) -> str:
    suffix = PurePath(name).suffix
    return suffix if suffix[1:].isalpha() else ""


def _arrays(one: Run, other: Run) -> Iterator[tuple[Blob | None, Blob | None]]:
    for name, variable in (one.variables or {}).items():
        if theirs := (other.variables or {}).get(name):
            yield variable.arrays, theirs.arrays


def _of_element(kind: str, found: values.Unequal) -> Difference:
    place = found.unit, found.at
    return Difference(kind, found.before, found.after, *place, is_element=bool(found.index))


def _in_values(one: Run, other: Run, rtol: float | None) -> Iterator[Difference]:
    for found in values.differences(one, other, rtol):
        yield _of_element("values", found)
    # This is all that shows in values that are random.
    if all(run.values or run.array or run.container for run in (one, other)):
        a, b = ("not finite" if values.nonfinite(run) else "finite" for run in (one, other))
        if a != b:
            yield Difference("values", a, b, NOT_FINITE)


def _layouts(kind: str, a: Watched, b: Watched) -> tuple[object, object] | None:
    if kind == "shape" and a.shape != b.shape:
        return a.shape, b.shape
    if kind == "dtype" and a.dtype and b.dtype and a.dtype != b.dtype:
        return a.dtype, b.dtype
    if kind == "strides" and a.strides and b.strides and 0 not in a.shape:
        # The stride of a dimension of size 1 is never used.
        steps = zip(a.shape, a.strides, b.strides, strict=False)
        if any(size != 1 and x != y for size, x, y in steps):
            return a.strides, b.strides
    return None


def _unmatched_warning(one: Run, other: Run) -> str:
    for warning in one.warnings:
        if not any(errors.similar(warning, theirs) for theirs in other.warnings):
            return warning
    return ""


def alike(one: Run, other: Run) -> bool:
    """Tell whether two runs end and print alike, for want of any measured noise.

    A tensor that only one of them reached counts here. Variables don't, since many hold times.
    """
    ends = {(run.status, run.exit_code, run.expected, bool(run.watched)) for run in (one, other)}
    kinds = tuple(kind for kind in KINDS if kind not in ("variables", "layout"))
    return len(ends) == 1 and Comparator(kinds=kinds).difference(one, other) is None
