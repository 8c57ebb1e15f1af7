"""The cause of a change, in words."""

import math
from dataclasses import replace

from torchbisect.agent.summaries import NUMBERS
from torchbisect.diagnose.cause.cause import Cause, Location, Problem, Proof
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.suspects import suspects
from torchbisect.diagnose.cause.trace import Mismatch, first_apart, first_unequal, has_nan
from torchbisect.model.result import Explanation, Suspect
from torchbisect.model.study_messages import Summary
from torchbisect.report.behaviour import run_text
from torchbisect.report.text import shorten
from torchbisect.system import units
from torchbisect.system.colours import uncoloured
from torchbisect.system.disclosure import Disclosure

_MOST_ITEMS = 8
_UNDETERMINED = "The cause is not determined: "
_PROBLEMS = {
    Problem.FAILED: "The search for the cause failed: `-v` shows how.",
    Problem.TRACE_FAILED: "A traced run did not finish, so the call is not known.",
    Problem.TRACE_BEHAVED_DIFFERENTLY: "Under the tracer, the workload behaved differently.",
    Problem.TRACES_AGREE: "No traced operation of the workload differs between the two.",
    Problem.INPUTS_DIFFER: "That call's inputs differ already, and the trace does not show why.",
    Problem.OTHER_DRAWS: (
        "The two releases drew different random numbers, which may be all that differs there."
    ),
    Problem.CRASH_MAY_BE_LATE: (
        "No call is named, because memory may have been damaged well before the crash."
    ),
    Problem.KERNEL_NOT_FOUND: (
        "No line is named: a kernel's failure is raised later than its launch, and with"
        " `CUDA_LAUNCH_BLOCKING=1` it did not fail."
    ),
    Problem.FLAKY: _UNDETERMINED + "a swap of code proves nothing of a flaky workload.",
    Problem.NO_SWAP_FLIPS: (
        _UNDETERMINED + "no swap of Python flips the behaviour, and not all of it can be swapped."
    ),
    Problem.NOT_ALL_SEEN: (
        _UNDETERMINED + "swapping the Python that was seen to run changes nothing, but more may"
        " have run unseen, as in a child process."
    ),
    Problem.OUT_OF_BUDGET: _UNDETERMINED + "no swap of Python within the budget flips it.",
    Problem.NOT_NARROWED: (
        _UNDETERMINED + "a swap of Python flips the behaviour, but only a large one was found."
    ),
    Problem.SWAP_NOT_REPEATED: _UNDETERMINED + "a swap of Python flipped the behaviour only once.",
    Problem.COST_NOT_REPEATED: (
        _UNDETERMINED + "a swap of Python changed the cost, but not in every round against its"
        " control. The machine may be too busy."
    ),
    Problem.NOT_IN_CODE: (
        "Swapping all the Python that ran changes nothing, and no native code was loaded, so look"
        " at the package's data files."
    ),
}
_STAGES = {
    "eager": "Dynamo, which captures the graph",
    "aot_eager": "AOTAutograd",
    "inductor": "Inductor, which generates the code",
}
_NATIVE = "The cause is in native code: swapping every Python function that ran changes nothing."


def explanation(cause: Cause, old: Side, new: Side) -> Explanation:
    location = _quotable(cause.location, old.disclosure(cause.location.code))
    cause, worse = replace(cause, location=location), (old, new)[cause.worse]
    found = suspects(cause.proof, old, new) if cause.proof else []
    before, after = _results(cause, old, new)
    sentences = [_parting(cause, old, new)]
    if cause.proof:
        donor = new if cause.proof.host is old else old
        edited = len({(edit.file, edit.name) for edit in cause.proof.edits})
        sentences.append(_proved(found[:edited], cause.proof, donor))
    elif cause.native:
        sentences.append(_NATIVE)
    # A proof needs no trace, so what kept the trace from finding the call hardly matters then.
    problems = () if cause.proof else (cause.problem, location.problem)
    return Explanation(
        summary=" ".join(filter(None, sentences)),
        proved=bool(cause.proof),
        file=location.file,
        line=location.line,
        code=location.code,
        warning=_warning(location, old, new),
        module=location.module,
        operation=location.operation,
        calls=location.calls,
        before=before,
        after=after,
        native=cause.native,
        suspects=found,
        stack=worse.typical.stack,
        backends={name: run_text(run) for name, run in cause.backends.items()},
        backend=cause.backend,
        gains=cause.gains,
        problem=" ".join(_PROBLEMS[problem] for problem in problems if problem),
    )


def _quotable(location: Location, disclosure: Disclosure) -> Location:
    old, new = map(disclosure.message, location.warnings)
    if mismatch := location.mismatch:
        mismatch = replace(
            mismatch,
            before=disclosure.summary(mismatch.before),
            after=disclosure.summary(mismatch.after),
            item=disclosure.value(mismatch.item),
        )
    return replace(location, mismatch=mismatch, warnings=(old, new))


def _proved(found: list[Suspect], proof: Proof, donor: Side) -> str:
    names: dict[str, list[str]] = {}
    for suspect in found:
        names.setdefault(suspect.file, []).append(f"`{suspect.function}`")
    places = units.listed([f"{units.listed(inside)} in {file}" for file, inside in names.items()])
    host, effect = proof.host, "behaves like it"
    if metric := host.sides.metric:
        effect = f"takes {units.measured(max(proof.cost or 0, 0), metric)}"
    return (
        f"The change comes from {places}, proved: with just those lines of {donor.version},"
        f" {host.version} {effect}."
    )


def _results(cause: Cause, old: Side, new: Side) -> tuple[str, str]:
    if old.sides.metric:
        return "", ""
    if cause.location.missing:
        return ("present", "missing") if cause.worse else ("missing", "present")
    if cause.location.shows_on:
        return "", ""
    if cause.location.mismatch:
        return _values(cause.location.mismatch)
    return (run_text(old.typical), run_text(new.typical)) if cause.location.line else ("", "")


def _parting(cause: Cause, old: Side, new: Side) -> str:
    location, worse = cause.location, (old, new)[cause.worse]
    operation = f"`{location.operation}`"
    if location.missing:
        return f"{operation} {'is gone from' if cause.worse else 'first exists in'} {new.version}."
    if location.shows_on:
        later = f", and the difference shows on line {location.shows_on}"
        later = "" if location.shows_on == location.line else later
        return f"{operation} runs the changed code on {_line(location)}{later}."
    if location.mismatch and (location.only_shows or (cause.proof and location.problem)):
        return ""  # it would only say the symptom again, or blame a call that may be innocent
    if location.mismatch:
        did, does = _verbs(location.mismatch)
        return f"{operation} {did} in {old.version} and {does} in {new.version}."
    if cause.backend:
        return (
            f"In {worse.version} the first `torch.compile` backend to show it is"
            f" `{cause.backend}`, which points to {_STAGES[cause.backend]}."
        )
    if len(cause.backends) > 1:
        return f"In {worse.version} it needs `torch.compile`, with the workload's own backend."
    if not location.line:
        return ""
    where = f"{_line(location)}, in {operation}" if location.operation else _line(location)
    if old.sides.metric:
        return f"The extra {old.sides.metric} of {worse.version} is spent chiefly on {where}."
    if location.surfaced:
        return (
            f"In {worse.version} the kernel that fails is launched on {where}."
            f" Its error surfaces only on {_line(location.surfaced)}."
        )
    verb = {"crashed": "crashes", "timeout": "hangs"}.get(worse.typical.status, "raises")
    return f"{worse.version} {verb} on {where}."


def _line(location: Location) -> str:
    return f"line {location.line} of {location.file}" if location.file else f"line {location.line}"


def _verbs(mismatch: Mismatch) -> tuple[str, str]:
    before, after = _values(mismatch)
    # The name of the exception or the warning, on each side that has one.
    old, new = (
        value.text.partition(":")[0] if value.type == mismatch.aspect else ""
        for value in (mismatch.before, mismatch.after)
    )
    if mismatch.aspect == "raised":
        if old == new:
            return f"raises {old}", "words it differently"
        return f"raises {old}" if old else "returns", f"raises {new}" if new else "returns"
    if mismatch.aspect == "warned":
        return f"gives a {old}" if old else "gives no warning", f"a {new}" if new else "no warning"
    if mismatch.variable and mismatch.after.type == "object":
        return f"changes `{mismatch.variable}` in one way", "in another"
    if mismatch.variable:
        return f"leaves `{mismatch.variable}{mismatch.item}` as {before}", f"as {after}"
    return f"gives{f', at `{mismatch.item}`,' if mismatch.item else ''} {before}", after


def _warning(location: Location, old: Side, new: Side) -> str:
    warnings = zip((old, new), location.warnings, strict=True)
    return "\n".join(f"{side.version}: {shorten(text, 200)}" for side, text in warnings if text)


def _values(mismatch: Mismatch) -> tuple[str, str]:
    """Describe what the call gave on each side, with the detail in which they differ."""
    start = first_apart(mismatch.before, mismatch.after)
    if start is None:
        start = first_unequal(mismatch.before, mismatch.after) or 0
    texts = (_value(side, mismatch.aspect, start) for side in (mismatch.before, mismatch.after))
    old, new = map(_first_line, texts)
    return old, f"another {new}" if new == old and mismatch.aspect == "value" else new


def _first_line(text: str) -> str:
    """Spaces are kept where there is room, since they may be what differs."""
    line = uncoloured(text).strip().partition("\n")[0].strip()
    return shorten(line, 120) if len(line) > 120 else line


def _value(value: Summary, aspect: str = "", start: int = 0) -> str:
    if aspect == "warned":
        return value.text or "no warning"
    if value.items is not None:
        return _container(value)
    if value.type == "float" and value.numbers:
        return f"{value.numbers[0]:.6g}"
    if value.type != "array":
        return value.text
    text = f"{(value.dtype or '').rpartition('.')[2]} {value.shape}".strip()
    if aspect == "strides":
        return f"{text} with strides {value.strides}"
    if aspect == "value" and value.text:
        return f"{text} holding {value.text}"
    if aspect == "nan":
        return f"{text} {'with' if has_nan(value) else 'without'} NaN"
    return f"{text} {_sample(value, start)}" if aspect == "numbers" else text


def _container(value: Summary) -> str:
    items, noun = value.items or {}, {"dict": "keys", "table": "columns"}.get(value.type)
    texts = ([*items] if noun else [*map(_value, items.values())])[:_MOST_ITEMS]
    text = ", ".join(texts) + (", …" if value.size > len(texts) else "")
    if value.type == "tuple":
        return f"({text},)" if value.size == 1 else f"({text})"
    if value.type == "list":
        return f"[{text}]"
    return f"{noun} {text}" if noun and items else "{}"


def _sample(array: Summary, start: int) -> str:
    numbers = array.numbers or []
    if start >= NUMBERS:  # the agent keeps only sums of the rest
        return f"with checksum {numbers[start]:.6g}"
    start = start if start > 3 else 0
    shown = [f"{number:.6g}" for number in numbers[start : min(start + 4, NUMBERS)]]
    if math.prod(size or 0 for size in array.shape or ()) > start + len(shown):
        shown.append("…")
    return f"holding {'…, ' if start else ''}{', '.join(shown)}"
