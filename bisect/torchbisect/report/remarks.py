"""What a verdict rests on, in words."""

from torchbisect.compare.comparator import FILE_NAMES, Channel
from torchbisect.compare.costs import THRESHOLDS
from torchbisect.model.result import GPU_LIBRARIES
from torchbisect.report.behaviour import quoted, verb_phrase
from torchbisect.report.text import abridged
from torchbisect.search import remarks
from torchbisect.search.groups import Flakiness
from torchbisect.search.remarks import Fact, Remark
from torchbisect.system import units

OTHER_DRAWS = (
    "the result depends on random numbers, and these releases may draw other ones from the same"
    " seed: give the script fixed inputs and weights"
)
_FACTS = {
    Fact.VALUES_NOT_COMPARED: f"Values were not compared, because {OTHER_DRAWS}.",
    Fact.FEW_RUNS: "As runs are slow, these are few: `--repeat 5` rules out chance.",
    Fact.HANG_MAY_BE_SLOW: "A hang may be only a long wait: `--timeout` allows more time.",
    Fact.SAME_DRAWS: "Both releases draw the same random numbers.",
    Fact.STAYS_WITH_OTHER_SEEDS: "The difference stays with other seeds.",
    Fact.SAME_ENVIRONMENT: "Both ran with the same Python and the same dependencies.",
    Fact.JUDGED_BY_A_PERSON: "A person judged each release, from one run.",
    Fact.ONLY_COST_DIFFERS: (
        "The releases behave alike, but the script measures itself and their costs differ, so the"
        " costs were compared, as with `--metric`."
    ),
}


def remark_text(remark: Remark) -> str:
    match remark:
        case Fact():
            return _FACTS[remark]
        case remarks.Repeated():
            return _repeated(remark)
        case remarks.Measured(metric, turns):
            rule = f"A change is {threshold(metric)}, in both the best run and the median."
            if not turns:
                return rule
            times = units.plural(turns, "more time")
            return f"Each side was measured {times}, in turns, imports excluded. {rule}"
        case remarks.NotCompared(channels):
            names = list(dict.fromkeys(map(_channel_name, channels)))
            return f"Not compared, for varying within one release: {abridged(names)}."
        case remarks.Masked(lines):
            pairs = "; ".join(f"“{quoted(old, new)}” → “{quoted(new, old)}”" for old, new in lines)
            return f"The ends differ only in what was taken for noise: {pairs}."
        case remarks.Rounded(size):
            return (
                f"Floats differ, but only within rounding: by at most {size:.1e} of their size."
                " `--rtol 0` counts that as a change."
            )
        case remarks.StaysWhenHeld(version, other, held):
            return f"The difference stays when {version} runs with the {pins(held)} of {other}."
        case remarks.NotHeld(parts):
            moves = (
                "the GPU libraries"
                if name.startswith(GPU_LIBRARIES)
                else f"{part_name(name)} {old} → {new}"
                for name, (old, new) in parts.items()
            )
            return f"Could not be held equal: {abridged(list(dict.fromkeys(moves)))}."
        case Flakiness():
            odds = "Releases that are alike pass this test under 1% of the time."
            return f"Flaky: {counted(remark)}. {odds}"


def counted(flaky: Flakiness) -> str:
    what, otherwise = f"{verb_phrase(flaky.behaviour)} in {flaky.hits} of", "0 of"
    if flaky.results > 2:
        what, otherwise = f"has {flaky.results} different results in", "one in"
    text = f"it {what} {flaky.runs} runs of {flaky.version}"
    if flaky.clean_version:
        text += f" and {otherwise} {flaky.clean_runs} runs of {flaky.clean_version}"
    return text


def threshold(metric: str) -> str:
    factor, amount = THRESHOLDS[metric]
    return f"a factor of {factor} and at least {units.measured(amount, metric)}"


def part_name(name: str) -> str:
    return "Python" if name == "python" else name


def pins(parts: dict[str, str]) -> str:
    return abridged([f"{part_name(name)} {value}" for name, value in parts.items()])


def _channel_name(channel: Channel) -> str:
    kind, where = channel
    if where.startswith(FILE_NAMES):
        return "the names of files"
    return where if kind in ("files", "bytes", "output", "log", "variables") else kind


def _repeated(remark: remarks.Repeated) -> str:
    (old, a), (new, b) = remark.counts.items()
    text = f"{old} ran {_times(a)} and {new} ran {_times(b)}"
    if a == b:
        text = f"{old} and {new} each ran {_times(a)}"
    if remark.stray:
        text += f", of which {remark.stray} failed and were left out"
    return f"{text}, and the difference showed every time." if remark.differed else f"{text}."


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
