"""Deciding which releases to install, so that the searches wait as little as they can."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

from torchbisect.bisection.inquiry import Inquiry
from torchbisect.probe.lab import Lab
from torchbisect.probe.observation import Job
from torchbisect.releases import torch
from torchbisect.releases.recipe import Recipe
from torchbisect.search.evidence import Choices, Trial, gains

_WHEEL_SECONDS = 14
_LIBRARY_SECONDS = 11
_WORTH_GUESSING_SECONDS = 10
_SPARE_SECONDS = 4
"""A script that is this short fits in the wait for a download."""
_AT_ONCE = 2
"""uv unpacks a wheel on one core, so a second download nearly doubles the pace."""
_ENDS_DIFFER = 0.7


class Supply:
    """The searches vote for the releases that they would learn most from, for their cost."""

    def __init__(self, lab: Lab, inquiries: Collection[Inquiry], *, alone: bool) -> None:
        self._lab, self._inquiries, self._alone = lab, inquiries, alone
        self._ordered: dict[str, Recipe] = {}
        self._guesses: dict[str, Job] = {}
        self._unusable: set[str] = set()
        self._full = False

    def best(self, inquiry: Inquiry, choices: Choices) -> Trial:
        if len(choices) == 1:
            return next(iter(choices))
        return max(choices, key=lambda trial: choices[trial] / self._cost(inquiry, trial))

    def offer(self, inquiry: Inquiry) -> Trial | None:
        """What `inquiry` should run now. None if it had better wait for an install."""
        need = inquiry.need
        assert need
        if self._full:  # the next download need not wait for the runs in between
            self._vote()
        trial = self.best(inquiry, need.choices)
        if not self._ready(recipe := inquiry.recipe(trial)):
            # One that is held equal shares its wheel with an environment that exists.
            if trial.held or (self._coming(recipe) and self._downloads() < _AT_ONCE):
                self.order(inquiry, trial)
            elif not any(self._coming(inquiry.recipe(other)) for other in need.choices):
                self._vote()
        spare = _soon(inquiry)
        if self._alone and inquiry.own_seconds < _SPARE_SECONDS:
            spare += need.meanwhile
        return self._first_ready(inquiry, (trial, *spare)) or self.ahead(inquiry)

    def ahead(self, inquiry: Inquiry) -> Trial | None:
        """A step in a later gap that can be run now."""
        return self._first_ready(inquiry, (self.best(inquiry, gap) for gap in self._gaps(inquiry)))

    def wait(self) -> None:
        """Until a search can go on, or there is room for another download."""
        self._vote()
        before = self._progress()
        if self._inquiries and not any(map(self.offer, self._inquiries)):
            while any(before) and self._progress() == before:
                time.sleep(0.02)

    def under_way(self) -> set[str]:
        """The releases that are being installed."""
        return {key for key, one in self._ordered.items() if not one.held and self._coming(one)}

    def order(self, inquiry: Inquiry, trial: Trial) -> None:
        assert inquiry.need
        jobs = [inquiry.job(one, inquiry.need.host) for one in (trial, *_soon(inquiry))]
        self._ordered |= {job.recipe.key: job.recipe for job in jobs}
        self._lab.prepare(jobs, list(self._guesses.values()))

    def used(self, recipe: Recipe, *, skipped: bool) -> None:
        self._ordered.pop(recipe.key, None)
        if skipped and not self._lab.has(recipe):
            self._unusable.add(recipe.key)

    def drop_guesses(self) -> None:
        if self._guesses:
            self._guesses = {}
            self._lab.prepare([], [])

    def _vote(self) -> None:
        for _ in range(_AT_ONCE):
            if self._downloads() >= _AT_ONCE or not (wish := self._winner()):
                break
            guesses = map(wish[0].job, self._guess(*wish))
            self._guesses = {job.recipe.key: job for job in guesses}
            self.order(*wish)
        self._full = self._downloads() >= _AT_ONCE

    def _guess(self, inquiry: Inquiry, trial: Trial) -> list[Trial]:
        """The midpoint while the ends install; after that, both next steps if runs are slow."""
        need = inquiry.need
        if not need or not self._alone or inquiry.options.metric:
            return []
        if need.later:
            return [self.best(inquiry, need.later)]
        if inquiry.seconds < _WORTH_GUESSING_SECONDS:
            return []
        choices = list(need.choices)
        halves = choices[: choices.index(trial)], choices[choices.index(trial) + 1 :]
        return [half[len(half) // 2] for half in halves if half]

    def _winner(self) -> tuple[Inquiry, Trial] | None:
        """A release is no guess if at least one search, on average, will want it or a neighbour."""
        votes, demand = defaultdict[str, float](float), defaultdict[str, float](float)
        wishes: dict[str, tuple[Inquiry, Trial]] = {}
        for inquiry in self._inquiries:
            for chance, choices in self._stretches(inquiry):
                if self._ready(inquiry.recipe(self.best(inquiry, choices))):
                    continue
                # Searches near their end go first: their many confirming runs then overlap with
                # the downloads that remain.
                weight = chance / len(choices).bit_length()
                for trial, gain in choices.items():
                    if not self._ready(recipe := inquiry.recipe(trial)):
                        votes[recipe.key] += weight * gain / self._cost(inquiry, trial)
                        demand[recipe.key] += chance
                        wishes.setdefault(recipe.key, (inquiry, trial))
        wanted = max((key for key in votes if demand[key] >= 1), key=votes.__getitem__, default="")
        return wishes.get(wanted)

    def _stretches(self, inquiry: Inquiry) -> Iterator[tuple[float, Choices]]:
        """What it may have to choose among once the installs under way are in, and how likely."""
        if not (need := inquiry.need):
            return
        chance, choices = 1.0, need.choices

        def settled(trial: Trial) -> bool:
            return self._coming(inquiry.recipe(trial)) or self._ready(inquiry.recipe(trial))

        if need.later and all(map(settled, (*choices, *_soon(inquiry)))):
            chance, choices = _ENDS_DIFFER, need.later
        for gap in (choices, *self._gaps(inquiry)):
            if not any(self._coming(inquiry.recipe(trial)) for trial in gap):
                yield chance, gap
                continue
            for known, trials in groupby(gap, settled):
                if not known and (stretch := gains(list(trials))):
                    yield chance * (len(stretch) + 1) / (len(gap) + 1), stretch

    def _gaps(self, inquiry: Inquiry) -> tuple[Choices, ...]:
        """A lone search takes one gap at a time: it has fewer environments to keep that way."""
        return inquiry.need.ahead if inquiry.need and not self._alone else ()

    def _first_ready(self, inquiry: Inquiry, trials: Iterable[Trial]) -> Trial | None:
        return next((trial for trial in trials if self._ready(inquiry.recipe(trial))), None)

    def _cost(self, inquiry: Inquiry, trial: Trial) -> float:
        recipe = inquiry.recipe(trial)
        if self._ready(recipe) or self._lab.has(recipe):
            return inquiry.seconds
        if self._lab.preparing(recipe):
            return inquiry.seconds + _WHEEL_SECONDS / 2
        flavour, series = recipe.builds[0].flavour, trial.version.split(".")[:2]
        lacks = recipe.package == "torch" and torch.brings_libraries(trial.version, flavour)
        lacks = lacks and not any(
            seen.setting.pinned
            and (seen.setting.flavour == flavour or other.version.split(".")[:2] == series)
            for other, seen in inquiry.evidence.log
        )
        return inquiry.seconds + _WHEEL_SECONDS + _LIBRARY_SECONDS * lacks

    def _ready(self, recipe: Recipe) -> bool:
        """Whether a run need not wait. After a failed install it is the run that reports why."""
        if self._lab.preparing(recipe):
            return False
        if self._lab.has(recipe):
            self._ordered.pop(recipe.key, None)  # once evicted, it has to be ordered again
            return True
        return recipe.key in self._ordered or recipe.key in self._unusable

    def _coming(self, recipe: Recipe) -> bool:
        return recipe.key in self._ordered and self._lab.preparing(recipe)

    def _progress(self) -> tuple[int, int]:
        return sum(map(self._coming, self._ordered.values())), self._downloads()

    def _downloads(self) -> int:
        recipes = [recipe for recipe in self._ordered.values() if not recipe.held]
        return sum(self._lab.preparing(one) and not self._lab.has(one) for one in recipes)


def _soon(inquiry: Inquiry) -> list[Trial]:
    soon = inquiry.need.soon if inquiry.need else ()
    return [trial for trial in soon if not inquiry.evidence.of(trial)]
