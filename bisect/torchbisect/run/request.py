"""What is asked of one run."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchbisect.envs.candidate import Candidate
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Control, Metric, Overlay, Seeding
from torchbisect.model.study_messages import StudyOrders
from torchbisect.workload.workload import Workload


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    candidate: Candidate
    workload: Workload
    arguments: tuple[str, ...] = ()
    device: str = "cpu"
    default_device: bool = False
    """The script names no device, so torch's default is set to `device`."""
    timeout: float = 300
    sandbox: bool = False
    in_place: bool = False
    """The run reads and writes the user's real folders."""
    variables: tuple[tuple[str, str], ...] = ()
    inherited: dict[str, str] | None = None
    """What takes the place of this process's variables, on a cluster."""
    watch: str | None = None
    expect: str | None = None
    metric: Metric | None = None
    seed: int = 0
    """For hashing and, unless `seeding` is ``fixed``, for the generators."""
    seeding: Seeding = "varied"
    control: Control | None = None
    study: StudyOrders | None = None
    """For a run that serves the explanation."""
    draws: Blob | None = None
    """The random tensors of an earlier run under `diff`, which this one takes over."""
    overlay: Overlay = field(default_factory=dict)
    host: str = ""
    """On a cluster, the worker that has to run it."""
