"""The ways in which two runs can differ, most telling first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchbisect.compare import errors, files, text, values
from torchbisect.compare.known import Known
from torchbisect.compare.text import Places, RowFilter, Text
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.model.result import Watched

KINDS = (
    *("crash", "hang", "exception", "shape", "dtype"),
    *("output", "files", "wording", "strides", "values"),
    *("graph-breaks", "bytes", "log", "warnings"),
)
"""``bytes`` is a file of an unknown format, and ``log`` any line of standard error. Both often hold
details of a release that nobody relies on, so they rank below ``files`` and ``output``."""
FAILURES = KINDS[:3]
SUBTLE = KINDS[KINDS.index("output") :]
"""What can differ between two runs of one release without anything being wrong."""
FILE_NAMES, NOT_FINITE = "<names>", "<not finite>"
_BEFORE_AN_ERROR = ("shape", "dtype", "output", "files")

Channel = tuple[str, str]
"""A kind, and where it was found: a stream, a file or a part of a value."""


@dataclass(frozen=True)
class Difference:
    """What each run has where the two first differ: a shape, a line, a number and so on."""

    kind: str
    one: object = None
    other: object = None
    where: str = ""
    at: str = ""
    """The element or the pixel."""
    row: int | None = None


@dataclass(frozen=True)
class TextNoise:
    filter: RowFilter = field(default_factory=RowFilter)
    places: dict[int, Places] = field(default_factory=dict)
    """For each length that the text can have, in rows."""


_NO_NOISE = TextNoise()


@dataclass(frozen=True, kw_only=True)
class Comparator:
    kinds: tuple[str, ...] = KINDS
    noise: dict[Channel, TextNoise] = field(default_factory=dict)
    unsteady: frozenset[Channel] = frozenset()
    """These vary between runs of one candidate as a whole, and are not compared."""
    settling_runs: int = 2
    """How many runs of a candidate it takes to see all of its noise."""

    @property
    def masks_anything(self) -> bool:
        noisy = (any(one.places.values()) or one.filter.without for one in self.noise.values())
        return bool(self.unsteady) or any(noisy)

    def difference(self, one: Run, other: Run) -> Difference | None:
        return next(self.differences(one, other), None)

    def differences(self, one: Run, other: Run) -> Iterator[Difference]:
        statuses = {one.status, other.status}
        if statuses == {"ok"}:
            yield from self._in_results(one, other, self.kinds)
        elif statuses == {"raised"}:
            yield from self._in_errors(one, other)
        elif len(statuses) == 1:
            return
        elif "crashed" in statuses:
            yield Difference("crash")
        else:
            yield Difference("hang" if "timeout" in statuses else "exception")

    def contents(self, run: Run) -> dict[Channel, Blob | str]:
        """Every text of the run. One that an older release recorded has only its excerpts."""
        if run.tests:
            skipped = (name for name, test in run.tests.items() if test.status == "skipped")
            return {("output", "tests"): "".join(f"{name} skipped\n" for name in sorted(skipped))}
        streams = run.output or run
        found: dict[Channel, Blob | str] = {
            ("output", "stdout"): streams.stdout,
            ("output", "value"): streams.value,
        }
        if run.output or run.status == "ok":  # or the excerpt would hold the traceback
            found["output", "stderr"] = found["log", "stderr"] = streams.stderr
        for file in self._comparable(run).files:
            if file.text and file.content:
                found["files", file.name] = file.content
        return found

    def text(self, run: Run, channel: Channel) -> Text:
        noise = self.noise.get(channel, _NO_NOISE)
        return Text(self.contents(run).get(channel, ""), Known.of(run), noise.filter)

    def _in_errors(self, one: Run, other: Run) -> Iterator[Difference]:
        kind = errors.compare(one, other)
        if kind != "exception" and not one.failed_tests and not other.failed_tests:
            # What came before one and the same error may well be the point of the workload.
            yield from self._in_results(one, other, _BEFORE_AN_ERROR)
        if kind == "exception" or (kind in self.kinds and (kind, "") not in self.unsteady):
            yield Difference(kind)

    def _in_results(self, one: Run, other: Run, kinds: tuple[str, ...]) -> Iterator[Difference]:
        for kind in kinds:
            for found in self._of_kind(kind, one, other) if kind in self.kinds else ():
                if (kind, found.where) not in self.unsteady:
                    yield found

    def _of_kind(self, kind: str, one: Run, other: Run) -> Iterator[Difference]:
        if kind in ("output", "files", "log"):
            yield from self._in_texts(kind, one, other)
        if kind in ("files", "bytes"):
            found = _in_files(self._comparable(one), self._comparable(other))
            yield from (difference for difference in found if difference.kind == kind)
        elif kind == "values":
            yield from _in_values(one, other)
        elif kind == "graph-breaks":
            counts = one.graph_breaks, other.graph_breaks
            if None not in counts and counts[0] != counts[1]:
                yield Difference(kind, *counts)
        elif kind == "warnings":
            texts = _unmatched_warning(one, other), _unmatched_warning(other, one)
            if any(texts):
                yield Difference(kind, *texts)
        elif one.watched and other.watched and (pair := _layouts(kind, one.watched, other.watched)):
            yield Difference(kind, *pair)

    def _in_texts(self, kind: str, one: Run, other: Run) -> Iterator[Difference]:
        theirs = self.contents(other)
        for channel, content in self.contents(one).items():
            if channel[0] != kind or content == theirs.get(channel, content):
                continue
            a, b = self.text(one, channel), self.text(other, channel)
            noise = self.noise.get(channel, _NO_NOISE).places
            if (row := text.first_difference(a, b, noise)) is not None:
                yield Difference(kind, text.row(a, row), text.row(b, row), channel[1], row=row)

    def _comparable(self, run: Run) -> Run:
        """Files whose names vary, as with the time in them, are matched by their order."""
        if run.tests:
            return replace(run, files=[])
        if ("files", FILE_NAMES) not in self.unsteady:
            return run
        ordered = enumerate(sorted(run.files, key=lambda file: file.name), 1)
        return replace(run, files=[replace(file, name=f"file {n}") for n, file in ordered])


def _in_files(one: Run, other: Run) -> Iterator[Difference]:
    for found in files.differences(one, other):
        if found.form == "presence":
            yield Difference("files", found.before, found.after, FILE_NAMES, found.name)
        elif found.form != "text":
            kind = "bytes" if found.form == "bytes" else "files"
            yield Difference(kind, found.before, found.after, found.name, found.where)


def _in_values(one: Run, other: Run) -> Iterator[Difference]:
    for found in values.differences(one, other):
        at = found.where if found.aspect == "values" else f"{found.part} {found.aspect}".strip()
        yield Difference("values", found.before, found.after, found.part, at)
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
    """This is stricter than a comparator, which passes over a tensor that only one run reached."""
    ends = {(run.status, run.exit_code, run.expected, bool(run.watched)) for run in (one, other)}
    return len(ends) == 1 and Comparator().difference(one, other) is None
