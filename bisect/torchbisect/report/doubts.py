"""Doubts, in words. Each is a clause, to follow "Inconclusive:" or "but"."""

from torchbisect.model.records import Run
from torchbisect.model.skips import Reason, Skip
from torchbisect.report.behaviour import clause, expression_text, run_text
from torchbisect.report.remarks import OTHER_DRAWS, counted, part_name, pins, threshold
from torchbisect.report.skips import skip_text
from torchbisect.report.text import abridged
from torchbisect.search import doubts
from torchbisect.search.doubts import Doubt, PlainDoubt
from torchbisect.system import units

_PLAIN = {
    PlainDoubt.OUTPUT_TOO_NOISY: (
        "the output varies too much to compare: pick a line with --expect-output"
    ),
    PlainDoubt.OTHER_DRAWS: OTHER_DRAWS,
    PlainDoubt.RAN_ELSEWHERE: (
        "the command started no Python of the environments to be compared: have it call `python`"
        " or `pytest` by name, and activate no virtualenv"
    ),
    PlainDoubt.MAY_BE_VERSION: (
        "what differs spells each side's version of a package, and may be a result or come from a"
        " child process: leave it out, or pick a line with --expect-output"
    ),
    PlainDoubt.MAY_BE_TIME: (
        "the number that differs may be a time that native code or a child process measured: use"
        " --metric time, or pick a line with --expect-output"
    ),
    PlainDoubt.NOISY_MACHINE: (
        "the difference did not hold when both sides were measured again, so the machine is noisy"
    ),
}
_WAYS_OUT = {
    "name": "define or import {}",
    "file": "put {} where the script looks for it, or make the data in the script",
    "import": "put {} beside the script, or add its package with --with",
    "relative-import": "import the module by its full name",
    "arguments": "give the script's arguments after --",
    "variable": "set it with --env {}=VALUE",
    "dependency": "pin a release of {} that imports there",
    "fixture": "define the fixture {}, or add its plugin with --with",
    "network": "download what it needs beforehand, or make the data in the script",
}


def doubt_text(doubt: Doubt, package: str) -> str:
    match doubt:
        case PlainDoubt():
            return _PLAIN[doubt]
        case doubts.Unconfirmed(before, after, inner):
            return f"{before} and {after} differ, but {doubt_text(inner, package)}"
        case doubts.NothingToJudge(run):
            return expression_text(run) or "no tensor was found to judge: name one with --watch"
        case doubts.Incomplete(run):
            return _incomplete(run)
        case doubts.LeftBehind(name):
            return (
                f"the releases agree without `{name}`, which a sandbox or a worker lacks: run the"
                " script here with --no-sandbox, or pass a variable with --env"
            )
        case doubts.NotImported(others):
            way_out = f"try --package {others[0]}" if others else "name another with --package"
            return f"no run imported {package}: {way_out}"
        case doubts.NeverCalled(name):
            return f"the script only defines {name}: add a line that calls it"
        case doubts.TooLarge(name):
            return f"no difference was seen, but {name} is too large to be compared in full"
        case doubts.FlakyAtBothEnds(old, new):
            return f"the script is flaky at both ends: {counted(old)}, and {counted(new)}"
        case doubts.MayBeChance(flakiness):
            return f"the script is flaky: {counted(flakiness)}, which can be chance"
        case doubts.NearTimeout(seconds):
            return (
                f"one side times out, but the other takes {units.duration(seconds)} itself:"
                " raise --timeout, or use --metric time"
            )
        case doubts.BothTimedOut(seconds):
            return f"neither end finished in {units.duration(seconds)}: raise --timeout"
        case doubts.Gradual(metric, first, last):
            return (
                f"{metric} goes from {units.measured(first, metric)} to"
                f" {units.measured(last, metric)}, but gradually: no one release changes it by"
                f" {threshold(metric)}"
            )
        case doubts.FlakyWhenHeld(version, held):
            return f"the script is flaky when {version} runs with {pins(held)}"
        case doubts.OtherCause(version, like, held, usual):
            return (
                f"the cause is {' or '.join(map(part_name, held))}, not {package}: with"
                f" {pins(held)} in place of {pins(usual)}, {version} behaves like {like}"
            )
        case doubts.OnlyAsReported(held=held):
            return f"the cause is not {package}, but the report's {pins(held)}"
        case doubts.NotReproduced(errors, tried, held):
            text = f"could not reproduce the report's {abridged(errors)}. It was tried on {package}"
            return f"{text} {units.listed(tried)}" + (f", and with {pins(held)}" if held else "")
        case doubts.Untestable():
            return _untestable(doubt)


def _incomplete(run: Run) -> str:
    assert run.omission
    if run.omission.kind == "device":
        return f"at both ends {skip_text(Skip(Reason.NO_GPU))}"
    if run.omission.kind == "input":
        return "the script reads its standard input, which is empty: have it read a file"
    line = f" on line {run.omission.line}" if run.omission.line else ""
    failure = clause(run_text(run), run.failed_tests)
    way_out = _WAYS_OUT[run.omission.kind].format(run.omission.subject)
    return f"the script is incomplete. At both ends {failure}{line}: {way_out}"


def _untestable(doubt: doubts.Untestable) -> str:
    reason = skip_text(doubt.skip)
    if len(doubt.tested) == 2:
        return f"{' and '.join(doubt.tested)} agree, but {doubt.version} can't be tested: {reason}"
    if doubt.skip.stops_search:
        return f"in {doubt.version}, {reason}"
    count = "only one" if doubt.tested else "no"
    return f"{count} release can be tested. In {doubt.version}, {reason}"
