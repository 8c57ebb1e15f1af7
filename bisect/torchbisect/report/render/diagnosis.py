"""The blocks on one change: its cause, its commits, and what to do about it."""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePath

from torchbisect.model.result import Change, Commit, Explanation, Fix, Line, Link, Result
from torchbisect.report.render import blocks, charts
from torchbisect.report.render.blocks import Block, Listing, Paragraph, Section, Styled, Table, code
from torchbisect.report.text import abridged, shorten
from torchbisect.system import units

_PARTING = "Where the releases part"
_SITE_PACKAGES = '''"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"'''
_PLACES = {
    "title": "its title",
    "message": "its message",
    "paths": "the name of a file",
    "patch": "its patch",
    "tests": "the tests that it adds",
}


def cause(change: Change, result: Result, strip: charts.Strip) -> Iterator[Block]:
    for picture in change.pictures:
        yield Paragraph(charts.picture_text(picture))
        sides = [(change.before, picture.old_png), (change.after, picture.new_png)]
        yield charts.Images([*sides, ("Difference", picture.difference_png)])
    for curve in change.curves:
        yield Paragraph(charts.curve_text(curve, change))
        yield charts.curves(curve, change, strip)
    yield Section([*_explanation(change.explanation)], style="cause")
    rows = []
    for gain in change.explanation.gains:
        place = f"{gain.file} line {gain.line}".strip() if gain.kind == "operation" else gain.file
        calls = " → ".join(f"{count:,}" for count in gain.calls)
        costs = " → ".join(units.measured(max(cost, 0), result.metric) for cost in gain.costs)
        rows.append([gain.name, place or "native code", calls, costs])
    yield Table(rows, ["Under the profiler", "Where", "Calls", f"Own {result.metric}"])


def _explanation(why: Explanation) -> Iterator[Block]:
    if why.summary:
        yield Paragraph([Styled("Cause:", "bold"), *_with_values_as_code(why)])
    if why.line:
        place = f"{why.file} line {why.line}" if why.file else f"Line {why.line}"
        label = Styled(f"{place}:", "aside" if why.file else "anchor", f"#line-{why.line}")
        yield Paragraph([label, code(why.code)] if why.code else place)
    lines = [f"It warned in {warning}" for warning in why.warning.splitlines()]
    if why.suspects and why.suspects[0].file not in why.summary:
        lines.append(f"Suspect: {why.suspects[0].function} in {why.suspects[0].file}")
    yield Section([*map(Paragraph, lines)], blocks.TERMINAL)
    known = {
        "Warning": why.warning,
        "Module": why.module,
        "Operation": why.operation and why.operation + (" (native code)" if why.native else ""),
        "Calls": " › ".join(why.calls),
        "Before": why.before,
        "After": why.after,
        "Backends": ", ".join(f"{name}: {text}" for name, text in why.backends.items()),
        "First to show it": why.backend,
    }
    items = ([blocks.aside(f"{label}:"), code(text)] for label, text in known.items() if text)
    written = Section([blocks.bullets(items), Listing(why.stack)], ~blocks.TERMINAL)
    yield Section([Paragraph(why.problem), written], fold=_PARTING)


def _with_values_as_code(why: Explanation) -> list[blocks.Span]:
    """The summary may quote what the call gave, as in "gives [1, 2] in 1.4.0"."""
    if not (why.before and why.after):
        return [why.summary]
    parts = re.split(f" ({re.escape(why.before)}|{re.escape(why.after)}) (?=in \\d)", why.summary)
    return [code(part) if n % 2 else part for n, part in enumerate(parts)]


def suspects(why: Explanation) -> Iterator[Block]:
    for n, suspect in enumerate(why.suspects, 1):
        was: list[blocks.Span] = ["was", code(suspect.renamed_from)] if suspect.renamed_from else []
        rank = Styled("Proved:" if why.proved else f"Suspect {n}:", "bold")
        yield Section(
            [Listing(suspect.diff or "\\ No diff", "diff"), Paragraph(suspect.links, "links")],
            ~blocks.TERMINAL,
            title=[rank, code(suspect.function), *was, "in", code(suspect.file)],
            fold=_PARTING,
            details="open" if n <= 2 else "closed",
            style="suspect",
        )


def ways_out(change: Change, result: Result) -> Iterator[Block]:
    if commits := change.commits:
        best, *rest = ([Paragraph(commit_text(c)), Paragraph(_rank(c), "quote")] for c in commits)
        others = Section([blocks.Bullets(rest)], fold="Other commits")
        yield Section([blocks.Bullets([best]), others], title=commits_title(commits))
    outcomes: list[blocks.Text] = ["Result", *map(code, change.minimal_outcomes)]
    results = Table([outcomes] if outcomes[1:] else [], ["", change.before, change.after])
    yield Section([Listing(change.minimal, "python"), results], title="A small repro")
    yield Section([blocks.Bullets([*_advice(change, result)])], title="What to do now")


def commits_title(commits: list[Commit]) -> str:
    if commits[0].evidence == "proved":
        return "Commit, proved"
    return f"Likely {'commits' if commits[1:] else 'commit'}, ranked and not proved"


def commit_text(commit: Commit) -> list[blocks.Span]:
    """The title and the author are code, so that they notify nobody and link to nothing."""
    sha = Link(text=commit.sha[:10], url=commit.url)
    pull = Link(text=f"(PR {commit.pr})", url=commit.pr_url) if commit.pr else ""
    return [sha, code(commit.title), "by", code(commit.author), pull]


def _rank(commit: Commit) -> str:
    """Give the reason for a commit's rank. Text from the commit stands between backticks."""
    places: dict[str, list[str]] = {}
    for mention in commit.mentions:
        places.setdefault(_PLACES[mention.place], []).append(f"`{mention.text.replace('`', '')}`")
    if commit.evidence == "proved":
        text = "Laid over the wheel, its source flips the behaviour against its parent's."
    elif places:
        mentions = (f"{units.listed(texts)} in {place}" for place, texts in places.items())
        text = f"It has {'; '.join(mentions)}."
    else:
        text = "Experiments lead here, but could not prove it against its parent."
    if name := commit.flipping_test.replace("`", ""):
        text += f" Its `{name}` fails on the older release and passes on the newer."
    return f"{text} Only the older release has this commit." if commit.old_only else text


def _point(text: str, quote: str = "", command: str = "") -> list[Block]:
    """`quote` has the package's own words."""
    return [Paragraph(text), Paragraph(quote, "quote"), Listing(command, "sh")]


def _advice(change: Change, result: Result) -> Iterator[list[Block]]:
    """Each sentence stands for something that was run or read."""
    advice = change.advice
    # Beside a second, smaller script, a bare line number could mean either.
    script = result.script.name if change.minimal else ""
    if advice.fixed_in:
        wanted = f"{change.package or result.package}>={advice.fixed_in}"
        yield _point(f"It is gone in {advice.fixed_in}, so require `{wanted}`.")
    if way := advice.workaround:
        yield _point(
            f"Pass `{way.argument}` to `{way.call}` on {_lines(way.places, script)}. With that,"
            f" {change.after} was run, and behaved like {change.before}."
            + (f" But read what {change.package} says of it:" if way.caution else ""),
            shorten(way.caution, 600),
        )
    if change.fix:
        yield from _fix(change, change.fix)
    elif change.explanation.proved and result.command:
        command = f"{result.command} --fix fix"
        if " -- " in command:  # what follows is the script's
            command = re.sub(r"^torchbisect( deps(?= ))?", r"\g<0> --fix fix", result.command)
        test = "" if result.metric else ", with a regression test"
        yield _point(f"To get the proved lines as a patch and a shim{test}, run:", command=command)
    is_over = advice.fixed_in and advice.newest and advice.newest.like == "old"
    # The pins of `deps` were run with all the other upgrades, and take this one's place.
    if advice.pin and not result.culprits and not is_over:
        how = "have the fix, require" if advice.fix else "keep the old behaviour, pin"
        yield _point(f"To {how} `{advice.pin}`.")
    if not is_over and (text := _newest(change, result)):
        yield _point(text)
    if warned := advice.warned:
        text = f"It was announced: {change.before} warns on {_lines([warned.place], script)}."
        yield _point(text, shorten(warned.text, 240))
    if change.commits and change.commits[0].breaking:
        is_proved = change.commits[0].evidence == "proved"
        subject = "It was intended: the commit" if is_proved else "The likeliest commit"
        yield _point(f"{subject} is marked as a breaking change.")


def _newest(change: Change, result: Result) -> str:
    if not (newest := change.advice.newest):
        return ""
    if newest.version == change.after:
        return f"{newest.version} is the newest release."
    subject = f"The newest release, {newest.version},"
    if newest.like == "new":
        return f"{subject} still behaves like {change.after}."
    if newest.like == "old":
        return f"{subject} behaves like {change.before} again."
    last = [other for other in result.changes if other.package == change.package][-1]
    if change.advice.fix or change.advice.fixed_in or change.after != last.after:
        return ""  # that is another change, long after this one
    return f"{subject} behaves like neither side: {newest.summary}."


def _fix(change: Change, files: Fix) -> Iterator[list[Block]]:
    advice, wanted = change.advice, change.advice.wanted
    broken = change.before if wanted == change.after else change.after
    if files.shim:
        yield _point(
            f"Copy `{files.shim}` beside your code, and `import {PurePath(files.shim).stem}` before"
            f" anything else. It was run on {units.listed(advice.shim_releases)}, and gave the"
            f" behaviour of {wanted}. It does nothing on other releases."
        )
    if suite := advice.suite:
        others = abridged([f"`{name}` ({status})" for name, status in suite.others.items()], 10)
        effect = f"which also changes {others}" if others else "and no other test changed"
        tests = units.plural(suite.tests, "test")
        yield _point(f"The project's {tests} ran on {suite.release} with the shim, {effect}.")
    if files.patch:
        text = f"To patch the {broken} that is installed for your `python`, run:"
        yield _point(text, command=f"patch -p1 -d {_SITE_PACKAGES} < {shlex.quote(files.patch)}")
    for commit in [commit for commit in change.commits if commit.evidence == "proved"]:
        verb = "cherry-pick" if (wanted == change.before) == commit.old_only else "revert"
        command = shlex.join(["git", verb, *(["-m", "1"] if commit.merge else []), commit.sha])
        yield _point(f"In a checkout of {broken}, {verb} the proved commit:", command=command)
    if files.test:
        yield _point(f"`{files.test}` passed on {wanted} and failed on {broken}.")
    yield from map(_point, advice.not_written)


def _lines(places: list[Line], script: str) -> str:
    files: dict[str, list[str]] = {}
    for place in places:
        files.setdefault(place.file or script, []).append(str(place.number))
    texts = []
    for file, numbers in files.items():
        text = f"{'lines' if numbers[1:] else 'line'} {units.listed(numbers)}"
        texts.append(f"{text} of {file}" if file else text)
    return units.listed(texts)
