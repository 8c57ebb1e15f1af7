"""What a report says below its headline, as the one list of blocks that every format writes."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from torchbisect.model.result import Change, Culprit, Explanation, Link, Probe, Result
from torchbisect.report.render import charts, diagnosis, differences, facts
from torchbisect.report.render.blocks import (
    MARKDOWN,
    PAGE,
    TERMINAL,
    Block,
    Listing,
    Paragraph,
    Section,
    Styled,
    Table,
    Text,
    aside,
    bullets,
    code,
    command,
)
from torchbisect.report.text import abridged
from torchbisect.system import units

COMMANDS = "Commands"
_EVIDENCE, _WHOLE_SCRIPT = "Evidence", "The whole script"
_WRITTEN = MARKDOWN | PAGE
_SHORT_SCRIPT_LINES, _OPEN_NOTES = 15, 3


def outline(result: Result) -> Iterator[Block]:
    strip, pairs = charts.Strip(result), facts.pairs(result)
    remedy = [command(result.remedy.purpose, result.remedy.text)] if result.remedy else []
    if result.interrupted:
        text = "This is what was known by then. The same command carries on from here."
        yield Section([Paragraph([Styled("Interrupted.", "bold"), text], "notice")], _WRITTEN)
    if result.predicate:
        yield Section([Paragraph(["Predicate:", code(result.predicate)])], _WRITTEN)
    yield _culprits(result.culprits)
    if result.supported is not None:
        yield _tests_by_release(result)
    yield Section(remedy, _WRITTEN)
    yield strip
    if result.traced:
        yield from differences.blocks(result)
        yield from (block for pair in pairs for block in _environments(pair, result))
    else:
        yield from _comparisons(pairs, result, strip)

    notes = [Paragraph([aside("Note:"), note]) for note in result.notes]
    more = Section(notes[_OPEN_NOTES:], fold="More notes")
    yield Section([*notes[:_OPEN_NOTES], more], style="notes")
    yield Section(remedy, TERMINAL)  # commands go last, next to the prompt
    yield Section([command("This search", result.command)], MARKDOWN, fold=COMMANDS)
    steps = [command(step.purpose, step.text) for step in result.commands]
    yield Section(steps, heading="What to try next", fold=COMMANDS)
    yield _script(result)
    mixes = [[mix.name, mix.summary, str(mix.runs)] for mix in result.mixes]
    name = "Mixes of the two sides"
    yield Section([Table(mixes, ["Mix", "Result", "Runs"])], _WRITTEN, heading=name, fold=name)
    yield from _runs(result, strip)
    sources = f" · Wheels from {', '.join(result.sources)}" if result.sources else ""
    footer = Listing(result.command), Paragraph(facts.about(result) + sources, "label")
    yield Section(footer, PAGE, style="footer")


def _culprits(culprits: list[Culprit]) -> Table:
    rows = []
    for one in culprits:
        others = {
            "breaks only with {}": one.partners,
            "can't be tried apart from {}": one.inseparable,
            "moves {} too, which is harmless": one.forces,
        }
        texts = (text.format(abridged(names, 5)) for text, names in others.items() if names)
        rows.append([one.package, one.from_ or "absent", one.to or "absent", "; ".join(texts)])
    columns = 4 if any(row[3] for row in rows) else 3
    return Table([row[:columns] for row in rows], ["Culprit", "Old", "New", "With it"][:columns])


def _tests_by_release(result: Result) -> Table:
    """Neighbouring releases with the same results share a column."""
    ran = [probe for probe in facts.runs(result) if probe.status != "skipped"]
    alike = groupby(ran, lambda probe: (probe.failed_tests, bool(probe.failures)))
    columns = [list(probes) for _, probes in alike]
    rows = [
        [test, *("fails" if test in probes[0].failed_tests else "" for probes in columns)]
        for test in sorted({test for probe in ran for test in probe.failed_tests})
    ]
    rows.append(["The whole run", *("fails" if p[0].failures else "passes" for p in columns)])
    spans = [units.span([probe.version for probe in probes]) for probes in columns]
    return Table(rows, ["Test", *spans])


def _comparisons(pairs: list[facts.Pair], result: Result, strip: charts.Strip) -> Iterator[Block]:
    """Of several changes, Markdown lists all and folds each."""
    has_several = len(result.changes) > 1
    if has_several:
        contents = bullets(_entry(n, one, result) for n, one in enumerate(result.changes, 1))
        yield Section([contents], _WRITTEN, style="contents")
    for number, pair in enumerate(pairs, 1):
        body = list(_comparison(pair, result, strip, with_costs=number == 1))
        if change := pair.change:
            name = facts.sides(change, result)
            is_in_headline = not has_several and not result.culprits and result.supported is None
            title = name if is_in_headline else facts.title(change, result)
            yield Section(body, TERMINAL, title=title, style="pair")
            summary = "" if change.summary in facts.headline(result) else change.summary
            heading: Text = [name, Styled(change.kind, "tag"), aside(summary)]
        else:
            ends = (f"  {one.version} on {one.device}: {facts.outcome(one)}" for one in pair.probes)
            yield Section([*map(Paragraph, ends)], TERMINAL)
            heading = name = f"The ends that ran{facts.on(pair.device)}"
        fold = name if has_several else ""
        yield Section(body, _WRITTEN, heading=heading, fold=fold, id=f"change-{number}")


def _entry(number: int, change: Change, result: Result) -> Text:
    link = Styled(facts.title(change, result), "anchor", f"#change-{number}")
    if not change.commits:
        return link
    label = Styled(f"{diagnosis.commits_title(change.commits[:1])}:", "bold")
    return [link, "·", label, *diagnosis.commit_text(change.commits[0])]


def _comparison(
    pair: facts.Pair, result: Result, strip: charts.Strip, *, with_costs: bool
) -> Iterator[Block]:
    change, tensor = pair.change, facts.judged_tensor(pair)
    if change and change.untested:
        why = "had not been run yet" if facts.search_was_cut_short(result) else "could not be run"
        untested = units.listed(change.untested)
        yield Paragraph(f"The answer is a range, because {untested} {why}.", "notice")
    header: list[Text] = [[strip.mark_of(one), _name(one, result.package)] for one in pair.probes]
    sides = _side_by_side(facts.results(pair, result.metric) if header else {}, header, "sides")
    yield Section([sides], _WRITTEN, fold=_WHOLE_SCRIPT if change and change.minimal else "")
    judged = [f"Tensor: {tensor}"] if tensor else []
    if change:
        yield from diagnosis.cause(change, result, strip)
        is_of_tensor = change.kind in ("shape", "dtype", "strides", "values")
        evidence = [*change.evidence, *(judged if is_of_tensor else ())]
        yield Section([*map(Paragraph, evidence)], TERMINAL)
        yield from diagnosis.ways_out(change, result)
    if with_costs and (chart := charts.costs(result, strip)):
        yield Section([chart], style="costs")
    yield from diagnosis.suspects(change.explanation if change else Explanation())
    evidence = [*(change.evidence if change else ()), *judged]
    yield Section([bullets(evidence)], _WRITTEN, title=_EVIDENCE, fold=_EVIDENCE)
    yield from _environments(pair, result)
    if change:
        commands = (command(one.purpose, one.text) for one in change.commands)
        closer: list[Block] = [Paragraph(change.links, "links"), *commands]
        yield Section(closer, _WRITTEN, title="Look closer", fold=COMMANDS, details="closed")
    for probe in pair.probes:
        yield Section(_streams(probe), MARKDOWN, title=_name(probe, result.package), fold="Output")


def _environments(pair: facts.Pair, result: Result) -> Iterator[Block]:
    rows, header = facts.environments(pair), [_name(one, result.package) for one in pair.probes]
    yield Section([_side_by_side(rows, header)], PAGE, title="Environments", details="closed")
    differing = {label: values for label, values in rows.items() if len(set(values)) > 1}
    yield Section([_side_by_side(differing, header)], MARKDOWN, fold=_EVIDENCE)


def _side_by_side(rows: facts.Rows, header: Sequence[Text], style: str = "") -> Table:
    cells: list[list[Text]] = [[label, *map(code, values)] for label, values in rows.items()]
    return Table(cells, ["", *header], f"compare {style}")


def _name(probe: Probe, package: str = "") -> str:
    return f"{probe.package or package} {probe.version}{facts.on(probe.device)}".strip()


def _streams(probe: Probe) -> list[Block]:
    streams = facts.streams(probe).items()
    return [Section([Listing(text)], title=name, style="labelled") for name, text in streams]


def _script(result: Result) -> Section:
    """A short script is on the first screen of Markdown, unless a smaller one stands for it."""
    repro, source = result.script, result.script.source.rstrip()
    has_smaller = len(result.changes) == 1 and result.changes[0].minimal
    is_short = source.count("\n") < _SHORT_SCRIPT_LINES and len(source) < 100 * _SHORT_SCRIPT_LINES
    fold = "" if is_short and not has_smaller else _WHOLE_SCRIPT
    listing = Listing(source, "sh" if repro.is_command else "python", facts.marked_lines(result))
    about: list[Block] = [
        Paragraph(["From", Link(text=repro.link, url=repro.link)] if repro.link else "", "label"),
        Section([bullets(repro.repairs)], title="How it was prepared"),
    ]
    parts = Section([listing], fold=fold), Section(about, fold=fold or "About the script")
    heading: Text = ["Command" if repro.is_command else "Script", aside(repro.name)]
    return Section(parts, _WRITTEN, heading=heading, id="script")


def _runs(result: Result, strip: charts.Strip) -> Iterator[Block]:
    rows: list[list[Text]] = []
    details = []
    for probe in facts.runs(result):
        name, outcome = _name(probe), code(facts.outcome(probe))
        rows.append([name, probe.python, outcome])
        body = Paragraph(facts.run_details(probe), "label"), *_streams(probe)
        title: Text = [strip.mark_of(probe), Styled(name, "bold"), outcome]
        is_edge = (probe.version, probe.device) in strip.befores | strip.afters
        details.append(Section(body, title=title, details="open" if is_edge else "closed"))
    yield Section(details, PAGE, heading="Runs", id="runs")
    table = Table(rows, ["Release", "Python", "Result"])
    yield Section([table], MARKDOWN, fold="Every release that was run")
