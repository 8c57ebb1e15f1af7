"""An installed side, over which the code of releases that are not installed is laid."""

from __future__ import annotations

import ast
import logging
from collections.abc import Iterator, Sequence
from importlib.util import resolve_name

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause import selection
from torchbisect.diagnose.cause.direction import StudiedSide
from torchbisect.diagnose.cause.experiments import Budget, Experiments, error_text
from torchbisect.diagnose.cause.sources import Sources, Texts
from torchbisect.diagnose.cause.transplant import Attempt, Transplant

_log = logging.getLogger(__name__)


class Host:
    def __init__(self, studied: StudiedSide, sources: Sources, budget: Budget) -> None:
        self.side, self.sources = studied.side, sources
        self.opposite = sources.versions[-1 if self.side.likeness is Likeness.OLD else 0]
        self._studied = studied
        self._experiments = Experiments(self.side, budget)

    def flips(self, version: str, paths: Sequence[str]) -> bool | None:
        """Whether it behaves like the other side with that release's code. None if like neither."""
        texts = self.sources.read(version, paths)
        transplant, attempt = self._attempt(texts, paths)
        if attempt.flips is None and (more := sorted(set(_imported(transplant, attempt)))):
            attempt = self._attempt({**texts, **self.sources.read(version, more)}, paths)[1]
        _log.debug("%s with %s of %s flips: %s", self.side.version, paths, version, attempt.flips)
        return attempt.flips

    def ignores(self, paths: Sequence[str]) -> bool:
        """Whether even the other side's code leaves it as it is."""
        return self.flips(self.opposite, paths) is False

    def suspect_code(self, texts: Texts) -> object:
        """Equal for two releases in which the functions nearest to the change are equal."""
        return [
            (edit.name, edit.new.meaning if edit.new else None)
            for file in self._transplant(texts).files
            for edit in file.definitions
            if any(
                path == file.host_path and line - 1 in edit.gone
                for path, line in self._studied.leads
            )
        ]

    def _attempt(self, texts: Texts, paths: Sequence[str]) -> tuple[Transplant, Attempt]:
        """What ran in `paths` is swapped. The other `texts` only supply what that needs."""
        transplant, survey = self._transplant(texts), self._studied.survey
        files = [file for file in transplant.files if file.host_path in paths]
        ran = selection.ranks([*self._studied.leads, *survey.functions])
        edits = selection.in_use(files, ran, {}, survey.names)
        spare = [edit for file in files for edit in file.definitions]
        return transplant, transplant.attempt(edits, spare)

    def _transplant(self, texts: Texts) -> Transplant:
        own = self.sources.read(self.side.version, list(texts))
        return Transplant(self._experiments, dict(own), dict(texts))


def _imported(transplant: Transplant, attempt: Attempt) -> Iterator[str]:
    """The files from which the laid code imports a name that its error complains of."""
    error = error_text(attempt.answer.run) if attempt.answer else ""
    for edit in transplant.with_needs(attempt.edits):
        node = edit.new.node if edit.new else None
        if isinstance(node, ast.ImportFrom) and f"'{edit.name}'" in error:
            package = edit.file.donor_path.rpartition("/")[0].replace("/", ".")
            module = resolve_name("." * node.level + (node.module or ""), package)
            for stem in (module.replace(".", "/"), f"{module}.{edit.name}".replace(".", "/")):
                yield from (f"{stem}.py", f"{stem}/__init__.py")
