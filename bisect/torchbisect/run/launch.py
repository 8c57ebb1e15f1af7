"""Running a workload once: its folders are made, the agent is started, and a `Run` comes back."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import sys
import threading
import time
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import psutil

from torchbisect.envs import torch
from torchbisect.envs.environment import Environment
from torchbisect.model import blobs, scratch
from torchbisect.model.errors import MachineError
from torchbisect.model.messages import Omission, Orders, Record, encode
from torchbisect.model.output import Capture
from torchbisect.model.records import Output, Overlay, Run, Setting
from torchbisect.model.skips import Reason, Skip
from torchbisect.model.study_messages import EVERY_REPEAT, WATCHED_LINE, StudyOrders
from torchbisect.run import compiled, outcome, project_path, sandbox, siblings, workspace
from torchbisect.run.artifacts import Artifacts, Results
from torchbisect.run.isolation import Isolation, standard_library
from torchbisect.run.request import RunRequest
from torchbisect.system import logs, processes
from torchbisect.workload.text import declare_utf8

TOOL = Path(__file__).resolve().parent.parent
_BOOT = TOOL / "agent" / "boot.py"
_LONGEST_TMPDIR = 60  # on macOS the whole path of a Unix socket has 104 bytes
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "Python")
_LARGEST_RECORD = 30_000_000
_DROPPED = re.compile(
    r"PYTHON(?!WARNINGS).*|CONDA_PREFIX|__PYVENV_LAUNCHER__|TORCHBISECT_.*|G(H|ITHUB)_TOKEN"
)


def launch(
    env: Environment,
    request: RunRequest,
    stop: threading.Event,
    isolation: Isolation,
    *,
    extra_seconds: float = 0,
    import_only: bool = False,
) -> tuple[Run, Record]:
    """Run the workload in a fresh process, and return the run with the agent's own record.

    `extra_seconds` are added to the timeout. With `import_only`, the agent imports the package
    and leaves the workload alone.
    """
    with contextlib.ExitStack() as cleanup:
        prepared = _Launch(env, request, isolation, cleanup)
        return prepared.run(stop, request.timeout + extra_seconds, import_only)


def setting(env: Environment) -> Setting:
    return Setting(
        python=env.python,
        module=env.module,
        packages=env.packages,
        pinned=env.pinned,
        wheel=env.wheel,
        flavour=env.flavour,
        source=env.source,
    )


def activated(env: Environment, variables: dict[str, str]) -> dict[str, str]:
    """Return `variables` with the environment first and nothing that could hide it."""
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


class _Launch:
    """Holds the folders and variables of one run, which last until `cleanup` is closed."""

    def __init__(
        self,
        env: Environment,
        request: RunRequest,
        isolation: Isolation,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._env, self._request, self._site = env, request, env.site
        self._isolation = isolation
        self._folder = cleanup.enter_context(scratch.temporary_folder())
        # Opened now: the script could swap the names for links to files outside its sandbox.
        self._record_file = cleanup.enter_context((self._folder / "record").open("w+b"))
        self._stack_file = cleanup.enter_context((self._folder / "stack").open("w+b"))
        self._input = cleanup.enter_context((self._folder / "input").open("w+b"))
        os.utime(self._folder / "input", (0, 0))  # reading it, though it is empty, moves this time
        for name in ("work", "tmp", "home", "results"):
            (self._folder / name).mkdir()
        if request.draws:  # a copy, since the workload could write to it
            shutil.copyfile(request.draws.path, self._folder / "draws")
        self._work = self._folder / "work"
        self._script = _place_workload(request, self._work)
        self._compiled = isolation.compiled.take(self._compiled_key())
        self._cut_short = True
        cleanup.callback(self._give_back_compiled)
        self._workspace = isolation.workspace(env, request, self._folder, self._compiled)
        cleanup.callback(self._workspace.close)
        self._temporary = _short_name(self._workspace.temporary, cleanup)
        self._placed = isolation.downloads(request).place(self._workspace)
        if self._script and self._script.parent != self._work:
            self._script = self._workspace.inside(self._script)
        self._variables = self._make_variables()
        if (self._site / "torch" / "_inductor").is_dir():
            compiled.link_headers(self._compiled, self._workspace.new_temporary, self._variables)

    def run(self, stop: threading.Event, timeout: float, import_only: bool) -> tuple[Run, Record]:
        orders = encode(self._orders(timeout, import_only))
        (self._folder / "orders").write_text(orders, encoding="ascii")
        paths = self._short_forms()
        out, err = Capture(paths), Capture(paths)
        try:
            process = processes.run(
                self._command(),
                env=self._variables,
                cwd=self._workspace.inside(self._workspace.start),
                stop=stop,
                timeout=timeout,
                on_timeout=_ask_for_stacks,
                filters=(out, err),
                confine=self._workspace.confine,
                stdin=self._input,
            )
        finally:
            (stdout, _), (stderr, chatter) = out.close(), err.close()
        self._cut_short = process.timed_out or process.code < 0
        if shutil.disk_usage(self._folder).free < 65536:
            raise MachineError(
                f"The disk that holds {self._folder.parent} is full.",
                "Free some space, or set TMPDIR.",
            )
        size = os.fstat(self._record_file.fileno()).st_size
        record = outcome.parse_record(self._record_file.read(min(size, _LARGEST_RECORD)))
        stack = self._stack_file.read(20_000).decode("utf-8", "replace")
        run = outcome.observe(self._request, process, record, stack, paths)
        if not size and run.status == "raised" and not run.stdout:
            skip = Skip(Reason.PYTHON_DID_NOT_START, detail=run.stderr.strip()[-300:])
            run = replace(run, skip=skip)
        # Programs that a script starts may look at their input without needing any.
        if os.fstat(self._input.fileno()).st_atime and not (
            record.has_children or self._request.workload.command
        ):
            run = replace(run, omission=run.omission or Omission("input", "", None))

        kept = self._artifacts(record, paths)
        value = kept.values.get("value") or blobs.put([])
        with value.path.open(encoding="utf-8", errors="replace") as file:
            value_excerpt = outcome.cut(file.read(5000), 4000)
        cut = [name for name, stream in (("stdout", out), ("stderr", err)) if stream.cut]
        refused = self._workspace.escaped(run.stdout + run.stderr)
        self._isolation.refused.update(() if self._workspace.lets_writes_through else refused)
        run = replace(
            run,
            setting=replace(setting(self._env), variables=self._recorded_variables()),
            output=Output(stdout, stderr, chatter, value),
            value=value_excerpt,
            array=kept.values.get("array"),
            container=kept.values.get("container"),
            variables=kept.variables,
            printed_floats=kept.values.get("floats"),
            source=blobs.put([self._request.workload.source.encode("utf-8", "replace")]),
            files=kept.files,
            traces=kept.values if self._request.study and self._request.study.effort else {},
            cut=[*cut, *kept.cut],
            escaped=sorted({outcome.shorten(str(path), paths) for path in refused[:100]}),
            elsewhere=self._ran_elsewhere(run, record),
        )
        if not self._request.watch:
            run = outcome.with_printed_shape(run)
        return outcome.with_skip(run, self._env, self._request), record

    def _compiled_key(self) -> Hashable | None:
        """A measurement includes compiling, and a sandboxed script's code goes to no other."""
        workload = self._request.workload
        stranger = self._request.sandbox and (workload.name, workload.link)
        return None if self._request.metric else (self._env.venv, stranger)

    def _give_back_compiled(self) -> None:
        key = None if self._cut_short else self._compiled_key()  # a file may be half written
        self._isolation.compiled.give_back(key, self._compiled)

    def _make_variables(self) -> dict[str, str]:
        request, folder = self._request, self._folder
        inherited = dict(os.environ) if request.inherited is None else request.inherited
        if request.sandbox:
            inherited = sandbox.allowed(inherited, folder / "home")
        variables = activated(self._env, inherited)
        variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._temporary))
        variables |= compiled.variables(self._compiled, folder)
        variables |= {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONBREAKPOINT": "0"}
        variables |= {"PYTHONHASHSEED": str(request.seed), "MPLBACKEND": "agg"}
        if not request.metric:
            # Or numpy's idle threads each spin for a tenth of a second, at every import.
            variables.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        if request.control == "disturbed":  # fresh memory gets other bytes, on Linux and macOS
            tunables = [variables.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
            variables["GLIBC_TUNABLES"] = ":".join(filter(None, tunables))
            variables |= {"MALLOC_PERTURB_": "190", "MallocPreScribble": "1"}
        if request.device == "cpu":
            # Or a script that asks is_available() would leave the CPU. Windows drops empty values.
            variables["CUDA_VISIBLE_DEVICES"] = "-1" if sys.platform == "win32" else ""
        variables |= {name: value for name, value in request.variables if name != "PYTHONPATH"}
        variables = self._workspace.redirected(variables)
        if request.overlay:
            _place_overlay(request.overlay, folder / "overlay")
            variables["PYTHONPATH"] = str(folder / "overlay")
        if project := request.workload.project:
            root, extras = self._project_root(project.folder), folder / "project"
            variables = project_path.exposed(project, root, extras, self._env, variables)
        return variables

    def _project_root(self, original: Path) -> Path:
        if self._request.sandbox:
            return self._work / siblings.project_place(self._request.workload)
        return self._workspace.inside(original)

    def _orders(self, timeout: float, import_only: bool) -> Orders:
        env, request = self._env, self._request
        before, after = self._search_path()
        if project := request.workload.project:
            after += map(str, project.roots(self._project_root(project.folder)))
        return Orders(
            script=str(self._script) if self._script else None,
            command=list(request.workload.command),
            import_only=import_only,
            only_tests=list(request.workload.only_tests),
            arguments=list(request.arguments),
            path_before=before,
            path_after=after,
            module=env.module,
            isolated=env.isolated,
            has_torch="torch" in (env.module, *env.packages),
            device=request.device,
            default_device=request.default_device,
            timeout=timeout,
            watch=request.watch,
            expect=request.expect,
            metric=request.metric,
            seed=0 if request.seeding == "fixed" else request.seed,
            seeding=request.seeding,
            control=request.control,
            study=request.study or _line_orders(request.watch),
            record=str(self._folder / "record"),
            stack=str(self._folder / "stack"),
            results=str(self._folder / "results"),
            folders=self._workspace.folders,
        )

    def _search_path(self) -> tuple[list[str], list[str]]:
        """Return what goes before and after ``sys.path``. Nothing may hide the environment."""
        request, isolated = self._request, self._env.isolated
        inherited = "" if request.sandbox else os.environ.get("PYTHONPATH", "")
        entries = dict(request.variables).get("PYTHONPATH", inherited).split(os.pathsep)
        extra = [str(self._workspace.inside(Path(entry).absolute())) for entry in entries if entry]
        if request.workload.command:  # the agent adds the folder that Python would
            return ([], extra) if isolated else (extra, [])
        beside = self._work
        if request.workload.folder and not request.sandbox:
            beside = self._workspace.inside(request.workload.folder)
        if not isolated:
            return [str(beside), *extra], []
        if self._hides_modules(beside):
            return [], [str(beside), *extra]
        return [str(beside)], extra

    def _hides_modules(self, folder: Path) -> bool:
        """Tell whether `folder` has a namesake of the package, or by accident of another module."""
        module = self._env.module
        taken = {*sys.stdlib_module_names, *_stems(self._site), module} - {""}
        hidden = {
            name
            for name in taken & _stems(folder)
            if (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()
        }
        if not hidden or module in hidden:
            return bool(hidden)
        meant = {re.split(r"[./]", file)[0] for file in siblings.siblings(self._request.workload)}
        return not hidden & meant

    def _command(self) -> list[str]:
        env = self._env
        command = [str(env.interpreter), str(_BOOT), str(self._folder / "orders")]
        if not self._request.sandbox:
            return [*self._workspace.prefix, *command]
        # uv links to its own Pythons through a second name.
        homes = dict.fromkeys((Path(env.home), env.interpreter.readlink().parent.parent))
        readable = [home / part for home in homes for part in _PYTHON_PARTS]
        readable += [Path(env.venv), TOOL]
        if self._temporary.is_symlink():
            readable.append(self._temporary.parent)
        writable = [self._folder, self._compiled]
        return [*sandbox.prefix(readable, writable, self._work, self._request.device), *command]

    def _short_forms(self) -> dict[str, str]:
        """Return the paths of this run, each with a form that is the same in every run."""
        env = self._env
        return {
            str(self._temporary): str(Path("<run>", "tmp")),
            str(self._workspace.temporary): str(Path("<run>", "tmp")),
            **({str(self._script): self._request.workload.name} if self._script else {}),
            **self._workspace.paths,
            str(self._folder): "<run>",
            str(self._compiled): "<run>",
            str(self._site): "site-packages",
            env.venv: "<venv>",
            str(standard_library(env)): "<stdlib>",
        }

    def _artifacts(self, record: Record, paths: dict[str, str]) -> Artifacts:
        kept = Artifacts(paths)
        kept.take_from_agent(self._folder / "results")
        place, request = self._workspace, self._request
        written = [
            (path, content)
            for path, content in place.written()
            if not content or self._placed.get(path) != workspace.state(content.lstat())
        ]
        passing = (self._folder, place.temporary)
        lasting = [
            (path, content)
            for path, content in written
            if content
            and (content == path or content.is_relative_to(self._folder))  # not one that was moved
            and not any(map(path.is_relative_to, passing))
        ]
        self._isolation.downloads(request).take(lasting, record.bodies)
        packages = [*self._env.packages, *record.modules]
        kept.take_written(written, Results(place, request.workload, packages))
        if record.values_cut:
            kept.cut.append("values")
        return kept

    def _recorded_variables(self) -> dict[str, str]:
        recorded = {n: self._variables[n] for n in torch.VARIABLES if n in self._variables}
        if self._request.device == "mps":
            recorded.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "unset")
        return recorded

    def _ran_elsewhere(self, run: Run, record: Record) -> bool:
        """Tell whether a command ended without starting any program of the environment."""
        words = self._request.workload.command
        if not words or run.exit_code is None or record.exit_code is not None:
            return False
        return words[0] not in {path.stem for path in self._env.interpreter.parent.iterdir()}


def _line_orders(watch: str | None) -> StudyOrders | None:
    is_line = watch and WATCHED_LINE.fullmatch(watch)
    return StudyOrders(effort=EVERY_REPEAT, line=watch) if watch and is_line else None


def _glibc() -> tuple[int, ...]:
    with logs.suppressed(ValueError, OSError, AttributeError):
        return tuple(map(int, re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")))
    return ()


def _short_name(real: Path, cleanup: contextlib.ExitStack) -> Path:
    """Return a name for `real` that leaves room for the sockets that multiprocessing makes."""
    if os.name == "posix" and len(os.fsencode(real)) > _LONGEST_TMPDIR:
        with logs.suppressed(OSError):
            return cleanup.enter_context(scratch.short_link(real))
    return real


def _place_workload(request: RunRequest, work: Path) -> Path | None:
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


def _place_overlay(overlay: Overlay, folder: Path) -> None:
    folder.mkdir()
    shutil.copyfile(_BOOT.with_name("overlay.py"), folder / "sitecustomize.py")
    with (folder / "files.jsonl").open("w", encoding="ascii") as file:
        file.writelines(f"{json.dumps(entry)}\n" for entry in overlay.items())


def _stems(folder: Path) -> set[str]:
    with logs.suppressed(OSError):
        return {name.partition(".")[0] for name in os.listdir(folder)}  # noqa: PTH208
    return set()


def _ask_for_stacks(family: list[psutil.Process]) -> None:
    if sys.platform != "win32":
        for process in family:
            with logs.suppressed(psutil.Error):
                if process.cmdline()[1:2] == [str(_BOOT)]:
                    process.send_signal(signal.SIGUSR2)
                    time.sleep(0.3)
                    return
