"""Telling releases apart by what the script does in them."""

from __future__ import annotations

import math
from dataclasses import replace

from torchbisect import units
from torchbisect.probe.observation import Observation
from torchbisect.result import Basis
from torchbisect.search import focus, messages
from torchbisect.search.evidence import Evidence, Trial
from torchbisect.search.groups import FLAKY, Groups
from torchbisect.search.judge import SLOW_SECONDS, Edge, Question
from torchbisect.search.lens import FAILURES, KINDS, SUBTLE, glance

CONFIRMING_RUNS = 4
PLAIN_RUNS = 2
CLEAN_RUNS = 15
"""A failure that comes 30% of the time shows in these 199 times out of 200."""
_SIGNIFICANT = 0.0005
_MOST_RUNS = 80
_PATIENCE_SECONDS = 40
OTHER_DRAWS = (
    "the result depends on random numbers, and these releases may draw other ones from the same"
    " seed: give the script fixed inputs and weights"
)


class Behaviours:
    def __init__(self, evidence: Evidence, question: Question, ends: tuple[Trial, Trial]) -> None:
        self.seeding = ends[0].seeding
        self._evidence, self._question, self._ends = evidence, question, ends
        self._seeded = question.seeded and self.seeding == "varied"
        self._draws = evidence.of(ends[0])[0].draws
        plain = [trial for trial in evidence.trials if trial == Trial(trial.version, self.seeding)]
        plain = [trial for trial in plain if not any(map(self.excuse, evidence.of(trial)))]
        self._quiet = focus.quiet_lens(evidence, question, ends)
        self._lenient = not question.predicate and focus.differ_when_they_succeed(
            self._quiet, *map(evidence.of, ends)
        )
        at_ends = [seen for end in ends for seen in self._runs(end)]
        everywhere = [seen for trial in plain for seen in self._runs(trial)]
        self.lens = focus.focused(self._quiet, question, at_ends, everywhere)
        self._groups = Groups(self.lens, question.predicate, self._runs, ends, plain)

    @property
    def random(self) -> bool:
        """Whether some of the result was left out for differing from run to run."""
        return bool(self.lens.noise or self.lens.random_values)

    @property
    def depth(self) -> int:
        return KINDS.index(self.lens.kinds[-1])

    def differ(self, one: Trial, other: Trial) -> bool:
        label = self._groups.label
        for trial in (one, other):
            self._evidence.runs(trial)
            if label(trial) == self._groups.normal:
                self._evidence.runs(trial, self._patience(trial), doing="it is flaky")
        if label(one) == label(other):
            return False
        kind = self.lens.difference(self.typical(one), self.typical(other))
        if kind in SUBTLE and not self._question.predicate:
            for trial in (one, other):
                self._evidence.runs(trial, 2, doing="telling noise from change")
                if self._seeded and not trial.held and not self._evidence.closed:
                    self._evidence.runs(replace(trial, seeding="shifted"), doing="another seed")
        return True

    def agreed(self) -> tuple[list[str], str]:
        groups, ends = self._groups, self._ends
        if groups.label(ends[0]) == FLAKY:
            for end in ends:
                self._evidence.runs(end, self._confirming(end), doing="it is flaky")
            rates = " and ".join(f"{groups.rate(end)} runs of {end.version}" for end in ends)
            return [], f"the script is flaky at both ends: it {groups.odd_words()} in {rates}"
        seen = [self.typical(end) for end in ends]
        for end, run in zip(ends, seen, strict=True):
            count = self._patience(end) if run.status == "ok" else self._confirming(end)
            self._evidence.runs(end, count, doing="looking for a flaky failure")
        notes = [f"{self._counts(*ends)}."]
        if lost := [kind for kind in KINDS if kind not in self._quiet.kinds]:
            notes.append(f"Not compared, for varying within one release: {units.listed(lost)}.")
        elif self.random and self.seeding == "varied":
            notes.append("What varies between runs of one release was left out.")
        predicate = self._question.predicate
        if all(r.status == "ok" and (r.unjudged or predicate.holds(r) is None) for r in seen):
            return notes, seen[0].unjudged or "no tensor was found to judge: name one with --watch"
        if "output" in lost and not predicate:
            return notes, "the output varies too much to compare: pick a line with --expect-output"
        return notes, ""

    def describe(self, before: Trial, after: Trial) -> Edge:
        old, new = self.typical(before), self.typical(after)
        predicate = self._question.predicate
        kinds = list((self._quiet if predicate else self.lens).differences(old, new))
        if predicate:
            asked = [kind for kind in kinds if kind in (*FAILURES, "wording", *predicate.kinds)]
            kinds = asked or [kind for kind in kinds if kind not in SUBTLE]
        if not kinds:
            a, b = (run.unjudged or str(bool(predicate.holds(run))) for run in (old, new))
            kind, summary = "predicate", f"{predicate}: {a} → {b}"
        elif kinds[0] in FAILURES and (name := messages.missing_api(old.error)):
            kind, summary = "missing-api", f"{name} did not exist yet → {glance(new)}"
        else:
            kind, summary = kinds[0], self._quiet.contrast(kinds[0], old, new)
        if kind == "wording":
            summary = f"the same error in other words: {summary.replace('raises ', '')}"
        flaky = [trial for trial in (before, after) if self._groups.label(trial) == FLAKY]
        for trial in flaky:
            summary += f" (in {self._groups.rate(trial)} runs of {trial.version})"
        return Edge(
            before=before.version,
            after=after.version,
            kind=kind,
            summary=summary,
            asked=not predicate or bool(predicate.holds(old)) != bool(predicate.holds(new)),
            basis=Basis(
                module=new.setting.module,
                kinds=list(self.lens.kinds),
                noise=self.lens.noise,
                random_values=self.lens.random_values,
                seeding=self.seeding,
                flaky=flaky[0].version if flaky else "",
            ),
        )

    def confirm(self, edge: Edge, before: Trial, after: Trial, *, controlled: bool) -> None:
        sides = (after, before)
        counts = self._confirming(after, not controlled), self._confirming(before, not controlled)
        certain = self._question.plain and edge.kind in ("shape", "dtype") and not edge.basis.flaky
        if certain and not self._question.repeat:
            counts = (PLAIN_RUNS + (not controlled),) * 2
        host = self._evidence.shared_host(sides, counts)
        # One side after the other: in turns, a file that each run toggles would follow the release.
        for trial, count in zip(sides, counts, strict=True):
            self._evidence.runs(trial, count, host=host, doing="confirming")
        if edge.kind == "missing-api" and self.typical(newest := self._ends[1]).status == "ok":
            self._evidence.runs(newest, self._patience(newest), doing="looking for a flaky failure")
        if edge.basis.flaky:
            return self._confirm_flaky(edge, before, after)
        runs = [*self._runs(before), *self._runs(after)]
        stray = sum(len(self._evidence.of(trial)) for trial in sides) - len(runs)
        few = len(runs) < 2 * CONFIRMING_RUNS and not (self._question.repeat or certain)
        edge.evidence.append(
            self._counts(before, after)
            + f", of which {stray} failed and were left out" * bool(stray)
            + ", and the difference showed every time."
            + " As runs are slow, these are few: `--repeat 5` rules out chance." * few
        )
        limit = max((run.timeout for run in runs if run.status == "timeout"), default=math.inf)
        if limit < math.inf:
            edge.evidence.append("A hang may be only a long wait: `--timeout` allows more time.")
        if slow := [
            run
            for run in runs
            if run.status == "ok" and run.seconds - run.import_seconds > limit / 2
        ]:
            edge.doubt = (
                f"one side times out, but the other takes {units.duration(slow[0].seconds)} itself:"
                " raise --timeout, or use --metric time"
            )
        asserted = any(run.error and run.error.type == "AssertionError" for run in runs)
        if self._seeded and (asserted or edge.kind in ("output", "values", "predicate")):
            self._confirm_seeded(edge, before, after)
        return None

    def excuse(self, seen: Observation) -> str:
        if self.seeding == "fixed" and seen.status == "ok" and seen.draws != self._draws:
            return "it draws other random numbers, so its values can't be compared"
        return self._question.excuse(seen)

    def steady(self, trial: Trial) -> bool:
        return self._groups.steady(trial)

    def behaviour(self, trial: Trial) -> str:
        return self._groups.words(self._groups.label(trial))

    def typical(self, trial: Trial) -> Observation:
        return self._groups.typical(trial)

    def shows(self, trial: Trial, seen: Observation) -> bool:
        return self._groups.alike(self.typical(trial), seen)

    def _runs(self, trial: Trial) -> list[Observation]:
        runs = self._evidence.of(trial)
        return [seen for seen in runs if seen.status == "ok" and self._lenient] or runs

    def _confirm_flaky(self, edge: Edge, before: Trial, after: Trial) -> None:
        """Fisher's exact test: the chance that all odd runs fall on one side, if both are alike."""
        groups = self._groups
        odd, clean = sorted((before, after), key=groups.label)
        hits = groups.outside(odd, groups.label(clean))
        runs, others = len(self._runs(odd)), len(self._runs(clean))
        chance = math.comb(runs, hits) / math.comb(runs + others, hits)
        hopeless = runs >= 30 and hits < runs / 10
        if chance > _SIGNIFICANT and not hopeless and min(runs, others) < _MOST_RUNS:
            trial = odd if runs // 3 <= others // 3 else clean
            self._evidence.runs(trial, len(self._evidence.of(trial)) + 1, doing="it is flaky")
        counted = (
            f"it {groups.odd_words()} in {groups.rate(odd)} runs of {odd.version}"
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
                edge.doubt = OTHER_DRAWS
                return
        edge.evidence.append("The difference stays with other seeds.")

    def _counts(self, one: Trial, other: Trial) -> str:
        a, b = (len(self._evidence.of(trial)) for trial in (one, other))
        if a == b:
            return f"{one.version} and {other.version} each ran {_times(a)}"
        return f"{one.version} ran {_times(a)} and {other.version} ran {_times(b)}"

    def _seconds(self, trial: Trial) -> float:
        """By its first runs, so that the number of runs wanted does not move as they come in."""
        return min(seen.seconds for seen in self._evidence.of(trial)[:2])

    def _confirming(self, trial: Trial, extra: int = 0) -> int:
        seconds = self._seconds(trial)
        slow = 3 if seconds < 8 * SLOW_SECONDS else 2
        return self._question.repeat or (
            slow if seconds > SLOW_SECONDS else CONFIRMING_RUNS + extra
        )

    def _patience(self, trial: Trial) -> int:
        """How many runs without a failure it takes to believe that there is none."""
        if self._groups.normal is not None:
            return max(CLEAN_RUNS, self._question.repeat or 0)
        affordable = int(_PATIENCE_SECONDS / max(self._seconds(trial), 0.01))
        return self._question.repeat or max(min(CLEAN_RUNS, affordable), self._confirming(trial))


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
