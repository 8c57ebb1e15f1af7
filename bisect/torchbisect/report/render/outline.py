"""What a report says, as the one list of blocks from which every format is made."""

from __future__ import annotations

from collections.abc import Iterator

from torchbisect.model.result import Change, Commit, Result
from torchbisect.report.render import advice, charts, differences, facts, tables
from torchbisect.report.render.blocks import (
    Block,
    Cause,
    Commits,
    Contents,
    Environments,
    Evidence,
    Figure,
    Footer,
    Headline,
    Links,
    Notes,
    Notice,
    Pair,
    Runs,
    Script,
    Section,
    Sides,
    SmallRepro,
    Statements,
    Suspects,
)
from torchbisect.report.render.facts import Comparison
from torchbisect.system import units

_TENSOR_KINDS = ("shape", "dtype", "strides", "values")
_PLACES = {
    "title": "its title",
    "message": "its message",
    "paths": "the name of a file",
    "patch": "its patch",
    "tests": "the tests that it adds",
}


def outline(result: Result) -> list[Block]:
    """Return the blocks in the order in which the page has them."""
    script = result.script
    headline = facts.headline(result)
    blocks: list[Block] = [
        Headline(headline, result.verdict, script.name, result.predicate, result.interrupted)
    ]
    blocks += [Section(table.title, [table]) for table in tables.of_answer(result)]
    if result.remedy:
        blocks.append(Section("", [result.remedy], id="remedy"))
    blocks.append(charts.Strip(result))
    if result.traced:
        blocks += _differences(result)
    else:
        pairs = list(_pairs(result))
        if len(result.changes) > 1:
            blocks.append(Contents(pairs))
        blocks += pairs

    if result.notes:
        blocks.append(Section("Notes", [Notes(result.notes)], id="notes"))
    if result.commands:
        blocks.append(Section("What to try next", [*result.commands], id="next", fold="Commands"))
    has_smaller = len(result.changes) == 1 and bool(result.changes[0].minimal)
    blocks.append(Script(script, facts.marked_lines(result), has_smaller))
    if result.mixes:
        mixes = tables.mixes(result)
        blocks.append(Section(mixes.title, [mixes], "mixes", fold=mixes.title, in_terminal=False))
    for comparison in facts.compared(result) if result.traced else ():
        blocks += _appendix(comparison, result, one_of_several=False)
    if result.probes:
        runs = Runs(facts.runs(result))
        blocks.append(Section("Runs", [runs], id="runs", fold="Every release that was run"))
    tool = f"torchbisect {result.tool_version}"
    return [*blocks, Footer(result.command, tool, result.platform, result.created, result.sources)]


def _differences(result: Result) -> Iterator[Block]:
    yield from (Section("", [table]) for table in differences.tables(result))
    if result.drift:
        plot, table = differences.drift_plot(result), differences.drift_table(result)
        shown: list[Block] = [Statements(differences.drift_sentences(result))]
        yield Section("Drift", [*shown, plot] if plot else shown, id="drift")
        yield Section("", [table], id="layers", fold=table.title)


def _pairs(result: Result) -> Iterator[Pair]:
    comparisons = facts.compared(result)
    headline_has_it = len(result.changes) == 1 and not result.culprits and result.supported is None
    for number, comparison in enumerate(comparisons, 1):
        change, device, probes = comparison.change, comparison.device, comparison.probes
        if change:
            name = facts.sides(change, result)
            title = name + facts.on(device) if headline_has_it else facts.title(change, result)
        elif result.mixes:
            name = title = "The two sides"
        elif len(probes) > 1:
            name = title = "The oldest and newest release that ran"
        else:
            name = title = "The one release that ran"
        plot = charts.plot(result) if number == 1 else None
        blocks = list(_body(comparison, result, plot))
        appendix = list(_appendix(comparison, result, one_of_several=len(comparisons) > 1))
        yield Pair(number, name, title, device, probes, change, blocks, appendix)


def _body(comparison: Comparison, result: Result, plot: charts.Plot | None) -> Iterator[Block]:
    change, tensor = comparison.change, facts.judged_tensor(comparison)
    if change and change.untested:
        why = (
            "had not been tested yet" if facts.search_was_cut_short(result) else "could not be run"
        )
        yield Notice(f"The answer is a range, because {units.listed(change.untested)} {why}.")
    if comparison.probes:
        names, outcomes = _names(comparison, result), facts.outcomes(comparison)
        rows = facts.details(comparison, result)
        yield Sides(comparison.probes, names, outcomes, rows, tensor, change)
    if change:
        yield from _diagnosis(change, result)
    if plot:
        yield plot
    if change:
        yield Suspects(change.explanation)
        yield Evidence(change.evidence, tensor, tensor_changed=change.kind in _TENSOR_KINDS)
    else:
        yield Evidence([], tensor, tensor_changed=False)


def _diagnosis(change: Change, result: Result) -> Iterator[Block]:
    if change.minimal:
        names = change.before, change.after
        yield SmallRepro(change.minimal, dict(zip(names, change.minimal_outcomes, strict=False)))
    for picture in change.pictures:
        yield Figure(charts.picture_text(picture), picture, change)
    for curve in change.curves:
        yield Figure(charts.curve_text(curve, change), curve, change)
    yield Cause(change.explanation, facts.of_cause(change.explanation))
    if change.explanation.gains:
        yield tables.gains(change, result.metric)
    if commits := change.commits:
        title = f"Likely {'commits' if commits[1:] else 'commit'}, ranked and not proved"
        if commits[0].evidence == "proved":
            title = "Commit, proved"
        yield Commits(title, [(commit, _reason_for_rank(commit)) for commit in commits])
    if points := advice.points(change, result):
        yield advice.WhatNow(points)


def _appendix(comparison: Comparison, result: Result, *, one_of_several: bool) -> Iterator[Block]:
    change, probes, aside = comparison.change, comparison.probes, ""
    if one_of_several:
        aside = " → ".join(probe.version for probe in probes)
        if facts.devices(result) != ["cpu"]:
            aside += f" on {comparison.device}"
    if probes:
        table = Environments(probes, _names(comparison, result), facts.environment(comparison))
        yield Section("Environments", [table], aside=aside)
    if change and (change.links or change.commands):
        blocks: list[Block] = [Links(change.links), *change.commands]
        yield Section("Look closer", blocks, aside=aside, fold="Commands")


def _names(comparison: Comparison, result: Result) -> list[str]:
    return [f"{one.package or result.package} {one.version}".strip() for one in comparison.probes]


def _reason_for_rank(commit: Commit) -> str:
    """Text from the commit stands between backticks."""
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
    if commit.old_only:
        text += " Only the older release has this commit."
    return text
