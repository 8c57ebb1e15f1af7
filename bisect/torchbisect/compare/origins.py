"""Finding where two traces part: the operations whose inputs agree and whose outcomes do not.

Each side is traced twice. An operation counts only if it did the same both times on each side,
which leaves out noise and clocks.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache

from torchbisect.compare import tolerance
from torchbisect.compare.drift import Drifts
from torchbisect.compare.known import Known
from torchbisect.compare.traces import Gap, Trace, gaps
from torchbisect.model.study_messages import MODEL, OWN, Operation, Site

_SUDDEN = 1000
"""A difference that is this many times its inputs' is not just their rounding carried on."""
_OTHER_DRAWS = 0.01
"""Results that are closer than this did not come from other random numbers."""
_UNDEFINED = re.compile(r"(.*\.)?(empty|empty_like|new_empty|empty_strided|ndarray|\w*Tensor)")
_ORDER = ("exception", "shape", "values", "dtype", "rounding", "warnings")
Line = tuple[str, int]


@dataclass(eq=False)
class Origin:
    site: Site
    operation: Operation
    test: str
    gap: Gap
    """Its aspect can also be ``exception`` or ``warnings``."""
    variable: str = ""
    """This variable was changed in place."""
    excuse: str = ""
    """Why it is unlisted: ``draws``, ``undefined``, ``version``, ``harmless`` or ``unread``."""
    follows: set[Line] = field(default_factory=set)
    effect: tuple[Site, Gap] | None = None
    """If it differs only in dtype or by rounding, this is the first value that it changes."""
    is_unexplained: bool = False
    """Its inputs differ, and no operation was seen to make them so."""

    @property
    def line(self) -> Line:
        return self.site.file, self.site.line

    @property
    def may_begin_earlier(self) -> bool:
        """Tell whether repeats that were not traced may be where the sides really part."""
        is_vague = self.is_unexplained or self.operation.is_thinned
        return is_vague and not self.excuse and not self.is_mere_rounding

    @property
    def is_mere_rounding(self) -> bool:
        return self.gap.aspect == "rounding" and not self.effect


@dataclass(frozen=True)
class _Cause:
    """This is how an input differs, and the origin that it has that from."""

    origin: Origin
    gaps: list[Gap]


def differing_sites(old: Trace, new: Trace) -> dict[str, list[str]]:
    """Return, for each test, the sites at which anything differs between the two traces."""
    found = {}
    for test in new.tests:
        before, after = old.operations(test), new.operations(test)
        pairs = ((before[key], one) for key, one in after.items() if key in before)
        if sites := {a.site for a, b in pairs if _outline(a) != _outline(b)}:
            found[test] = sorted(sites)
    return found


def _outline(operation: Operation) -> object:
    warned = {_type_of(text) for text in operation.warned}
    return operation.inputs, operation.result, operation.changed, _type_of(operation.raised), warned


def _type_of(message: str) -> str:
    return message.partition(":")[0]


class Origins:
    """The last trace of each side has the values, and the others tell what is steady."""

    def __init__(
        self, old: list[Trace], new: list[Trace], rtol: float | None, left_out: Collection[str]
    ) -> None:
        self.found: list[Origin] = []
        self.noisy: set[Line] = set()
        self.drifts = Drifts()
        self._old, self._new, self._rtol = old[-1], new[-1], rtol
        self._between = lru_cache(maxsize=1000)(self._compare)
        self._distinct: dict[object, Origin] = {}
        self._makers: dict[tuple[str, str], Origin] = {}
        self._tainted: dict[int, _Cause] = {}
        self._latest: _Cause | None = None
        for test in self._new.tests:
            if test not in left_out:
                self._in_test(test, old, new)

    def _in_test(self, test: str, old: list[Trace], new: list[Trace]) -> None:
        *old_repeats, before = (trace.operations(test) for trace in old)
        *new_repeats, after = (trace.operations(test) for trace in new)
        self._tainted = {handle: it for handle, it in self._tainted.items() if handle > 0}
        self._test, self._latest = test, None
        self._activations: _Cause | None = None
        self._unmatched: Operation | None = None
        self._last_explained = -1
        self._unexplained: list[tuple[int, Origin]] = []
        for place, (key, b) in enumerate(after.items()):
            site, a = self._new.sites[b.site], before.get(key)
            if not a or self._old.sites[a.site].line != site.line:
                self._unmatched = b if b.backward else self._unmatched
                self._spread(b, self._latest)
            elif any(
                key not in repeat or _outline(repeat[key]) != _outline(one)
                for one, repeats in ((a, old_repeats), (b, new_repeats))
                for repeat in repeats
            ):
                self.noisy.add((site.file, site.line))
            else:
                self._judge(place, site, a, b)

    def _judge(self, place: int, site: Site, a: Operation, b: Operation) -> None:
        causes = self._causes(place, site, a, b)
        outcomes = self._outcomes(a, b)
        if b.module:
            self.drifts.add(self._test, b, self._between(a.result, b.result))
        if not outcomes:
            if OWN not in b.handles:
                self._absorb(place - b.inside, place)
            self._spread(b, causes[0] if causes else None)
            return
        gap, variable = outcomes[0]
        first_inside = place - b.inside
        if self._last_explained >= first_inside and self._latest and gap.aspect != "warnings":
            causes.insert(0, replace(self._latest, gaps=[]))
        if OWN in b.handles and a.result != b.result and (a.result, b.result) in self._makers:
            causes.insert(0, _Cause(self._makers[a.result, b.result], []))
        only_carries = b.backward or (OWN in b.handles and not b.module)
        sudden = [] if only_carries else [it for it in outcomes if _is_sudden(it[0], causes)]
        if causes and not sudden:
            origin = causes[0].origin
            origin.follows.add((site.file, site.line))
            origin.excuse = origin.excuse.replace("harmless", "")
            _note_effect(origin, site, gap)
        else:
            gap, variable = sudden[0] if causes else outcomes[0]
            origin = self._add(Origin(site, b, self._test, gap, variable), a)
            self._adopt(origin, first_inside)
        changes = [gap for gap, _ in outcomes if gap.aspect != "warnings"]
        if not changes:
            self._spread(b, causes[0] if causes else None)
            return
        self._latest = cause = _Cause(origin, changes)
        if not origin.is_unexplained:
            self._last_explained = place
        self._makers[a.result, b.result] = origin
        for name in a.changed.keys() & b.changed.keys():
            self._makers[a.changed[name][-1], b.changed[name][-1]] = origin
        self._spread(b if causes else replace(b, handles=[]), causes[0] if causes else cause)
        if MODEL in (*b.handles, *b.made):
            self._activations = cause
            if b.backward or variable:
                self._tainted[MODEL] = _Cause(origin, [])

    def _causes(self, place: int, site: Site, a: Operation, b: Operation) -> list[_Cause]:
        causes = [self._tainted[handle] for handle in b.handles if handle in self._tainted]
        if b.backward and (known := causes[0] if causes else self._activations):
            return [known]
        for pair in zip(a.inputs, b.inputs, strict=False):
            if found := self._between(*pair):
                nearest = causes[0] if causes else self._latest
                origin = self._makers.get(pair) or (nearest and nearest.origin)
                if not origin and b.backward and self._unmatched:
                    # The releases take this step apart differently, so only its end is seen.
                    step = self._unmatched
                    origin = self._add(
                        Origin(self._new.sites[step.site], step, self._test, found[0]), a
                    )
                if not origin:
                    origin = self._add(
                        Origin(site, b, self._test, found[0], is_unexplained=True), a
                    )
                    self._unexplained.append((place, origin))
                    self._latest = _Cause(origin, found)
                causes.append(_Cause(origin, found))
        return causes

    def _outcomes(self, a: Operation, b: Operation) -> list[tuple[Gap, str]]:
        """Return what differs, with the variable that it is in, the most telling first."""
        if _type_of(a.raised) != _type_of(b.raised):
            return [(Gap("", "exception", a.raised, b.raised), "")]
        found: list[tuple[Gap, str]] = []
        for name, new in b.changed.items():
            old = a.changed.get(name, [])
            if len(old) == len(new) == 2 and (old[0] != old[1] or new[0] != new[1]):
                already = {(gap.part, gap.aspect) for gap in self._between(old[0], new[0])}
                now = self._between(old[1], new[1])
                found += [(gap, name) for gap in now if (gap.part, gap.aspect) not in already]
        given = self._between(a.result, b.result)
        # Whether a call that is made for its effect also returns something matters to nobody.
        is_dropped = self._new.sites[b.site].is_statement and not b.module
        if not (is_dropped and any("None" in (gap.before, gap.after) for gap in given)):
            found += [(gap, "") for gap in given]
        if set(map(_type_of, a.warned)) != set(map(_type_of, b.warned)):
            found.append((Gap("", "warnings", _own_warning(a, b), _own_warning(b, a)), ""))
        return sorted(found, key=lambda it: _ORDER.index(it[0].aspect))

    def _compare(self, before: str, after: str) -> list[Gap]:
        if before == after or not before or not after:
            return []
        old, new = self._old.value(before), self._new.value(after)
        if old is None or new is None:
            return [Gap("", "values", "", "")]
        return gaps(old, new, self._rtol)

    def _add(self, origin: Origin, old: Operation) -> Origin:
        """Return the first origin of its kind at this place."""
        origin.excuse = self._excuse(origin, old)
        new = origin.operation
        key = new.site, new.module, origin.gap.aspect, origin.excuse, origin.is_unexplained
        if key not in self._distinct:
            self._distinct[key] = origin
            self.found.append(origin)
        return self._distinct[key]

    def _excuse(self, origin: Origin, old: Operation) -> str:
        gap = origin.gap
        if gap.aspect not in ("values", "rounding", "shape"):
            return ""
        if not gap.before:
            return "unread"
        if (old.drew or origin.operation.drew) and gap.error > _OTHER_DRAWS:
            return "draws"
        site = origin.site
        if site.code.startswith("id(") or (gap.index and _UNDEFINED.fullmatch(site.name)):
            return "undefined"
        old_known, new_known = (Known.of(it.run, versions=True) for it in (self._old, self._new))
        if gap.before.startswith("'") and (names := dict(old_known.counterparts(new_known))):
            renamed = re.sub("|".join(map(re.escape, names)), lambda it: names[it[0]], gap.before)
            return "version" if renamed == gap.after else ""
        return ""

    def _adopt(self, origin: Origin, first_inside: int) -> None:
        """What began unseen inside an operation is that operation's doing."""
        while self._unexplained and self._unexplained[-1][0] >= first_inside:
            _, inner = self._unexplained.pop()
            if inner in self.found:
                self.found.remove(inner)
            if inner.operation.module:  # the layer's own gap is larger, since others followed
                origin.gap = inner.gap
            origin.follows |= {inner.line, *inner.follows}

    def _absorb(self, first_inside: int, own_place: int) -> None:
        """A package may call the user's code with other arguments, and to no effect."""
        for place, inner in reversed(self._unexplained):
            if place < first_inside:
                break
            if place < own_place and not inner.follows:
                inner.excuse = "harmless"
                self._latest = (
                    None if self._latest and self._latest.origin is inner else self._latest
                )

    def _spread(self, operation: Operation, cause: _Cause | None) -> None:
        """An object that can't be read may keep whatever difference it has been in touch with."""
        for handle in (*operation.handles, *operation.made) if cause else ():
            known = self._tainted.get(handle)
            if cause and handle not in (OWN, MODEL) and (not known or _is_slight(known)):
                self._tainted[handle] = cause


def _own_warning(one: Operation, other: Operation) -> str:
    shared = set(map(_type_of, other.warned))
    return next((text for text in one.warned if _type_of(text) not in shared), "")


def _is_slight(cause: _Cause) -> bool:
    """Tell whether the input differs only by rounding, or in the dtype of some of its columns."""
    return bool(cause.gaps) and all(
        gap.aspect == "rounding" or (gap.aspect == "dtype" and gap.part) for gap in cause.gaps
    )


def _is_sudden(gap: Gap, causes: list[_Cause]) -> bool:
    """Tell whether the inputs as good as agree, given how far the outcome differs."""
    if not all(map(_is_slight, causes)) or gap.aspect == "rounding":
        return False
    if "AssertionError" in (_type_of(gap.before), _type_of(gap.after)):
        return False  # a check notices a difference, and does not make it
    given = [one for cause in causes for one in cause.gaps]
    if any(
        one.aspect == "dtype" and (gap.aspect == "dtype" or one.part == gap.part) for one in given
    ):
        return False
    rounded = [one for one in given if one.aspect == "rounding"]
    if rounded and gap.aspect in ("values", "exception") and "float" not in gap.dtype:
        return False  # the last digit is enough to change a text, a count or a check
    return all(gap.move > _SUDDEN * one.move and gap.error > _SUDDEN * one.error for one in rounded)


def _note_effect(origin: Origin, site: Site, gap: Gap) -> None:
    if origin.effect or gap.aspect not in ("exception", "shape", "values"):
        return
    # What is left when terms cancel has a large error for its size, and yet has not grown.
    size = origin.gap.size
    has_grown = not tolerance.close(size, size + gap.move, origin.gap.dtype)
    has_grown &= gap.dtype != "str"  # nor has a number that is spelled out in full
    if origin.gap.aspect == "dtype" or (origin.gap.aspect == "rounding" and has_grown):
        origin.effect = site, gap
