"""Tiny wheels that uv installs like any other."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest
from packaging.tags import sys_tags

HERE = str(next(iter(sys_tags())))
"""Fits the running Python and no other, so no test depends on what else is installed."""
PURE = "py3-none-any"


@dataclass(frozen=True)
class Wheel:
    name: str
    filename: str
    data: bytes
    requires_python: str | None = None

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.filename).write_bytes(self.data)
        return folder / self.filename


def wheel(
    name: str,
    version: str,
    files: Mapping[str, str | bytes] | None = None,
    *,
    requires: Sequence[str] = (),
    tag: str = HERE,
    requires_python: str | None = None,
    links: Mapping[str, str] | None = None,
) -> Wheel:
    """Without `files`, it holds one package that has only a ``__version__``."""
    stem = name.replace("-", "_")
    info = f"{stem}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    metadata += [f"Requires-Python: {requires_python}"] if requires_python else []
    metadata += [f"Project-URL: {label}, {url}" for label, url in (links or {}).items()]
    contents = {
        **(files or {f"{stem}/__init__.py": f"__version__ = {version!r}\n"}),
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    buffer, record = io.BytesIO(), ""
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(data)}\n"
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(f"{info}/RECORD"), f"{record}{info}/RECORD,,\n")
    return Wheel(name, f"{stem}-{version}-{tag}.whl", buffer.getvalue(), requires_python)


def torch(
    version: str,
    source: str = "",
    *,
    devices: Sequence[str] = (),
    files: Mapping[str, str | bytes] | None = None,
    requires: Sequence[str] = (),
    tag: str = HERE,
) -> Wheel:
    """The stand-in of tiny_torch.py, with `source` added to the end of ``torch/__init__.py``.

    It has the CPU and `devices`. `files` are relative to site-packages.
    """
    core = Path(__file__).with_name("tiny_torch.py").read_text(encoding="utf-8")
    facts = {
        "__version__": version,
        "git_version": hashlib.sha1(version.partition("+")[0].encode()).hexdigest(),
        "cuda": None,
        "devices": ("cpu", *devices),
    }
    own = {
        "torch/__init__.py": f"{core}\n\n{source}\n",
        "torch/version.py": "".join(f"{key} = {value!r}\n" for key, value in facts.items()),
    }
    return wheel("torch", version, {**own, **(files or {})}, requires=requires, tag=tag)


def pytest_wheel(version: str = "9") -> Wheel:
    """Its console script, and a path to the pytest that runs these tests."""
    files = {
        "real_pytest.pth": str(Path(pytest.__file__).parents[1]),
        f"pytest-{version}.dist-info/entry_points.txt": "[console_scripts]\npytest = pytest:main\n",
    }
    return wheel("pytest", version, files)
