"""How one version of a file, the donor's, differs from the host's, in pieces of three sizes.

An edit replaces some of the host's lines. It is a whole file, a definition, or a hunk.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from torchbisect.diagnose.cause.definitions import Definition, Scope, outline
from torchbisect.workload.syntax import LITERALS

Texts = Mapping[str, str]
"""The key is a path in site-packages."""
_RENAMED = 0.6
"""How alike two methods have to be, word by word, to be taken for one that was renamed."""
_FUTURE = "from __future__ import annotations"


@dataclass(frozen=True, eq=False)
class Edit:
    file: FilePair = field(repr=False)
    name: str
    """The name is qualified, as in ``Conv2d.forward``. A whole file and its hunks have none."""
    gone: range
    """These lines of the host are replaced. They are counted from 0."""
    come: range
    """These lines of the donor take their place."""
    old: Definition | None = None
    new: Definition | None = None
    is_addition: bool = False
    """It brings a name that the host lacks, so it goes along with any edit that uses that name."""
    is_hunk: bool = False

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_import(self) -> bool:
        return bool(self.new and self.new.is_import)

    @property
    def is_function(self) -> bool:
        definition = self.new or self.old
        return bool(definition and definition.is_function)

    @property
    def lines(self) -> list[str]:
        if not self.new or not self.is_import:
            return self.file.donor[self.come.start : self.come.stop]
        # The host may lack the name, which matters only if the code that uses it is reached.
        node = self.new.node
        indent = " " * node.col_offset
        return [f"{indent}try: {ast.unparse(node)}", f"{indent}except ImportError: pass"]

    @cached_property
    def binds(self) -> frozenset[str]:
        if self.name:
            definition = self.new or self.old
            return definition.binds if definition else frozenset()
        path = PurePosixPath(self.file.host_path)
        return frozenset({path.parent.name if path.stem == "__init__" else path.stem})

    @property
    def provides(self) -> frozenset[str]:
        """A function provides only its name, since the attributes that it sets are common."""
        if self.new and (self.new.is_function or self.new.body):
            return frozenset({self.new.name})
        return self.binds

    @property
    def uses(self) -> frozenset[str]:
        text = "\n".join(self.lines)
        if self.new:
            return self.new.uses.intersection(re.findall(r"\w+", text))
        # Hundreds of whole files may be laid at once, and parsing them would take many seconds.
        code = re.sub(LITERALS, lambda m: "" if m[0].startswith(("#", '"""')) else m[0], text)
        return frozenset(re.findall(r"\w+", code))

    def hunks(self) -> list[Edit]:
        """Split it into hunks. The first line comes last, since a new name is seldom a cause."""
        if not self.gone or not self.come or self.is_import:
            return [self]
        host = self.file.host[self.gone.start : self.gone.stop]
        blocks = SequenceMatcher(None, host[1:], self.lines[1:], autojunk=False).get_opcodes()
        spans = [(a + 1, b + 1, c + 1, d + 1) for tag, a, b, c, d in blocks if tag != "equal"]
        if host[0] != self.lines[0]:
            spans.append((0, 1, 0, 1))
        hunks = (
            replace(self, gone=self.gone[a:b], come=self.come[c:d], is_addition=False, is_hunk=True)
            for a, b, c, d in spans
        )
        return [hunk for hunk in hunks if hunk.has_code]

    @property
    def has_code(self) -> bool:
        """Tell whether it changes anything other than comments and the docstring."""
        sides = (self.file.host, self.gone, self.old), (self.file.donor, self.come, self.new)
        return any(
            text[line].partition("#")[0].strip() and not (inside and line in inside.docstring)
            for text, lines, inside in sides
            for line in lines
        )

    def overlaps(self, other: Edit) -> bool:
        if self.file is not other.file:
            return False
        whole = self.file.whole
        return whole in (self, other) or (self.name, self.new) == (other.name, other.new)


@dataclass(frozen=True, eq=False)
class FilePair:
    host_path: str
    donor_path: str
    host_text: str | None
    """This is None if the host lacks the file."""
    donor_text: str

    @property
    def is_new(self) -> bool:
        return self.host_text is None

    @property
    def host(self) -> list[str]:
        return [] if self.host_text is None else _lines(self.host_text)

    @property
    def donor(self) -> list[str]:
        return _lines(self.donor_text)

    @property
    def scopes(self) -> tuple[Scope | None, Scope | None]:
        host = None if self.host_text is None else outline(self.host_text)
        return host, outline(self.donor_text)

    @cached_property
    def whole(self) -> Edit:
        lines = range(len(self.host)), range(len(self.donor))
        return Edit(self, "", *lines, is_addition=self.is_new)

    @cached_property
    def definitions(self) -> list[Edit]:
        if self.is_new:
            return [self.whole]
        host, donor = self.scopes
        return list(self._compare(host, donor, "")) if host and donor else [self.whole]

    @property
    def lost(self) -> set[str]:
        """Return the top-level names that only the host defines. No edit removes those."""
        host, donor = (scope.members.values() if scope else () for scope in self.scopes)
        kept = {one.name for one in donor if not one.is_import}
        return {one.name for one in host if not one.is_import} - kept

    def spliced(self, edits: Iterable[Edit], *, guarded: bool = False) -> list[str]:
        """Return the host's lines after the edits. With `guarded`, an import may fail."""
        lines = list(self.host)
        edits = sorted(edits, key=lambda edit: (edit.gone.start, edit.gone.stop, edit.come.start))
        for edit in reversed(edits):
            come = edit.lines if guarded else self.donor[edit.come.start : edit.come.stop]
            lines[edit.gone.start : edit.gone.stop] = come
        return lines

    def edited(self, edits: list[Edit]) -> str:
        if edits == [self.whole]:
            return self.donor_text
        lines = self.spliced(edits, guarded=True)
        needs_future = _FUTURE in self.donor and _FUTURE not in self.host
        if needs_future and all(edit.name for edit in edits) and (scope := self.scopes[0]):
            lines.insert(scope.preamble, _FUTURE)
        return "\n".join(lines)

    def _compare(self, host: Scope, donor: Scope, prefix: str) -> Iterator[Edit]:
        olds, news = host.members, donor.members
        # Other modules may import a name that is gone, so only those of a class are removed.
        removed = [old for key, old in olds.items() if prefix and key not in news]
        at = host.preamble
        for key, new in news.items():
            name, old = prefix + new.name, olds.get(key)
            if not old and (old := self._renamed(new, removed)):
                removed.remove(old)
                yield Edit(self, name, old.lines, new.lines, old, new, is_addition=True)
            elif not old:
                yield Edit(self, name, range(at, at), new.lines, None, new, is_addition=True)
            elif operator.eq(*self._texts(old, new)):
                pass
            elif old.body and new.body:
                if old.meaning != new.meaning:
                    yield Edit(self, name, _heading(old), _heading(new), old, new)
                yield from self._compare(old.body, new.body, f"{name}.")
            elif old.meaning != new.meaning:
                # One statement may import many names, so it stays, and the new one follows it.
                after = max(at, old.lines.stop)
                gone = range(after, after) if old.is_import else old.lines
                yield Edit(self, name, gone, new.lines, old, new)
            at = old.lines.stop if old else at
        end = donor.lines.stop
        for old in removed:
            yield Edit(self, prefix + old.name, old.lines, range(end, end), old, None)

    def _renamed(self, new: Definition, removed: list[Definition]) -> Definition | None:
        for old in removed:
            if old.is_function and new.is_function:
                host, donor = (re.findall(r"\w+", text) for text in self._texts(old, new))
                if SequenceMatcher(None, host, donor).ratio() > _RENAMED:
                    return old
        return None

    def _texts(self, old: Definition, new: Definition) -> tuple[str, str]:
        return (
            "\n".join(self.host[old.lines.start : old.lines.stop]),
            "\n".join(self.donor[new.lines.start : new.lines.stop]),
        )


def changed_files(host: Texts, donor: Texts, moved: Mapping[str, str] = {}) -> list[FilePair]:
    """Pair the files that differ. `moved` gives the host's path for a donor's."""
    places = {path: path for path in donor if path not in moved.values()} | dict(moved)
    return [
        FilePair(places[path], path, host.get(places[path]), text)
        for path, text in donor.items()
        if path in places and host.get(places[path]) != text
    ]


@lru_cache(maxsize=8)
def _lines(text: str) -> list[str]:
    return text.split("\n")


def _heading(definition: Definition) -> range:
    """Return the lines of a class that come before its body."""
    assert definition.body
    return range(definition.lines.start, max(definition.body.lines.start, definition.node.lineno))
