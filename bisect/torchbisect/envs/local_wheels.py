"""Building the user's own folders and archives into wheels, from a copy."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from torchbisect.envs import project_settings
from torchbisect.envs.uv import NotOnIndex, Uv, UvFailed
from torchbisect.model.errors import InputError
from torchbisect.model.scratch import temporary_folder

_NOT_SOURCES = ("__pycache__", "build", "dist", "node_modules", "target")
_LARGEST_COPIED = 10 * 10**6


def wheel_of(uv: Uv, source: Path, python: str) -> Path:
    """Build `source` into a wheel, which is cached until one of its files changes."""
    if not source.exists():
        raise InputError(
            f"The requirement {source} does not exist.",
            "Correct its path, or name the package and its version.",
        )
    if source.suffix == ".whl":
        return source
    files = sorted(_files(source)) if source.is_dir() else [source]
    state = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    name = hashlib.sha256(ascii((python, state)).encode()).hexdigest()[:16]
    folder = uv.cache.built_wheels / name
    with uv.cache.locked(f"built-{name}", uv.stop):
        if not any(folder.glob("*.whl")):
            _build(uv, source, files, python, folder)
    return next(folder.glob("*.whl"))


def _build(uv: Uv, source: Path, files: list[Path], python: str, folder: Path) -> None:
    with temporary_folder() as scratch:
        for file in files:
            copy = Path(scratch, file.relative_to(source.parent))
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.stat().st_size > _LARGEST_COPIED and os.name != "nt":
                copy.symlink_to(file)
            else:
                shutil.copy2(file, copy)
        flags = [*uv.source_flags(None), "--wheel", "--quiet", "--no-sources", "--python", python]
        # The copy has no repository from which a version could be read.
        pretend = {"SETUPTOOLS_SCM_PRETEND_VERSION": "0"} if source.is_dir() else {}
        flags += project_settings.build_flags(uv.sources, {}, scratch, installing=False)
        flags += [f"--out-dir={folder}", str(Path(scratch, source.name))]
        try:
            uv("build", *flags, cwd=scratch, attempts=1, variables=pretend)
        except (NotOnIndex, UvFailed) as error:
            raise InputError(
                f"{source} can't be built: {error.args[0].rstrip('.')}.",
                f"See whether `uv build --wheel {source}` works.",
            ) from None


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _holds_sources(Path(parent, name))]
        yield from (Path(parent, name) for name in names if Path(parent, name).is_file())


def _holds_sources(folder: Path) -> bool:
    if (folder / "__init__.py").exists():
        return True
    made = folder.name in _NOT_SOURCES or folder.suffix == ".egg-info"
    return not (made or folder.name.startswith(".") or (folder / "pyvenv.cfg").exists())
