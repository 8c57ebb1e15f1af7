"""Source trees and source distributions whose build needs nothing from an index."""

import io
import tarfile

from support.wheels import Wheel

_BACKEND = """
import pathlib, shutil
def build_wheel(folder, *_, **__):
    pathlib.Path("litter.egg-info").mkdir(exist_ok=True)
    built = next(pathlib.Path().glob("*.whl"))
    shutil.copy(built, folder)
    return built.name
"""
_SYSTEM = "[build-system]\nrequires = {}\nbuild-backend = 'backend'\nbackend-path = ['.']\n"


def sources_of(built, pyproject="", before="", tools=()):
    """Building them runs the code `before`, and gives the wheel `built`."""
    system = _SYSTEM.format(list(tools))
    texts = {"pyproject.toml": system + pyproject, "backend.py": before + _BACKEND}
    return {name: text.encode() for name, text in texts.items()} | {built.filename: built.data}


def save(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


def sdist(built, before="", tools=()):
    stem, archive = "-".join(built.filename.split("-")[:2]), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, data in sources_of(built, before=before, tools=tools).items():
            entry = tarfile.TarInfo(f"{stem}/{name}")
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return Wheel(built.name, f"{stem}.tar.gz", archive.getvalue())
