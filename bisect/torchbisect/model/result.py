"""The one value that the terminal summary, HTML, Markdown and JSON are all rendered from.

Field names are the JSON keys. Saved results must keep opening, so a new field needs a default.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

SCHEMA = 1

GPU_LIBRARIES = ("nvidia-", "cuda-", "triton")
"""How the names of a probe's packages begin if only a run on a GPU uses them."""

Verdict = Literal["changed", "unchanged", "inconclusive"]
Status = Literal["ok", "raised", "crashed", "timeout", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Watched:
    """The tensor that was judged."""

    name: str
    """The expression in the script, such as ``out``. Empty for a shape read from the output."""
    chosen: str
    """It says how the value was chosen, as by ``--watch`` or as the ``last expression``."""
    shape: list[int | None]
    dtype: str | None = None
    strides: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class Raised:
    """An exception that ended the script."""

    type: str
    message: str
    traceback: str = ""
    line: int | None = None
    """The innermost line of the script in the traceback."""


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What one release did on one device. The details are those of one typical run."""

    version: str
    python: str
    status: Status
    cached: bool
    device: str = "cpu"
    summary: str = ""
    """A few words on what it did, or why it was skipped."""
    holds: bool | None = None
    """Whether the predicate held, if there is one."""
    runs: int = 0
    failures: int = 0
    """Runs that raised, crashed, timed out or broke the predicate."""
    exit_code: int | None = None
    signal: str | None = None
    error: Raised | None = None
    stack: str = ""
    """The Python stack at the moment of a crash or a timeout."""
    stdout: str = ""
    stderr: str = ""
    warnings: list[str] = field(default_factory=list)
    watched: Watched | None = None
    values: list[str] = field(default_factory=list)
    """A sample of the tensor's values, where those are what changed. JSON has no number for NaN."""
    value: str = ""
    """The script's last expression, if that is not a tensor."""
    seconds: float | None = None
    peak_memory: int | None = None
    samples: list[float] = field(default_factory=list)
    """With a metric: each run's seconds or bytes, imports excluded."""
    wheel: str = ""
    build: str = ""
    """The build flavour, such as ``cpu`` or ``cu118``, where it is known."""
    commit: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """Environment variables that are known to change what the package does."""
    failed_tests: list[str] = field(default_factory=list)
    package: str = ""
    """Among the culprits of `deps`, the one whose release this is."""


@dataclass(frozen=True, kw_only=True)
class Link:
    text: str
    url: str


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A definition whose change is part of the cause."""

    file: str
    """Relative to site-packages, such as ``torch/nn/modules/conv.py``."""
    function: str
    renamed_from: str = ""
    diff: str = ""
    """Unified diff hunks, with the files' own line numbers and no file header."""
    links: list[Link] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Gain:
    """An operation of the workload, or a function, whose own cost differs under a profiler."""

    kind: Literal["operation", "function"]
    name: str
    file: str
    line: int
    calls: list[int]
    costs: list[float]
    """Seconds or bytes. As in `calls`, the older release comes first."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Where two releases first part ways. Any field may be empty; JSON leaves those out."""

    summary: str = ""
    """The cause in a sentence or two."""
    proved: bool = False
    """Laying the suspects' lines from one release over the other flips its behaviour."""
    file: str = ""
    """The project's file that `line` is in. Empty for the script."""
    line: int | None = None
    code: str = ""
    """The text of that line."""
    warning: str = ""
    """What that line warned of, with a line for each release."""
    module: str = ""
    """Such as ``embedding.0: Conv2d``."""
    operation: str = ""
    calls: list[str] = field(default_factory=list)
    """The chain of calls from the script into the package, outermost first."""
    before: str = ""
    after: str = ""
    native: bool = False
    """Swapping all the Python that ran leaves the behaviour alone."""
    suspects: list[Suspect] = field(default_factory=list)
    stack: str = ""
    """The Python stack at the moment of a crash or a hang."""
    backends: dict[str, str] = field(default_factory=dict)
    """What the changed side did under each ``torch.compile`` backend tried, in order."""
    backend: str = ""
    """The first of them that shows the behaviour."""
    gains: list[Gain] = field(default_factory=list)
    problem: str = ""
    """Why there is no explanation, or only part of one."""


Place = Literal["title", "message", "paths", "patch", "tests"]


@dataclass(frozen=True)
class Mention:
    """A reason for a commit's rank: it mentions the operation, the error or the symptom."""

    text: str
    place: Place


@dataclass(frozen=True, kw_only=True)
class Commit:
    sha: str
    title: str
    author: str
    pr: int | None = None
    """For a cherry-pick, the original pull request."""
    evidence: Literal["proved", "ranked"]
    """``proved`` if its source flips the behaviour against its parent's."""
    mentions: list[Mention] = field(default_factory=list)
    """Why it is ranked. Empty if experiments left a few commits that they can't tell apart."""
    flipping_test: str = ""
    """A test that it adds, which fails on the older release and passes on the newer."""
    breaking: bool = False
    """Its message marks it as a breaking change."""
    old_only: bool = False
    """It is on the older release's branch, and the change is that the newer release lacks it."""
    merge: bool = False
    url: str = ""
    pr_url: str = ""


@dataclass(frozen=True, kw_only=True)
class Command:
    purpose: str
    text: str
    """One or more lines for a shell, already quoted."""


@dataclass(frozen=True, kw_only=True)
class Witness:
    """The place that shows a change, and what each side has there: a row of text or a digest."""

    kind: str
    where: str = ""
    row: int | None = None
    noise: str = "0"
    """The places in that row that vary, as hexadecimal bits."""
    before: str = ""
    after: str = ""


@dataclass(frozen=True, kw_only=True)
class Basis:
    """How the two sides were compared. `torchbisect check` compares in the same way."""

    module: str = ""
    """What the package is imported as."""
    kinds: list[str] = field(default_factory=list)
    noise: dict[str, str] = field(default_factory=dict)
    """Where the output varies. Only the first release filled in this and `random_values`."""
    random_values: bool = False
    seeding: Literal["varied", "fixed", "shifted"] = "varied"
    flaky: str = ""
    """The side that shows its behaviour in some runs only."""
    witness: Witness | None = None


@dataclass(frozen=True, kw_only=True)
class Picture:
    """An image that both sides saved. The PNGs are thumbnails, in base64."""

    name: str
    old_size: list[int]
    new_size: list[int]
    differing_pixels: int
    old_png: str
    new_png: str
    difference_png: str


@dataclass(frozen=True, kw_only=True)
class Curve:
    """A number that both sides print at each step. None stands for one that is not finite."""

    label: str
    step_label: str
    steps: list[float]
    old: list[float | None]
    new: list[float | None]
    parts_at: float
    seeds: int
    """How many seeds of the older side `lowest` and `highest` are taken from."""
    lowest: list[float | None]
    highest: list[float | None]


@dataclass(frozen=True, kw_only=True)
class Line:
    file: str = ""
    """One of the workload's own. Empty for the script."""
    number: int


@dataclass(frozen=True, kw_only=True)
class Warned:
    """A warning that the older release gives where the sides part, and the newer does not."""

    place: Line
    text: str


@dataclass(frozen=True, kw_only=True)
class Workaround:
    """With this argument added to these calls, the newer release behaved like the older."""

    argument: str
    call: str
    places: list[Line]
    caution: str = ""
    """What the package's error or docstring says of that argument."""


@dataclass(frozen=True, kw_only=True)
class Newest:
    """The package's newest release, and the side of the change that it behaves like."""

    version: str
    like: Literal["old", "new", "neither"]
    summary: str = ""
    """What it did, if it is like neither."""


@dataclass(frozen=True, kw_only=True)
class Fix:
    """The paths of the files that --fix wrote. None stands for one that it could not make."""

    patch: str | None = None
    shim: str | None = None
    test: str | None = None


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A project's tests, run on one release with the shim and without it."""

    release: str
    tests: int
    others: dict[str, str]
    """The tests that the shim changes besides those of the change, each with its new status."""


@dataclass(frozen=True, kw_only=True)
class Advice:
    """What to do about a change. Whatever was not checked is empty."""

    fix: bool = False
    """The older release fails, or costs more, and the newer does not."""
    pin: str = ""
    """A requirement that avoids the change or, for a fix, has it."""
    warned: Warned | None = None
    workaround: Workaround | None = None
    newest: Newest | None = None
    broke_in: str = ""
    """For a fix, the release that brought the failure."""
    fixed_in: str = ""
    """The first later release in which the failure, or else the change, is gone."""
    wanted: str = ""
    """With --fix, the release whose behaviour the files give or test for."""
    shim_releases: list[str] = field(default_factory=list)
    suite: Suite | None = None
    not_written: list[str] = field(default_factory=list)
    """A sentence on each file that --fix could not write."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """One edge: two releases with different behaviour and none that could be run between them."""

    before: str
    after: str
    kind: str
    summary: str
    untested: list[str] = field(default_factory=list)
    explanation: Explanation = field(default_factory=Explanation)
    device: str = "cpu"
    evidence: list[str] = field(default_factory=list)
    """Sentences on how it was confirmed, and on what was or could not be held equal."""
    links: list[Link] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    basis: Basis = field(default_factory=Basis)
    outcomes: list[str] = field(default_factory=list)
    """What the older and the newer side did, quoting the one thing that differs."""
    pictures: list[Picture] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    """At most five, best first."""
    advice: Advice = field(default_factory=Advice)
    minimal: str = ""
    """With --shrink, a small script that shows this change under plain Python."""
    minimal_outcomes: list[str] = field(default_factory=list)
    """What that script does on the older and the newer side."""
    package: str = ""
    fix: Fix | None = None


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """A package, or ``python``, whose move from the old side to the new brings the change."""

    package: str
    from_: str | None
    """``from`` in JSON. None if the package was added."""
    to: str | None
    """None if it was removed."""
    partners: list[str] = field(default_factory=list)
    """Other culprits, without which it does nothing."""
    inseparable: list[str] = field(default_factory=list)
    """Other culprits that can't be tried apart from it, so that any of them may be the cause."""
    forces: list[str] = field(default_factory=list)
    """Packages that have to move with it, and are not to blame."""


@dataclass(frozen=True, kw_only=True)
class TriedMix:
    """The old side with the packages in `moved` as on the new side, or a pin on the new side."""

    name: str
    moved: list[str]
    summary: str
    runs: int


@dataclass(frozen=True, kw_only=True)
class ChangedLine:
    """A line of the user's code whose inputs agree on both sides, and whose outcome does not."""

    file: str
    line: int
    code: str = ""
    kind: str
    """``values``, ``shape``, ``dtype``, ``mutation``, ``exception`` or ``warnings``."""
    before: str = ""
    after: str = ""
    where: str = ""
    """The variable, column or element that `before` and `after` are taken from."""
    effect: str = ""
    """The first value that a change of dtype, or of rounding, goes on to change."""
    follows: int = 0
    """How many other lines differ only because this one does."""
    tests: list[str] = field(default_factory=list)
    test_count: int = 0
    """How many tests reach the line. `tests` names the first few."""
    command: str = ""
    """It finds the package and the release that changed the line."""
    module: str | None = None
    backward: str | None = None
    """The step of the backward pass, such as ``AddmmBackward``."""
    error: float | None = None
    """Between floats, the largest difference as a share of the largest magnitude."""

    @property
    def changes_meaning(self) -> bool:
        return self.kind not in ("dtype", "warnings") or bool(self.effect)


@dataclass(frozen=True, kw_only=True)
class LayerDrift:
    """How far a layer's output, or its gradients, are apart at each step."""

    module: str
    backward: bool = False
    dtype: str = ""
    """The least exact dtype in the model, whose rounding the errors are held against."""
    steps: list[int]
    errors: list[float]
    beyond_rounding_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class Mark:
    """One release of the range, on one device."""

    version: str
    device: str = "cpu"
    state: Literal["run", "inferred", "skipped", "unknown"]
    """``inferred`` lies between two runs that agree; ``unknown`` was neither run nor inferred."""
    behaviour: int | None = None
    """An index into ``Result.behaviours``."""


@dataclass(frozen=True, kw_only=True)
class Repro:
    """The script that really ran."""

    name: str = ""
    source: str = ""
    repairs: list[str] = field(default_factory=list)
    link: str = ""
    is_command: bool = False
    """`source` is then for a shell."""


@dataclass(frozen=True, kw_only=True)
class Result:
    schema: int = SCHEMA
    package: str
    verdict: Verdict
    summary: str = ""
    """The answer in a sentence."""
    changes: list[Change]
    probes: list[Probe]
    releases: list[Mark] = field(default_factory=list)
    """Every release in the range, in order, once per device."""
    behaviours: list[str] = field(default_factory=list)
    predicate: str = ""
    options: dict[str, str | bool | list[str]] = field(default_factory=dict)
    """The predicate's options, --watch and the script's arguments, for `torchbisect check`."""
    metric: Literal["time", "memory"] | None = None
    interrupted: bool = False
    notes: list[str] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    """What to try next."""
    script: Repro = field(default_factory=Repro)
    command: str = ""
    platform: str = ""
    sources: list[str] = field(default_factory=list)
    """The indexes and folders that the wheels came from."""
    created: str = ""
    """An ISO 8601 time."""
    tool_version: str = ""
    culprits: list[Culprit] = field(default_factory=list)
    pins: list[str] = field(default_factory=list)
    """With these requirements the new side was run, and behaved as the old."""
    remedy: Command | None = None
    """How to install those pins, with whatever else had to be undone."""
    mixes: list[TriedMix] = field(default_factory=list)
    traced: bool = False
    """The result is that of `diff`, which fills in the next two."""
    differences: list[ChangedLine] = field(default_factory=list)
    drift: list[LayerDrift] = field(default_factory=list)
    supported: str | None = None
    """From `support`: the releases that pass, as a specifier. Empty if none does."""
