"""Telling releases apart by what the workload does in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchbisect.compare import costs, errors, focus, noise, values, witness
from torchbisect.compare.comparator import FAILURES, KINDS, SUBTLE, Comparator, Difference
from torchbisect.compare.sides import Sides
from torchbisect.model.records import CONTROLS, Control, Run, Setup
from torchbisect.model.result import Basis
from torchbisect.model.skips import Reason, Skip
from torchbisect.search import doubts, remarks
from torchbisect.search.confirm import Tally
from torchbisect.search.criterion import SLOW_SECONDS, FoundChange
from torchbisect.search.doubts import Doubt, PlainDoubt
from torchbisect.search.evidence import Evidence, Purpose
from torchbisect.search.groups import FLAKY, Behaviour, Groups
from torchbisect.search.question import Question
from torchbisect.search.remarks import Fact, Remark

CONFIRMING_RUNS = 5
CLEAN_RUNS = 15
"""A failure that comes 30% of the time shows in these 199 times out of 200."""
_PATIENCE_SECONDS = 40
_PUBLIC_KINDS = {"log": "output", "bytes": "files", "variables": "values"}
_BYTES_A_SECOND = 400_000
"""Comparing a run's text with that of the others takes about so long, which counts as its time."""


class ByBehaviour:
    def __init__(self, evidence: Evidence, question: Question, ends: tuple[Setup, Setup]) -> None:
        self.seeding = ends[0].seeding
        self._evidence, self._question, self._ends = evidence, question, ends
        old, new = map(evidence.of, ends)
        self._draws = old[0].draws
        # The workload may choose its own seed, and then only a replaced seed shows what is random.
        drew = {source for run in (old[0], new[0]) for source in run.chance or ()} - {"entropy"}
        self.seeded = bool(drew) and self.seeding == "varied"
        releases = evidence.by_release(fixed_draws=self.seeding == "fixed")
        at_ends = [releases.pop(end.version, evidence.of(end)) for end in ends]
        base = Comparator(rtol=question.rtol, guesses_versions=not self._can_rename())
        experiments = self._experiments()
        measured = noise.measure(at_ends[0], at_ends[1], list(releases.values()), experiments, base)
        self._thorough = noise.without_version_flags(measured, self._controlled("renamed"))
        self._forgives_failures = not question.predicate and focus.differ_when_they_succeed(
            self._thorough, old, new
        )
        setups = [
            setup
            for setup, runs in evidence.setups.items()
            if setup == Setup(setup.version, self.seeding) and not any(map(self.skip, runs))
        ]
        self.comparator = focus.focused(
            self._thorough,
            ends=[run for end in ends for run in self._runs(end)],
            others=[run for setup in setups for run in self._runs(setup)],
            everything=question.everything,
        )
        self._groups = Groups(self.comparator, question.predicate, self._runs, ends, setups)

    @property
    def random(self) -> bool:
        """Whether some of the result was left out for differing from run to run."""
        return self.comparator.masks_anything

    @property
    def depth(self) -> int:
        return KINDS.index(self.comparator.kinds[-1])

    def differ(self, one: Setup, other: Setup) -> bool:
        label = self._groups.label
        for setup in (one, other):
            self._evidence.runs(setup)
            if label(setup) == self._groups.normal:
                self._evidence.runs(setup, self._patience(setup), Purpose.COUNTING_FLAKY_RUNS)
        if label(one) == label(other):
            return False
        difference = self.comparator.difference(self.typical(one), self.typical(other))
        is_subtle = difference and difference.kind in SUBTLE and not self._question.predicate
        if not is_subtle or self._is_quiet():
            return True
        for setup in (one, other):
            count = self._settling(setup) if setup in self._ends else 2
            self._evidence.runs(setup, count, Purpose.MEASURING_NOISE)
            if self.seeded and not setup.held and not self._evidence.closed:
                self._evidence.runs(replace(setup, seeding="shifted"), 1, Purpose.OTHER_SEEDS)
        if {one, other} == {*self._ends}:
            self._run_controls(*self._ends)
        return True

    def agreed(self) -> tuple[list[Remark], Doubt | None]:
        ends, predicate = self._ends, self._question.predicate
        if self._groups.label(ends[0]) == FLAKY:
            for end in ends:
                self._evidence.runs(end, self._confirming(end), Purpose.COUNTING_FLAKY_RUNS)
            return [], doubts.FlakyAtBothEnds(*map(self._groups.flakiness, ends))
        typical = [self.typical(end) for end in ends]
        for end, run in zip(ends, typical, strict=True):
            count = self._patience(end) if run.status == "ok" else self._confirming(end)
            self._evidence.runs(end, count, Purpose.LOOKING_FOR_FLAKINESS)
        notes: list[Remark] = [remarks.Repeated(self._counts(*ends))]
        if masked := noise.masked_lines(*typical):
            notes.insert(0, remarks.Masked(masked))
        if not predicate and (size := self._rounding()):
            notes.insert(0, remarks.Rounded(size))
        unsteady = self._thorough.unsteady
        if same := self._same_draws():  # what only the seed varies has been compared after all
            unsteady &= {one.channel for one in Comparator().differences(*same)}
        if unsteady:
            notes.append(remarks.NotCompared(sorted(unsteady)))
        unanswered = (r.failed_expression or predicate.holds(r) is None for r in typical)
        if all(unanswered) and all(run.status == "ok" for run in typical):
            return notes, doubts.NothingToJudge(typical[0])
        if self._question.left_behind:
            return notes, doubts.LeftBehind(self._question.left_behind)
        if predicate:
            return notes, None
        if self._question.never_called and typical[0].status == "ok":
            return notes, doubts.NeverCalled(self._question.never_called)
        if ("output", "stdout") in unsteady:
            return notes, PlainDoubt.OUTPUT_TOO_NOISY
        if cut := [name for run in typical for name in run.cut]:
            return notes, doubts.TooLarge(cut[0])
        for name in values.differ_beneath_sums(*(same or typical)):
            if ("variables", name) not in unsteady:
                return notes, doubts.TooLarge(name.partition(" of shape ")[0])
        if self._has_children() and self._agree_by_guess():
            return notes, PlainDoubt.MAY_BE_VERSION
        return notes, None

    def describe(self, before: Setup, after: Setup) -> FoundChange:
        old, new = self.typical(before), self.typical(after)
        predicate, difference = self._question.predicate, self._difference(old, new)
        kind = difference.channel[0] if difference else "predicate"
        if kind in FAILURES and errors.missing_api(old.error):
            kind = "missing-api"
        odd = [setup for setup in (before, after) if self._groups.label(setup) == FLAKY]
        return FoundChange(
            before=before.version,
            after=after.version,
            kind=_PUBLIC_KINDS.get(kind, kind),
            sides=Sides(old, new, self.comparator, predicate),
            difference=difference,
            flaky=self._groups.flakiness(odd[0]) if odd else None,
            asked=not predicate or bool(predicate.holds(old)) != bool(predicate.holds(new)),
            basis=Basis(
                module=new.setting.module,
                kinds=list(self.comparator.kinds),
                witness=witness.of(difference, self._thorough, old, new) if difference else None,
                seeding=self.seeding,
                flaky=odd[0].version if odd else "",
            ),
        )

    def confirm(self, change: FoundChange, before: Setup, after: Setup) -> None:
        counts = {setup: self._confirming(setup) for setup in (after, before)}
        if change.kind in SUBTLE:
            counts = {setup: max(count, self._settling(setup)) for setup, count in counts.items()}
        is_few = min(counts.values()) < CONFIRMING_RUNS and not self._question.repeat
        if change.kind in SUBTLE and not self._question.predicate:
            self._run_controls(before, after)
            if not is_few and not self._question.repeat and self._is_quiet():
                counts[after] -= 1  # the controls were repeats too
        host = self._evidence.shared_host(counts)
        # One side after the other: in turns, a state that each run flips would follow the release.
        for setup, count in counts.items():
            self._evidence.runs(setup, count, Purpose.CONFIRMING, host)
        newest = self._ends[1]
        if change.kind == "missing-api" and self.typical(newest).status == "ok":
            self._evidence.runs(newest, self._patience(newest), Purpose.LOOKING_FOR_FLAKINESS)
        shown = None if self._question.predicate else change.difference
        if shown and self._may_be_time(shown, before, after):
            change.doubt = PlainDoubt.MAY_BE_TIME
        if change.flaky:
            self._confirm_flaky(change, before, after)
            return
        runs, made = [*self._runs(before), *self._runs(after)], self._counts(before, after)
        stray = sum(made.values()) - len(runs)
        change.evidence.append(remarks.Repeated(made, differed=True, stray=stray))
        if is_few:
            change.evidence.append(Fact.FEW_RUNS)
        if limits := [run.timeout for run in runs if run.status == "timeout"]:
            change.evidence.append(Fact.HANG_MAY_BE_SLOW)
            for run in runs:
                if run.status == "ok" and run.seconds - run.import_seconds > max(limits) / 2:
                    change.doubt = doubts.NearTimeout(run.seconds)
        asserted = any(run.error and run.error.type == "AssertionError" for run in runs)
        if self.seeded and (asserted or change.kind in ("output", "files", "values", "predicate")):
            self._confirm_seeded(change, before, after)

    def skip(self, run: Run) -> Skip | None:
        if self.seeding == "fixed" and run.status == "ok" and run.draws != self._draws:
            return Skip(Reason.OTHER_DRAWS)
        return self._question.skip(run)

    def steady(self, setup: Setup) -> bool:
        return self._groups.steady(setup)

    def behaviour(self, setup: Setup) -> Behaviour:
        return self._groups.behaviour(self._groups.label(setup))

    def typical(self, setup: Setup) -> Run:
        return self._groups.typical(setup)

    def _runs(self, setup: Setup) -> list[Run]:
        runs = self._evidence.of(setup)
        if self._forgives_failures:
            return [run for run in runs if run.status == "ok"] or runs
        return runs

    def _is_quiet(self) -> bool:
        """Return whether one run of each release will do until a change is to be confirmed.

        That holds while nothing has been seen to vary: not in a repeat, nor under a control.
        """
        drew_nothing = all(self._evidence.of(end)[0].chance == [] for end in self._ends)
        if not drew_nothing or self._thorough.masks_anything or self._groups.normal is not None:
            return False
        if self.typical(self._ends[1]).status != "ok":  # its controls would miss what comes later
            return False
        for control in CONTROLS:
            self._try_once(control, self._ends[1])
            pairs = list(self._controlled(control))
            if not pairs or any(run.skip or Comparator().difference(p, run) for p, run in pairs):
                return False
        return True

    def _run_controls(self, before: Setup, after: Setup) -> None:
        """A control that changes nothing in the first candidate to get it is not needed again.

        A variable that compares the version with a bound, though, changes on one side only.
        """
        difference = self.comparator.difference(self.typical(before), self.typical(after))
        may_be_a_flag = difference and difference.kind == "variables" and _is_flag(difference)
        for control in () if self._evidence.closed else CONTROLS:
            self._try_once(control, after)
            pairs = self._pairs(control)
            matters = pairs[1:] or any(self._thorough.difference(*pair) for pair in pairs)
            if matters or (control == "renamed" and may_be_a_flag):
                for setup in (after, before):
                    self._evidence.runs(replace(setup, control=control), 1, Purpose.CONTROL)

    def _try_once(self, control: Control, setup: Setup) -> None:
        """Run `setup` under `control`, unless some candidate already has been."""
        if not any(self._controlled(control)) and not self._evidence.closed:
            self._evidence.runs(replace(setup, control=control), 1, Purpose.CONTROL)

    def _controlled(self, control: Control) -> Iterator[tuple[Run, Run]]:
        """Yield each run under `control`, after the plain run that had the same seed."""
        for setup, runs in self._evidence.setups.items():
            plain = self._evidence.of(replace(setup, control=None))
            if plain and (setup.control, setup.seeding) == (control, self.seeding):
                yield plain[0], runs[0]

    def _pairs(self, control: Control) -> list[tuple[Run, Run]]:
        """A control that breaks the workload shows nothing."""
        return [pair for pair in self._controlled(control) if _end_alike(*pair)]

    def _experiments(self) -> list[noise.Experiment]:
        return [noise.Experiment(control, self._pairs(control)) for control in CONTROLS]

    def _has_children(self) -> bool:
        """A control does not reach the processes that the workload starts."""
        runs = (self._evidence.of(end)[0] for end in self._ends)
        return any(run.chance is None and run.status in ("ok", "raised") for run in runs)

    def _can_rename(self) -> bool:
        renamed = self._controlled("renamed")
        return not self._has_children() and all(_end_alike(*pair) for pair in renamed)

    def _agree_by_guess(self) -> bool:
        """Tell whether something was taken for a version that no control shows to be one."""
        typical = [self.typical(end) for end in self._ends]
        if not replace(self.comparator, guesses_versions=False).difference(*typical):
            return False
        for end in () if self._evidence.closed else self._ends:
            self._evidence.runs(replace(end, control="renamed"), 1, Purpose.CONTROL)
        old, new = map(self._evidence.of, self._ends)
        base = Comparator(rtol=self._question.rtol, guesses_versions=False)
        strict = noise.measure(old, new, (), self._experiments(), base)
        return bool(
            replace(strict, unsteady=strict.unsteady | self._thorough.unsteady).difference(*typical)
        )

    def _may_be_time(self, shown: Difference, before: Setup, after: Setup) -> bool:
        old, new = self.typical(before), self.typical(after)
        if shown.row is None or old.error:
            return False
        if any(one.is_element for one in self._thorough.differences(old, new)):
            return False
        runs = self._runs(before), self._runs(after)
        return costs.reads_as_durations(str(shown.one), str(shown.other), *runs)

    def _same_draws(self) -> list[Run]:
        """Return a run of each end in which they drew the same numbers, if there are such."""
        fixed = (self._evidence.of(replace(end, seeding="fixed")) for end in self._ends)
        runs = [runs[0] for runs in fixed if runs]
        same = len(runs) == 2 and runs[0].draws is not None and runs[0].draws == runs[1].draws
        return runs if same else []

    def _rounding(self) -> float:
        old, new = self._same_draws() or map(self.typical, self._ends)
        return self._thorough.rounding(old, new)

    def _difference(self, old: Run, new: Run) -> Difference | None:
        """With a predicate: the one that it is about, else a plain one."""
        predicate = self._question.predicate
        if not predicate:
            return self.comparator.difference(old, new)
        found = list(self._thorough.differences(old, new))
        asked = [one for one in found if one.kind in (*FAILURES, "wording", *predicate.kinds)]
        plain = [one for one in found if one.kind not in SUBTLE]
        return next(iter(asked or plain), None)

    def _confirm_flaky(self, change: FoundChange, before: Setup, after: Setup) -> None:
        odd, clean = sorted((before, after), key=self._groups.label)
        counted = self._groups.flakiness(odd, clean)
        tally = Tally(counted.hits, counted.runs, counted.clean_runs)
        if tally.worth_more_trials:
            setup = odd if tally.trials // 3 <= tally.clean // 3 else clean
            count = len(self._evidence.of(setup)) + 1
            self._evidence.runs(setup, count, Purpose.COUNTING_FLAKY_RUNS)
        if not tally.confirmed:
            change.doubt = doubts.MayBeChance(counted)
        change.evidence.append(counted)

    def _confirm_seeded(self, change: FoundChange, before: Setup, after: Setup) -> None:
        """The workload's own seed may give other numbers in another release."""
        fixed = (replace(setup, seeding="fixed") for setup in (before, after))
        old, new = (self._evidence.runs(setup, 1, Purpose.COMPARING_DRAWS)[0] for setup in fixed)
        if old.draws is not None and old.draws == new.draws:
            change.evidence.append(Fact.SAME_DRAWS)
            return
        for setup in (before, after):
            reseeded = replace(setup, seeding="shifted")
            runs = self._evidence.runs(reseeded, self._confirming(setup), Purpose.OTHER_SEEDS)
            if not all(self._groups.alike(self.typical(setup), run) for run in runs):
                change.doubt = PlainDoubt.OTHER_DRAWS
                return
        change.evidence.append(Fact.STAYS_WITH_OTHER_SEEDS)

    def _counts(self, *setups: Setup) -> dict[str, int]:
        return {setup.version: len(self._evidence.of(setup)) for setup in setups}

    def _seconds(self, setup: Setup) -> float:
        """By its first runs, so that the number of runs wanted does not move as they come in."""
        runs = self._evidence.of(setup)[:2]
        streams = [runs[0].output.stdout, runs[0].output.stderr] if runs[0].output else []
        texts = [*streams, *(file.content for file in runs[0].files if file.text)]
        comparing = sum(text.size for text in texts if text) / _BYTES_A_SECOND
        return min(run.seconds for run in runs) + comparing

    def _confirming(self, setup: Setup) -> int:
        if self._question.repeat:
            return self._question.repeat
        if self._seconds(setup) <= SLOW_SECONDS:
            return CONFIRMING_RUNS
        return 3 if self._seconds(setup) < 8 * SLOW_SECONDS else 2

    def _settling(self, setup: Setup) -> int:
        if self._question.repeat or self._seconds(setup) > SLOW_SECONDS:
            return max(min(self._thorough.settling_runs, self._confirming(setup)), 2)
        return self._thorough.settling_runs

    def _patience(self, setup: Setup) -> int:
        """How many runs without a failure it takes to believe that there is none."""
        if self._groups.normal is not None:
            return max(CLEAN_RUNS, self._question.repeat or 0)
        affordable = int(_PATIENCE_SECONDS / max(self._seconds(setup), 0.01))
        return self._question.repeat or max(min(CLEAN_RUNS, affordable), self._confirming(setup))


def _is_flag(difference: Difference) -> bool:
    return str(difference.one).endswith(("True", "False"))


def _end_alike(one: Run, other: Run) -> bool:
    return not other.skip and not Comparator(kinds=FAILURES).difference(one, other)
