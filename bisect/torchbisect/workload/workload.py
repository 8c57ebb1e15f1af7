"""A workload is the script or command that runs on each release, with what it needs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from torchbisect.workload.clues import Clues
from torchbisect.workload.project.project import Project
from torchbisect.workload.prose import Invocation
from torchbisect.workload.repairs import Repair


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    """A plain file name, which for a script ends in ``.py``. Its stem names the report."""
    source: str
    """The script. For a command, what a shell would be given."""
    command: tuple[str, ...] = ()
    """The words of the command. Empty for a script."""
    named_code: str = ""
    """The Python in the files that the command names."""
    only_tests: tuple[str, ...] = ()
    """If there are any, pytest and unittest run no others."""
    path: Path | None = None
    """A file that Python reads as exactly `source`. None if the repro had to be converted."""
    folder: Path | None = None
    """Where sibling imports come from, and where a command runs."""
    repairs: tuple[Repair, ...] = ()
    requirements: tuple[str, ...] = ()
    """From inline metadata and known imports: names and versions only, never a URL or a path."""
    unknown_imports: tuple[str, ...] = ()
    """Unguarded imports that are not standard, declared, known or beside the script."""
    device: str = "cpu"
    """The device that it runs on without --device."""
    insists_on_device: bool = False
    """It looks for that device, and ends without its work if there is none."""
    names_device: bool = False
    """Whether it places anything on a device itself. If not, the default device decides."""
    min_python: tuple[int, int] = (3, 7)
    other_invocations: tuple[Invocation, ...] = ()
    """Ways in which the text runs the script, if it has several."""
    never_called: str = ""
    """A function or a class that nothing uses, in a script that only defines things."""
    link: str = ""
    """The address that it was fetched from."""
    uses: tuple[str, ...] = ()
    """The packages that it imports, the bisected one among them."""
    clues: Clues = field(default_factory=Clues)
    project: Project | None = None
    judges_imports: bool = False
    """A package that is missing or fails to import is a behaviour, and no reason for a skip."""
    has_own_dependencies: bool = False
    """The user chose them, so a release with which one fails to import has broken the workload."""

    @property
    def runs_tests(self) -> bool:
        """Whether the command is a test runner, whose output is only about its tests."""
        return bool({"pytest", "py.test", "unittest"} & {Path(word).name for word in self.command})

    @property
    def compiles(self) -> bool:
        """Whether it may use torch.compile or build an extension."""
        code = self.source + self.named_code
        return bool(re.search(r"(?<!\bre\.)\bcompile|cpp_extension|_inductor|_dynamo", code))
