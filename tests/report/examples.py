"""Results of every kind, modelled on what real torch releases do."""

from dataclasses import is_dataclass, replace
from datetime import date, timedelta

from torchbisect.model.result import (
    Advice,
    Change,
    Command,
    Commit,
    Culprit,
    Curve,
    Explanation,
    Line,
    Link,
    Mark,
    Mention,
    Probe,
    Raised,
    Repro,
    Result,
    Suspect,
    TriedMix,
    Warned,
    Watched,
)
from torchbisect.report import Entry

PATCHES = {
    1: [2, 1, 1, 2, 1, 2, 1, 2, 2, 2, 3, 1, 2, 2],
    2: [2, 3, 3, 2, 2, 2, 1, 2, 1, 2, 1, 1, 2, 1, 2, 1, 1],
}
RELEASES = [
    f"{major}.{minor}.{patch}"
    for major, counts in PATCHES.items()
    for minor, count in enumerate(counts)
    for patch in range(count)
]
SCRIPT = """\
# a 5x5 convolution with circular padding of 4 on a 26x26 image
import torch
from torch import nn

net = nn.Sequential(nn.Conv2d(10, 10, 5, padding=4, padding_mode="circular"), nn.ReLU())
out = net(torch.zeros(1, 10, 26, 26))
print(out.shape)
"""
DIFF = """\
@@ -334,5 +343,4 @@
-    def conv2d_forward(self, input, weight):
-        if self.padding_mode == 'circular':
-            expanded_padding = ((self.padding[1] + 1) // 2, self.padding[1] // 2)
+    def _conv_forward(self, input, weight):
+        if self.padding_mode != 'zeros':
             return F.conv2d(F.pad(input, expanded_padding, mode='circular'),
                             weight, self.bias, self.stride,
"""
HOSTILE = (
    "</pre></details></title><script>alert(1)</script><img src=x onerror=alert(1)>\"'\n"
    "```\n````\n# heading | a \\| b @octocat #123 GH-7 [x](http://example.test) ![y](z)\n\n"
    "<details> *bold* `tick &lt; \x00\x1b[31m\x07 \u202e \ud800 {{ 7 * 7 }}\r===\n[ref]: /url"
)


def between(first, last):
    return RELEASES[RELEASES.index(first) : RELEASES.index(last) + 1]


def probe(version, summary, status="ok", **fields):
    defaults = {
        "python": "3.8.18",
        "cached": False,
        "runs": 2,
        "exit_code": 0 if status == "ok" else None,
        "seconds": 0.71,
        "peak_memory": 163_000_000,
        "wheel": f"torch-{version}-cp38-cp38-manylinux1_x86_64.whl",
        "packages": {"future": "0.18.2", "torch": version},
    }
    return Probe(version=version, status=status, summary=summary, **defaults | fields)


def shaped(version, shape, **fields):
    watched = Watched(name="out", chosen="last tensor assigned", shape=shape, dtype="float32")
    stdout = f"torch.Size({shape})\n"
    return probe(version, f"shape {shape}", watched=watched, stdout=stdout, **fields)


def raised(version, kind, message, **fields):
    traceback = f'Traceback (most recent call last):\n  File "repro.py", line 5\n{kind}: {message}'
    error = Raised(type=kind, message=message, traceback=traceback, line=5)
    return probe(version, f"{kind}: {message}", "raised", error=error, stderr=traceback, **fields)


def result(summary, versions, probes, changes=(), **fields):
    """Marks each release as the search would, taking a run's summary for its behaviour."""
    behaviours = list(dict.fromkeys(p.summary for p in probes if p.status != "skipped"))
    marks = []
    for device in dict.fromkeys(p.device for p in probes):
        own = {versions.index(p.version): p for p in probes if p.device == device}
        seen = {i: behaviours.index(p.summary) for i, p in own.items() if p.status != "skipped"}
        for i, version in enumerate(versions):
            left = seen.get(max((j for j in seen if j <= i), default=None))
            right = seen.get(min((j for j in seen if j >= i), default=None))
            state, behaviour = "unknown", None
            if i in own:
                state, behaviour = "run" if i in seen else "skipped", seen.get(i)
            elif changes and left == right and left is not None:
                state, behaviour = "inferred", left
            marks.append(Mark(version=version, device=device, state=state, behaviour=behaviour))
    defaults = {
        "verdict": "changed" if changes else "unchanged",
        "script": Repro(name="repro.py", source=SCRIPT),
        "command": "torchbisect repro.py --from 1.4 --to 1.6",
        "platform": "linux-x86_64",
        "sources": ["https://wheels.example.test/simple"],
        "created": "2026-01-05T10:00:00Z",
        "tool_version": "0.1.0",
    }
    return Result(
        package="torch",
        summary=summary,
        changes=list(changes),
        probes=probes,
        releases=marks,
        behaviours=behaviours,
        **defaults | fields,
    )


GROWS = Change(
    before="1.4.0",
    after="1.5.0",
    kind="shape",
    summary="shape [1, 10, 26, 26] → [1, 10, 30, 30]",
    explanation=Explanation(
        summary="_pad_circular is given twice the padding, and returns 34×34 instead of 30×30.",
        line=6,
        code="out = net(torch.zeros(1, 10, 26, 26))",
        module="0: Conv2d",
        operation="_pad_circular",
        calls=["Sequential.forward", "Conv2d.forward", "Conv2d._conv_forward", "_pad_circular"],
        before="float32 [1, 10, 30, 30]",
        after="float32 [1, 10, 34, 34]",
        suspects=[
            Suspect(
                file="torch/nn/modules/conv.py",
                function="Conv2d._conv_forward",
                renamed_from="Conv2d.conv2d_forward",
                diff=DIFF,
                links=[Link(text="File at v1.5.0", url="https://example.test/v1.5.0/conv.py")],
            )
        ],
    ),
    evidence=["Both sides gave the same result twice.", "Both ran on Python 3.8.18."],
    links=[Link(text="Compare v1.4.0...v1.5.0", url="https://example.test/v1.4.0...v1.5.0")],
    commands=[Command(purpose="Run the new side", text="torchbisect exec 1.5.0 -- repro.py")],
)
SMALL, LARGE = [1, 10, 26, 26], [1, 10, 30, 30]
CHANGED = result(
    "torch 1.5.0 changed the shape of out: [1, 10, 26, 26] → [1, 10, 30, 30].",
    between("1.4.0", "1.6.0"),
    [
        shaped("1.4.0", SMALL, commit="7f73f1d591afba823daa4a99a939217fb54d7688"),
        shaped("1.6.0", LARGE),
        shaped("1.5.0", LARGE, commit="4ff3872a2099993bf7e8c588f7182f3df777205b"),
    ],
    [GROWS],
    script=Repro(name="repro.py", source=SCRIPT, repairs=["Added `import torch`."]),
)

_STACK = 'Fatal Python error: Segmentation fault\n  File "repro.py", line 6 in <module>'
SEVERAL = result(
    "torch changed three times: 1.6.0 stopped raising, 2.1.0 crashes, and 2.1.2 fixed the crash.",
    RELEASES,
    [
        *(
            raised(v, "RuntimeError", "\"mul_cpu\" not implemented for 'Half'")
            for v in RELEASES[:9:8]
        ),
        *(shaped(v, [0]) for v in ("1.6.0", "1.11.0", "2.0.1", "2.1.2", "2.16.0")),
        *(
            probe(v, "SIGSEGV", "crashed", signal="SIGSEGV", stack=_STACK)
            for v in ("2.1.0", "2.1.1")
        ),
        probe("1.8.0", "import torch failed", "skipped", runs=0),
    ],
    [
        Change(before="1.5.1", after="1.6.0", kind="exception", summary="RuntimeError → shape [0]"),
        Change(
            before="2.0.1",
            after="2.1.0",
            kind="crash",
            summary="shape [0] → SIGSEGV",
            explanation=Explanation(
                summary="It crashes inside mul.", operation="mul", native=True, stack=_STACK
            ),
        ),
        Change(before="2.1.1", after="2.1.2", kind="crash", summary="SIGSEGV → shape [0]"),
    ],
)

RANGE = result(
    "The shape changed after torch 1.4.0 and no later than 1.6.0.",
    between("1.3.0", "1.7.1"),
    [
        *(shaped(v, SMALL, holds=True) for v in ("1.3.0", "1.4.0")),
        *(probe(v, "import torch failed", "skipped", runs=0) for v in ("1.5.0", "1.5.1")),
        *(shaped(v, LARGE, holds=False) for v in ("1.6.0", "1.7.1")),
    ],
    [
        replace(
            GROWS,
            after="1.6.0",
            untested=["1.5.0", "1.5.1"],
            explanation=Explanation(problem="Tracing ran out of time."),
        )
    ],
    predicate="shape is [1, 10, 26, 26]",
)

UNCHANGED = result(
    "torch 1.5.0 and 1.13.1 behave the same: shape [1, 10, 30, 30].",
    between("1.5.0", "1.13.1"),
    [shaped("1.5.0", LARGE), shaped("1.13.1", LARGE)],
    notes=["The releases between the two were not run."],
    commands=[Command(purpose="Run every release", text="torchbisect repro.py --all")],
)

INCONCLUSIVE = result(
    "The script is flaky on torch 1.6.0.",
    between("1.4.0", "1.6.0"),
    [shaped("1.4.0", SMALL), raised("1.6.0", "AssertionError", "too far", runs=5, failures=2)],
    verdict="inconclusive",
)

INTERRUPTED = replace(INCONCLUSIVE, summary="Narrowed to 1.4.0 → 1.6.0 so far.", interrupted=True)

_NIGHTS = [f"2.4.0.dev{date(2024, 1, 1) + timedelta(days):%Y%m%d}" for days in range(150)]
_STRIDE = "expected size 3==3, stride 1==49 at dim=1"
NIGHTLY = result(
    f"torch {_NIGHTS[91]} began to raise AssertionError: {_STRIDE}",
    _NIGHTS,
    [
        *(shaped(_NIGHTS[i], [2, 8, 32, 32]) for i in (0, 74, 84, 90)),
        *(raised(_NIGHTS[i], "AssertionError", _STRIDE) for i in (91, 93, 112, 149)),
    ],
    [
        Change(
            before=_NIGHTS[90],
            after=_NIGHTS[91],
            kind="exception",
            summary="shape [2, 8, 32, 32] → AssertionError",
            explanation=Explanation(
                summary="Only the inductor backend raises.",
                backends={"eager": "ok", "aot_eager": "ok", "inductor": "AssertionError"},
                backend="inductor",
            ),
        )
    ],
)

DEVICES = result(
    "Fails on mps only, with another error since torch 2.0.0.",
    between("1.12.0", "2.6.0"),
    [
        *(shaped(v, [8, 512, 7, 7]) for v in ("1.12.0", "2.6.0")),
        probe("1.12.0", "no mps device", "skipped", device="mps"),
        *(
            raised(v, "RuntimeError", message, device="mps")
            for versions, message in [
                (("1.12.1", "1.13.1"), "stride should not be zero"),
                (("2.0.0", "2.6.0"), "input sizes must be divisible by output sizes"),
            ]
            for v in versions
        ),
    ],
    [Change(before="1.13.1", after="2.0.0", device="mps", kind="wording", summary="new wording")],
)


def measured(metric, old, new, summaries):
    probes = [
        probe(version, summaries[side], samples=[cost * f for f in (1, 1.04, 0.97, 1.09, 0.99)])
        for version, side in [("2.6.0", 0), ("2.8.0", 0), ("2.9.0", 1), ("2.9.1", 1)]
        for cost in [(old, new)[side]]
    ]
    change = Change(before="2.8.0", after="2.9.0", kind=metric, summary=" → ".join(summaries))
    summary = f"torch 2.9.0 changed the script's {metric}: {change.summary}."
    return result(summary, between("2.6.0", "2.9.1"), probes, [change], metric=metric)


TIME = measured("time", 0.12, 0.84, ["120 ms", "840 ms"])
MEMORY = measured("memory", 2.1e9, 64e6, ["2.1 GB", "64 MB"])

LOSS = Curve(
    label="loss",
    step_label="step",
    steps=[0, 40, 80, 120],
    old=[1.3, 0.4, 0.2, 0.1],
    new=[1.3, 0.4, 0.9, None],
    parts_at=80,
    seeds=4,
    lowest=[1.1, 0.3, 0.1, 0.1],
    highest=[1.4, 0.6, 0.3, 0.2],
)

ADVISED = replace(
    CHANGED,
    changes=[
        replace(
            GROWS,
            package="torch",
            minimal="import torch\nprint(torch.nn.Conv2d(1, 1, 5)(torch.ones(1, 9, 9)).shape)\n",
            commits=[
                Commit(
                    sha="4ff3872a20" * 4,
                    title="Pad both sides alike",
                    author="Ada",
                    pr=31784,
                    evidence="ranked",
                    mentions=[Mention("circular", "title")],
                    url="https://example.test/commit/4ff3872a20",
                )
            ],
            advice=Advice(
                pin="torch<1.5",
                warned=Warned(place=Line(number=6), text="FutureWarning: the padding will double"),
            ),
        )
    ],
    notes=["1.5.1 was not run."],
    commands=[Command(purpose="Run every release", text="torchbisect repro.py --all")],
)

DEPS = replace(
    CHANGED,
    summary="The cause is torch 1.4.0 → 1.5.0: shape [1, 10, 26, 26] → [1, 10, 30, 30].",
    changes=[replace(GROWS, package="torch")],
    probes=[replace(one, package="torch") for one in CHANGED.probes],
    culprits=[Culprit(package="torch", from_="1.4.0", to="1.6.0", forces=["torchvision"])],
    remedy=Command(purpose="To get going", text="pip install 'torch<1.5'"),
    mixes=[
        TriedMix(name="old", moved=[], summary=f"shape {SMALL}", runs=2),
        TriedMix(name="old + torch", moved=["torch"], summary=f"shape {LARGE}", runs=2),
    ],
    notes=["The sides have 11 differences."],
)

SUPPORT = result(
    "It passes on torch>=1.4.0,<1.5.0.",
    between("1.4.0", "1.6.0"),
    [
        probe("1.4.0", "passes 2 tests"),
        *(
            probe(v, "test_pad fails", failures=1, failed_tests=["test_pad"])
            for v in ("1.5.0", "1.6.0")
        ),
    ],
    [Change(before="1.4.0", after="1.5.0", kind="exception", summary="test_pad passes → fails")],
    supported=">=1.4.0,<1.5.0",
)

BISECTIONS = {
    "curve": replace(CHANGED, changes=[replace(GROWS, curves=[LOSS])]),
    "changed": CHANGED,
    "several": SEVERAL,
    "range": RANGE,
    "unchanged": UNCHANGED,
    "inconclusive": INCONCLUSIVE,
    "interrupted": INTERRUPTED,
    "nightly": NIGHTLY,
    "devices": DEVICES,
    "time": TIME,
    "memory": MEMORY,
    "empty": Result(package="torch", verdict="inconclusive", changes=[], probes=[]),
}
ALL = BISECTIONS | {"advised": ADVISED, "deps": DEPS, "support": SUPPORT}

BATCH = [
    *(Entry(f"{name}.py", r, "", f"{name}.html", f"{name}.json") for name, r in BISECTIONS.items()),
    Entry("duplicate.py", CHANGED, "", "duplicate.html", "duplicate.json"),
    Entry("prose.txt", None, "There is no Python in it.", "", ""),
]


def filled(value, text, keep=("verdict", "status", "state", "metric", "place")):
    """The same result with ``text`` added to every string, bar the fields named."""
    if isinstance(value, str):
        return value + text
    if isinstance(value, list):
        return [filled(item, text, keep) for item in value]
    if isinstance(value, dict):
        return {key + text: filled(item, text, keep) for key, item in value.items()}
    if is_dataclass(value):
        fields = {k: filled(v, text, keep) for k, v in vars(value).items() if k not in keep}
        return replace(value, **fields)
    return value
