"""Starting the agent in an environment, with folders of its own."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from torchbisect.envs.environment import Environment
from torchbisect.model import blobs
from torchbisect.model.errors import MachineError
from torchbisect.model.messages import Folders, Orders, Record, encode
from torchbisect.model.output import Capture
from torchbisect.model.records import Output, Overlay
from torchbisect.run import project_path, sandbox, workspace
from torchbisect.run.merging import merged
from torchbisect.run.request import RunRequest
from torchbisect.run.results import Results
from torchbisect.system import logs, processes
from torchbisect.workload import siblings
from torchbisect.workload.text import declare_utf8

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_TOOL = Path(__file__).resolve().parent.parent
_BOOT = _TOOL / "agent" / "boot.py"
_IMPORT_TIMEOUT = 600
_LONGEST_TMPDIR = 60  # on macOS the whole path of a Unix socket has 104 bytes
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "Python")
_LARGEST_RECORD = 30_000_000
_DROPPED = re.compile(
    r"PYTHON(?!WARNINGS).*|CONDA_PREFIX|__PYVENV_LAUNCHER__|TORCHBISECT_.*|G(H|ITHUB)_TOKEN"
)
TEMPORARY = ("TMPDIR", "TEMP", "TMP")
_CACHES = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCH_COMPILE_DEBUG_DIR",
)


@dataclass(frozen=True)
class RawRun:
    """What the process left behind. `reading.read` makes a `Run` of it."""

    env: Environment
    started: float
    process: processes.Finished
    record: Record | None
    """None if the agent did not start."""
    stack: str
    variables: dict[str, str]
    output: Output
    results: Results
    escaped: list[str]

    def shorten(self, text: str) -> str:
        text = text.encode("utf-8", "replace").decode()
        for path, name in self.results.paths.items():
            text = text.replace(path, name)
        return text


def launch(
    env: Environment,
    request: RunRequest,
    stop: threading.Event,
    *,
    checkup: bool = False,
    grace: float = 0,
    since: float | None = None,
    starter: processes.Starter | None = None,
) -> RawRun:
    """`grace` is added to the timeout. A `checkup` imports the package and runs no script.

    `since` is the time at which the first of the command's runs began.
    """
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="tb-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch)).resolve()
        # Opened now: the script could swap the names for links to files outside its sandbox.
        record, stacks = (
            stack.enter_context((folder / n).open("w+b")) for n in ("record", "stack")
        )
        work = folder / "work"
        for name in ("work", "tmp", "home", "results"):
            (folder / name).mkdir()
        script = None if checkup else _place(request, work)
        place = workspace.Workspace(work) if checkup else _workspace(env, request, folder, since)
        if script and script.parent != work:
            script = place.inside(script)
        temporary = _temporary_folder(folder / "tmp", stack)
        variables = _variables(env, request, folder, temporary)
        if request.overlay and not checkup:
            _place_overlay(request.overlay, folder / "overlay", variables)
        orders = _orders(env, request, folder, place, script, None if checkup else grace)
        if not checkup and (project := request.workload.project):
            root = work / siblings.project_place(request.workload)
            root = root if request.sandbox else place.inside(project.folder)
            variables = project_path.exposed(project, root, folder / "project", env, variables)
            orders.path_after += map(str, project.roots(root))
        (folder / "orders").write_text(encode(orders), encoding="ascii")
        short_forms = _short_forms(env, request, folder, place, script)
        results = Results({str(temporary): str(Path("<run>", "tmp"))} | short_forms)
        out, err = Capture(results.paths), Capture(results.paths)
        started = time.time()
        try:
            done = processes.run(
                _command(env, request, folder, temporary),
                env=variables,
                cwd=place.inside(place.start),
                stop=stop,
                timeout=orders.timeout,
                on_timeout=_ask_for_stacks,
                starter=starter,
                filters=(out, err),
            )
        finally:
            (stdout, _), (stderr, chatter) = out.close(), err.close()
        if shutil.disk_usage(folder).free < 65536:
            raise MachineError(
                f"The disk that holds {folder.parent} is full.", "Free some space, or set TMPDIR."
            )
        written = _validated(record.read(min(os.fstat(record.fileno()).st_size, _LARGEST_RECORD)))
        results.cut += [name for name, stream in (("stdout", out), ("stderr", err)) if stream.cut]
        results.take_from_agent(folder / "results")
        results.take_from_workspace(place)
        if written and not request.sandbox:
            for name in filter(os.path.isfile, written.written_outside):
                results.take_file(name, Path(name))
        return RawRun(
            env=env,
            started=started,
            process=done,
            record=written,
            stack=stacks.read(20_000).decode("utf-8", "replace"),
            variables=variables,
            output=Output(stdout, stderr, chatter, results.values.get("value") or blobs.put([])),
            results=results,
            escaped=[*(written.escaped if written else []), *map(str, place.escaped())],
        )


def _workspace(
    env: Environment, request: RunRequest, folder: Path, since: float | None
) -> workspace.Workspace:
    if request.sandbox:
        return workspace.Private(folder / "work", None)
    start = Path.cwd() if request.workload.folder else folder / "work"
    if request.workload.command:
        start = request.workload.folder or start
    if request.in_place:
        return workspace.Workspace(start)
    folders = Folders(str(folder), first_run=since or time.time(), this_run=time.time())
    project = request.workload.project
    own = [path for path in (request.workload.folder, project and project.folder) if path]
    if not own:
        return workspace.Private(start, folders)
    return workspace.apart(env, folders, [start, *(path.resolve() for path in own)])


def _command(env: Environment, request: RunRequest, folder: Path, temporary: Path) -> list[str]:
    command = [str(env.interpreter), str(_BOOT), str(folder / "orders")]
    if not request.sandbox:
        return command
    # uv links to its own Pythons through a second name.
    homes = dict.fromkeys((Path(env.home), env.interpreter.readlink().parent.parent))
    readable = [home / part for home in homes for part in _PYTHON_PARTS]
    readable += [Path(env.venv), _TOOL]
    if temporary.is_symlink():
        readable.append(temporary.parent)
    return [*sandbox.prefix(readable, folder, folder / "work", request.device), *command]


def _short_forms(
    env: Environment,
    request: RunRequest,
    folder: Path,
    place: workspace.Workspace,
    script: Path | None,
) -> dict[str, str]:
    """Paths of this run, each with a form that is the same in every run."""
    return {
        **({str(script): request.workload.name} if script else {}),
        **place.paths,
        str(folder): "<run>",
        str(env.site): "site-packages",
        env.venv: "<venv>",
        str(Path(env.home, "lib", "python" + env.python.rpartition(".")[0])): "<stdlib>",
    }


def _orders(
    env: Environment,
    request: RunRequest,
    folder: Path,
    place: workspace.Workspace,
    script: Path | None,
    grace: float | None,
) -> Orders:
    """`grace` is None for a checkup."""
    beside = folder / "work"
    if script and request.workload.folder and not request.sandbox:
        beside = place.inside(request.workload.folder)
    before, after = _search_path(env, request, beside)
    return Orders(
        script=str(script) if script else None,
        command=[] if grace is None else list(request.workload.command),
        only_tests=list(request.workload.only_tests),
        arguments=list(request.arguments),
        path_before=before,
        path_after=after,
        module=env.module,
        isolated=env.isolated,
        has_torch="torch" in (env.module, *env.packages),
        device=request.device,
        default_device=request.default_device,
        timeout=_IMPORT_TIMEOUT if grace is None else request.timeout + grace,
        watch=request.watch,
        expect=request.expect,
        metric=request.metric,
        seed=0 if request.seeding == "fixed" else request.seed,
        seeding=request.seeding,
        study=request.study,
        record=str(folder / "record"),
        stack=str(folder / "stack"),
        results=str(folder / "results"),
        folders=place.folders,
    )


def _validated(written: bytes) -> Record | None:
    """The record comes from the script's own process, so it may be anything."""
    with logs.suppressed(ValueError, RecursionError):
        lines = written.splitlines()
        return merged([_record_type().validate_python(json.loads(line)) for line in lines])
    return Record() if written else None


@functools.cache
def _record_type() -> TypeAdapter[Record]:
    from pydantic import TypeAdapter

    return TypeAdapter(Record)


def activated(env: Environment, variables: dict[str, str]) -> dict[str, str]:
    """`variables`, with the environment first and nothing that could put another before it."""
    kept = {name: value for name, value in variables.items() if not _DROPPED.fullmatch(name)}
    path = os.pathsep.join([str(env.interpreter.parent), kept.get("PATH", os.defpath)])
    kept |= {"PATH": path, "VIRTUAL_ENV": env.venv, "PYTHONNOUSERSITE": "1"}
    if sys.platform == "linux" and _glibc() >= (2, 41):
        # Old wheels ask for an executable stack, which glibc now refuses by default.
        kept.setdefault("GLIBC_TUNABLES", "glibc.rtld.execstack=2")
    if "LD_LIBRARY_PATH" in kept:
        # An older system CUDA would shadow this library, and the import would fail.
        own = map(str, env.site.glob("nvidia/nvjitlink/lib"))
        kept["LD_LIBRARY_PATH"] = os.pathsep.join([*own, kept["LD_LIBRARY_PATH"]])
    return kept


def _glibc() -> tuple[int, ...]:
    with logs.suppressed(ValueError, OSError, AttributeError):
        return tuple(map(int, re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")))
    return ()


def _temporary_folder(real: Path, stack: contextlib.ExitStack) -> Path:
    """By a name that leaves room for the sockets that multiprocessing makes in it."""
    if os.name == "posix" and len(os.fsencode(real)) > _LONGEST_TMPDIR:
        with logs.suppressed(OSError):
            short = tempfile.TemporaryDirectory(prefix="tb-", dir="/tmp")
            link = Path(stack.enter_context(short), "tmp")
            link.symlink_to(real)
            return link
    return real


def _variables(
    env: Environment, request: RunRequest, folder: Path, temporary: Path
) -> dict[str, str]:
    inherited = dict(os.environ) if request.inherited is None else request.inherited
    if request.sandbox:
        inherited = sandbox.allowed(inherited, folder / "home")
    variables = activated(env, inherited)
    variables |= dict.fromkeys(TEMPORARY, str(temporary))
    variables |= {name: str(folder / name.lower()) for name in _CACHES}
    variables |= {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONHASHSEED": str(request.seed)}
    variables |= {"MPLBACKEND": "agg", "PYTHONBREAKPOINT": "0"}
    if not request.metric:
        # Or numpy's idle threads each spin for a tenth of a second, at every import.
        variables.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    if request.device == "cpu":
        # Or a script that asks is_available() would leave the CPU. Windows drops empty variables.
        variables["CUDA_VISIBLE_DEVICES"] = "-1" if sys.platform == "win32" else ""
    return variables | {name: value for name, value in request.variables if name != "PYTHONPATH"}


def _place(request: RunRequest, work: Path) -> Path | None:
    """Put into `work` what the run can't reach where it is. Returns the script, if there is one."""
    script = request.workload
    if request.sandbox:
        siblings.place(siblings.siblings(script), work)
    if script.command:
        return None
    if script.path and not request.sandbox:
        return script.path
    # Under the package's own name it would be imported in the package's place.
    name = f"_{script.name}" if script.name == f"{request.candidate.package}.py" else script.name
    (work / name).write_bytes(declare_utf8(script.source).encode())
    return work / name


def _place_overlay(overlay: Overlay, folder: Path, variables: dict[str, str]) -> None:
    folder.mkdir()
    shutil.copyfile(_BOOT.with_name("overlay.py"), folder / "sitecustomize.py")
    with (folder / "files.jsonl").open("w", encoding="ascii") as file:
        file.writelines(f"{json.dumps(entry)}\n" for entry in overlay.items())
    path = filter(None, (str(folder), variables.get("PYTHONPATH")))
    variables["PYTHONPATH"] = os.pathsep.join(path)


def _search_path(
    env: Environment, request: RunRequest, folder: Path
) -> tuple[list[str], list[str]]:
    """Whatever could hide the environment's packages comes after them."""
    inherited = "" if request.sandbox else os.environ.get("PYTHONPATH", "")
    extra = dict(request.variables).get("PYTHONPATH", inherited).split(os.pathsep)
    after = [str(Path(entry).absolute()) for entry in extra if entry]
    if request.workload.command:  # the agent adds the folder that Python would
        return ([], after) if env.isolated else (after, [])
    if not env.isolated:
        return [str(folder), *after], []
    if _hides_modules(env, request, folder):
        return [], [str(folder), *after]
    return [str(folder)], after


def _hides_modules(env: Environment, request: RunRequest, folder: Path) -> bool:
    """Whether `folder` has a namesake of the package, or by accident one of another module."""
    installed = (name.partition(".")[0] for name in os.listdir(env.site))  # noqa: PTH208
    hidden = {
        name
        for name in {*sys.stdlib_module_names, *installed, env.module} - {""}
        if any(os.path.isfile(f"{folder}/{name}{end}") for end in (".py", "/__init__.py"))  # noqa: PTH113
    }
    if not hidden or env.module in hidden:
        return bool(hidden)
    meant = {re.split(r"[./]", file)[0] for file in siblings.siblings(request.workload)}
    return not hidden & meant


def _ask_for_stacks(family: list[psutil.Process]) -> None:
    if sys.platform != "win32":
        for process in family:
            with logs.suppressed(psutil.Error):
                if process.cmdline()[1:2] == [str(_BOOT)]:
                    process.send_signal(signal.SIGUSR2)
                    time.sleep(0.3)
                    return
