"""Telling releases apart by what the script does in them."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import replace
from statistics import median

from torchbisect import units
from torchbisect.probe.observation import Observation
from torchbisect.result import Basis
from torchbisect.search import focus, messages
from torchbisect.search.evidence import Evidence, Trial
from torchbisect.search.judge import Edge, Question
from torchbisect.search.lens import FAILURES, KINDS, SUBTLE, Lens, glance

CONFIRMING_RUNS = 4
CLEAN_RUNS = 15
"""A failure that comes 30% of the time shows in these 199 times out of 200."""
_SIGNIFICANT = 0.0005
_MOST_RUNS = 80
_SLOW_SECONDS = 15
_PATIENCE_SECONDS = 40
_FLAKY = -1


class Behaviours:
    """Runs that the lens or the predicate can't tell apart form a group.

    Groups that occur in one release are flaky. Of those, one is normal, and a release that shows
    any of the others is labelled `_FLAKY`. Every other release is labelled with its one group.
    """

    def __init__(self, evidence: Evidence, question: Question, ends: tuple[Trial, Trial]) -> None:
        self.seeding = ends[0].seeding
        self._evidence, self._question, self._ends = evidence, question, ends
        self._seeded = bool(re.search(r"seed\w*\(", question.source)) and self.seeding == "varied"
        self._draws = evidence.of(ends[0])[0].draws
        plain = [trial for trial in evidence.trials if trial == Trial(trial.version, self.seeding)]
        plain = [trial for trial in plain if not any(map(self.excuse, evidence.of(trial)))]
        self._quiet = focus.quiet_lens(evidence, question, ends)
        at_ends = [seen for end in ends for seen in evidence.of(end)]
        everywhere = [seen for trial in plain for seen in evidence.of(trial)]
        self.lens = focus.focused(self._quiet, question, at_ends, everywhere)
        self._examples: list[Observation] = []
        self._known: dict[int, int] = {}
        mixed = [groups for trial in (*ends, *plain) if len(groups := self._groups(trial)) > 1]
        self._flaky = {group for groups in mixed for group in groups}
        steady = {group for end in ends if len(g := self._groups(end)) == 1 for group in g}
        self._normal = min(
            self._flaky,
            key=lambda group: (group not in steady, not self._passes(self._examples[group]), group),
            default=None,
        )

    @property
    def random(self) -> bool:
        """Whether some of the result was left out for differing from run to run."""
        return bool(self.lens.noise or self.lens.random_values)

    @property
    def depth(self) -> int:
        return KINDS.index(self.lens.kinds[-1])

    def differ(self, one: Trial, other: Trial) -> bool:
        for trial in (one, other):
            self._evidence.runs(trial)
            if self._label(trial) == self._normal:
                self._evidence.runs(trial, self._patience(trial), doing="it is flaky")
        if self._label(one) == self._label(other):
            return False
        kind = self.lens.difference(self.typical(one), self.typical(other))
        if kind in SUBTLE and not self._question.predicate:
            for trial in (one, other):
                self._evidence.runs(trial, 2, doing="telling noise from change")
                if self._seeded and not trial.held and not self._evidence.closed:
                    self._evidence.runs(replace(trial, seeding="shifted"), doing="another seed")
        return True

    def agreed(self) -> tuple[list[str], str]:
        low, high = self._ends
        if self._label(low) == _FLAKY:
            for end in self._ends:
                self._evidence.runs(end, self._confirming(end), doing="it is flaky")
            rates = " and ".join(f"{self._rate(end)} runs of {end.version}" for end in self._ends)
            return [], f"the script is flaky at both ends: it {self._odd_words()} in {rates}"
        for end in self._ends:
            hidden = self.typical(end).status == "ok"
            count = self._patience(end) if hidden else self._confirming(end)
            self._evidence.runs(end, count, doing="looking for a flaky failure")
        runs = [len(self._evidence.of(end)) for end in self._ends]
        notes = [f"{low.version} ran {_times(runs[0])}, and {high.version} {_times(runs[1])}."]
        seen = [self.typical(end) for end in self._ends]
        if all(run.status == "timeout" for run in seen):
            return (
                notes,
                f"neither end finished in {units.duration(seen[0].timeout)}: raise --timeout",
            )
        predicate = self._question.predicate
        if all(
            run.status == "ok" and (run.unjudged or predicate.holds(run) is None) for run in seen
        ):
            nothing = "no tensor was found to judge: name one with --watch"
            return notes, seen[0].unjudged or nothing
        if self._quiet.kinds != KINDS:
            lost = " and ".join(kind for kind in KINDS if kind not in self._quiet.kinds)
            notes.append(f"Not compared, for differing between runs of one release: {lost}.")
        return notes, ""

    def describe(self, before: Trial, after: Trial) -> Edge | None:
        old, new = self.typical(before), self.typical(after)
        predicate = self._question.predicate
        if predicate and bool(predicate.holds(old)) == bool(predicate.holds(new)):
            return None
        kinds = list((self._quiet if predicate else self.lens).differences(old, new))
        if predicate:
            kinds = [k for k in kinds if k in (*FAILURES, "wording", *predicate.kinds)] or [
                k for k in kinds if k not in SUBTLE
            ]
        if not kinds:
            kind = "predicate"
            summary = f"{predicate}: {bool(predicate.holds(old))} → {bool(predicate.holds(new))}"
        elif kinds[0] in FAILURES and (name := messages.missing_api(old.error)):
            kind, summary = "missing-api", f"{name} did not exist yet → {glance(new)}"
        else:
            kind, summary = kinds[0], self._quiet.contrast(kinds[0], old, new)
        if kind == "wording":
            summary = f"the same error in other words: {summary.replace('raises ', '')}"
        flaky = [trial for trial in (before, after) if self._label(trial) == _FLAKY]
        for trial in flaky:
            summary += f" (in {self._rate(trial)} runs of {trial.version})"
        basis = Basis(
            kinds=list(self.lens.kinds),
            noise=self.lens.noise,
            random_values=self.lens.random_values,
            seeding=self.seeding,
            flaky=flaky[0].version if flaky else "",
        )
        return Edge(
            before=before.version, after=after.version, kind=kind, summary=summary, basis=basis
        )

    def confirm(self, edge: Edge, before: Trial, after: Trial, *, controlled: bool) -> None:
        sides = (after, before)
        counts = self._confirming(after, not controlled), self._confirming(before, not controlled)
        host = self._evidence.shared_host(sides, counts)
        # One side after the other: in turns, a file that each run toggles would follow the release.
        for trial, count in zip(sides, counts, strict=True):
            self._evidence.runs(trial, count, host=host, doing="confirming")
        if edge.kind == "missing-api" and self.typical(newest := self._ends[1]).status == "ok":
            self._evidence.runs(newest, self._patience(newest), doing="looking for a flaky failure")
        if {self._label(before), self._label(after)} == {_FLAKY, self._normal}:
            return self._confirm_flaky(edge, before, after)
        old, new = (self._evidence.of(trial) for trial in (before, after))
        ran = f"{before.version} ran {_times(len(old))} and {after.version} {_times(len(new))}"
        edge.evidence.append(
            ran + (", with the same result each time." * (not edge.basis.flaky) or ".")
        )
        limit = max((run.timeout for run in old + new if run.status == "timeout"), default=math.inf)
        if slow := [run for run in old + new if run.status == "ok" and run.seconds > limit / 2]:
            edge.doubt = (
                f"one side times out, but the other takes {units.duration(slow[0].seconds)} itself:"
                " raise --timeout, or use --metric time"
            )
        asserted = any(run.error and run.error.type == "AssertionError" for run in (old[0], new[0]))
        if self._seeded and (asserted or edge.kind in ("output", "values", "predicate")):
            self._confirm_seeded(edge, before, after)
        return None

    def excuse(self, seen: Observation) -> str:
        if self.seeding == "fixed" and seen.status == "ok" and seen.draws != self._draws:
            return "it draws other random numbers, so its values can't be compared"
        return self._question.excuse(seen)

    def steady(self, trial: Trial) -> bool:
        return len(self._groups(trial)) == 1

    def behaviour(self, trial: Trial) -> str:
        label = self._label(trial)
        return f"sometimes {self._odd_words()}" if label == _FLAKY else self._words(label)

    def typical(self, trial: Trial) -> Observation:
        runs = self._evidence.of(trial)
        return next((seen for seen in runs if self._group(seen) != self._normal), runs[0])

    def shows(self, trial: Trial, seen: Observation) -> bool:
        return self._alike(self.typical(trial), seen)

    def _confirm_flaky(self, edge: Edge, before: Trial, after: Trial) -> None:
        """Fisher's exact test: the chance that all odd runs fall on one side, if both are alike."""
        odd, clean = sorted((before, after), key=self._label)
        hits = self._odd_runs(odd)
        runs, others = len(self._evidence.of(odd)), len(self._evidence.of(clean))
        chance = math.comb(runs, hits) / math.comb(runs + others, hits)
        hopeless = runs >= 30 and hits < runs / 10
        if chance > _SIGNIFICANT and not hopeless and min(runs, others) < _MOST_RUNS:
            trial = odd if runs // 3 <= others // 3 else clean
            self._evidence.runs(trial, len(self._evidence.of(trial)) + 1, doing="it is flaky")
        counted = (
            f"it {self._odd_words()} in {hits} of {runs} runs of {odd.version}"
            f" and 0 of {others} runs of {clean.version}"
        )
        if chance > _SIGNIFICANT:
            edge.doubt = f"the script is flaky: {counted}, which can be chance"
        edge.evidence.append(
            f"Flaky: {counted}. Releases that are alike pass this test under 1% of the time."
        )

    def _confirm_seeded(self, edge: Edge, before: Trial, after: Trial) -> None:
        """The script's own seed may give other numbers in another release."""
        draws = {
            self._evidence.runs(replace(trial, seeding="fixed"), doing="comparing draws")[0].draws
            for trial in (before, after)
        }
        if len(draws) == 1 and None not in draws:
            edge.evidence.append("Both releases draw the same random numbers.")
            return
        for trial in (before, after):
            reseeded = replace(trial, seeding="shifted")
            runs = self._evidence.runs(reseeded, self._confirming(trial), doing="other seeds")
            if not all(self.shows(trial, seen) for seen in runs):
                edge.doubt = (
                    "the result depends on the seed, and the two releases may draw other random"
                    " numbers from it: give the script fixed inputs and weights"
                )
                return
        edge.evidence.append("The difference stays with other seeds.")

    def _alike(self, one: Observation, other: Observation) -> bool:
        if predicate := self._question.predicate:
            return predicate.holds(one) == predicate.holds(other)
        return self.lens.difference(one, other) is None

    def _group(self, seen: Observation) -> int:
        if id(seen) not in self._known:
            alike = (n for n, example in enumerate(self._examples) if self._alike(example, seen))
            self._known[id(seen)] = group = next(alike, len(self._examples))
            self._examples[group:] = self._examples[group:] or [seen]
        return self._known[id(seen)]

    def _groups(self, trial: Trial) -> Counter[int]:
        return Counter(map(self._group, self._evidence.of(trial)))

    def _label(self, trial: Trial) -> int:
        groups = self._groups(trial)
        odd = len(groups) > 1 or any(g in self._flaky and g != self._normal for g in groups)
        return _FLAKY if odd else next(iter(groups))

    def _passes(self, seen: Observation) -> bool:
        predicate = self._question.predicate
        return seen.status == "ok" and (predicate.error is not None or bool(predicate.holds(seen)))

    def _odd_runs(self, trial: Trial) -> int:
        return sum(count for group, count in self._groups(trial).items() if group != self._normal)

    def _rate(self, trial: Trial) -> str:
        return f"{self._odd_runs(trial)} of {len(self._evidence.of(trial))}"

    def _odd_words(self) -> str:
        words = self._words(min(group for group in self._flaky if group != self._normal))
        return words if re.match(r"raises|crashes|prints|fails", words) else f"gives “{words}”"

    def _words(self, group: int) -> str:
        seen, predicate = self._examples[group], self._question.predicate
        if predicate:
            holds = predicate.holds(seen)
            failed = "fails before it can be judged"
            return failed if holds is None else "the predicate " + ("holds" if holds else "fails")
        if seen.status != "ok" or len(self._examples) == 1:
            return glance(seen)
        others = [other for other in self._examples if other.status == "ok" and other is not seen]
        facets = {
            kind: self.lens.facet(kind, seen, other)
            for other in others
            if (kind := self.lens.difference(seen, other))
        }
        return ", ".join(facets.values()) or "runs to the end"

    def _seconds(self, trial: Trial) -> float:
        """By its first runs, so that the number of runs wanted does not move as they come in."""
        return median(seen.seconds for seen in self._evidence.of(trial)[:2])

    def _confirming(self, trial: Trial, extra: int = 0) -> int:
        slow = self._seconds(trial) > _SLOW_SECONDS
        return self._question.repeat or (2 if slow else CONFIRMING_RUNS + extra)

    def _patience(self, trial: Trial) -> int:
        """How many runs without a failure it takes to believe that there is none."""
        affordable = int(_PATIENCE_SECONDS / max(self._seconds(trial), 0.01))
        usual = max(min(CLEAN_RUNS, affordable), self._confirming(trial))
        if self._flaky:
            return max(CLEAN_RUNS if affordable > 2 else usual, self._question.repeat or 0)
        return self._question.repeat or usual


def lens_of(basis: Basis, source: str) -> Lens:
    """The lens of a finished bisection."""
    return Lens(
        kinds=tuple(basis.kinds) or KINDS,
        noise=basis.noise,
        random_values=basis.random_values,
        versions="version" in source.lower(),
    )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
