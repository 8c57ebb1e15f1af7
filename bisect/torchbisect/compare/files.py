"""Comparing the files that two runs wrote: arrays and images by content, others by their bytes."""

from __future__ import annotations

import functools
import gzip
import pickletools
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from torchbisect.compare import tolerance, values
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.system import logs

Form = Literal["presence", "text", "array", "image", "bytes"]
# Pillow hands some other formats to outside programs, and these files are a stranger's.
IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_MOST_UNPACKED = 4_000_000_000
_MOST_READ = 50_000_000
_STAMP = re.compile(rb"(?s).?(\d{1,20}(?:[.:-]\d+)+[\w+]*|\d{8,})")
"""This matches what may be a version or a date, with the byte before it that may be its length."""


@dataclass(frozen=True)
class FileDifference:
    name: str
    form: Form
    """For ``text`` the bytes differ, which may be noise, and the comparator reads the text."""
    where: str = ""
    """An index, a pixel's ``(x, y)``, an archive's member, or ``shape``, ``dtype`` or ``size``."""
    before: str = ""
    after: str = ""
    """For ``presence``, each is ``written``, ``deleted`` or empty."""
    _: KW_ONLY
    unit: str = ""
    """This names the part of the file that is left out as a whole if it is noise."""
    is_element: bool = False


def differences(one: Run, other: Run, rtol: float | None = None) -> Iterator[FileDifference]:
    old, new = ({file.name: file for file in run.files} for run in (one, other))
    for name in sorted({*old, *new} - {*one.cut, *other.cut}):
        a, b = old.get(name), new.get(name)
        # Only Python's writes are seen outside the working folder, so there absence says nothing.
        if a == b or (Path(name).is_absolute() and not (a and b)):
            continue
        if not (a and a.content and b and b.content):
            states = [("written" if f.content else "deleted") if f else "" for f in (a, b)]
            yield FileDifference(name, "presence", "", *states)
        elif a.text and b.text:
            yield FileDifference(name, "text")
        else:
            yield from _in_contents(name, a.content, b.content, rtol)


def rounding(one: Run, other: Run, rtol: float | None) -> Iterator[float]:
    """Yield how far the arrays of each file moved, if that was within rounding."""
    theirs = {file.name: file.content for file in other.files if not file.text}
    for file in one.files:
        if file.content and (content := theirs.get(file.name)) and content != file.content:
            with logs.suppressed(Exception):
                if (a := _arrays(file.content)) and (b := _arrays(content)):
                    yield values.rounding(a, b, rtol)


@functools.lru_cache(maxsize=1 << 16)
def _in_contents(name: str, one: Blob, other: Blob, rtol: float | None) -> list[FileDifference]:
    # Each reader raises errors of its own for a file that is damaged, or is not of its format.
    with logs.suppressed(Exception):
        if (a := _arrays(one)) and (b := _arrays(other)):
            return [
                FileDifference(
                    name, "array", m.at, m.before, m.after, unit=m.unit, is_element=bool(m.index)
                )
                for m in values.mismatches(a, b, rtol)
            ]
    with logs.suppressed(Exception):
        return list(filter(None, [_in_images(name, one.path, other.path)]))
    with logs.suppressed(Exception):
        old, new = _members(one.path), _members(other.path)
        changed = [member for member in {**old, **new} if old.get(member) != new.get(member)]
        return [FileDifference(name, "bytes", member, unit=member) for member in changed]
    digests, fields = (one.digest[:8], other.digest[:8]), _changed_fields(one, other, rtol)
    if fields is not None:
        return [
            FileDifference(name, "bytes", f"field {n}", *digests, is_element=True) for n in fields
        ]
    if one.size == other.size:
        return [FileDifference(name, "bytes", "digest", *digests)]
    return [FileDifference(name, "bytes", "size", str(one.size), str(other.size))]


def _changed_fields(one: Blob, other: Blob, rtol: float | None) -> list[int] | None:
    """Take two files apart, so that a version or a date in them need not hide the rest."""
    if max(one.size, other.size) > _MOST_READ:
        return None
    old, new = _fields(one.path.read_bytes()), _fields(other.path.read_bytes())
    if len(old) != len(new) or len(old) == 1:
        return None
    # numpy pickles an array as bytes, beside the code of its dtype.
    codes = {one for one in old if isinstance(one, str) and re.fullmatch(r"[biufcSUV]\d+", one)}
    dtypes = list(codes) if codes <= {"f2", "f4", "f8"} else []
    pairs = enumerate(zip(old, new, strict=True))
    changed = (n for n, (a, b) in pairs if a != b and not _are_close(a, b, dtypes, rtol))
    return list(islice(changed, values.FEW + 1))


def _fields(data: bytes) -> list[object]:
    if data.startswith(b"\x80"):
        with logs.suppressed(ValueError):
            *steps, (_, _, end) = pickletools.genops(data)
            kept = (step for step in steps if step[0].name != "FRAME")
            fields = [code.name if argument is None else argument for code, argument, _ in kept]
            return [*fields, data[end:]]
    return list(_STAMP.split(data))


def _are_close(a: object, b: object, dtypes: list[str], rtol: float | None) -> bool:
    import numpy as np

    if isinstance(a, float) and isinstance(b, float):
        return tolerance.close(a, b, rtol=rtol)
    if isinstance(a, bytes | bytearray) and isinstance(b, bytes | bytearray) and len(a) == len(b):
        with logs.suppressed(ValueError):
            (dtype,) = dtypes
            old, new = np.frombuffer(a, dtype), np.frombuffer(b, dtype)
            return not tolerance.apart(old, new, rtol=rtol).any()
    return False


@functools.lru_cache(maxsize=4096)
def _arrays(blob: Blob) -> Blob | None:
    """The file's arrays, in the form in which the agent writes a value. None if it holds none."""
    import numpy as np

    from torchbisect.compare import checkpoints

    with blob.path.open("rb") as file:
        start = file.read(32)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return values.stored(np.asarray(np.load(blob.path, mmap_mode="r")))
    if start.startswith(checkpoints.LEGACY_START):
        return values.stored(checkpoints.from_legacy(blob.path))
    if start.startswith(b"PK"):
        with _opened(blob.path) as archive:
            names = archive.namelist()
            if index := next((name for name in names if name.endswith("/data.pkl")), None):
                return values.stored(checkpoints.from_archive(archive, index))
        if all(name.endswith(".npy") for name in names):
            with np.load(blob.path) as arrays:
                return values.stored(dict(arrays))
    return None


def _in_images(name: str, one: Path, other: Path) -> FileDifference | None:
    import numpy as np
    from PIL import Image, ImageSequence

    with (
        Image.open(one, formats=IMAGE_FORMATS) as old,
        Image.open(other, formats=IMAGE_FORMATS) as new,
    ):
        sizes = [(*image.size, getattr(image, "n_frames", 1)) for image in (old, new)]
        if sizes[0] != sizes[1]:
            shown = ("×".join(map(str, size if size[2] > 1 else size[:2])) for size in sizes)
            return FileDifference(name, "image", "size", *shown)
        for frames in zip(ImageSequence.Iterator(old), ImageSequence.Iterator(new), strict=True):
            deep = all(frame.mode[0] in "IF" for frame in frames)  # more than 8 bits a pixel
            a, b = (np.atleast_3d(np.asarray(f if deep else f.convert("RGBA"))) for f in frames)
            apart = ((a != b) & ((a == a) | (b == b))).any(axis=2)
            if apart.any():
                y, x = divmod(int(apart.argmax()), apart.shape[1])
                pixels = (str(tuple(side[y, x].tolist())) for side in (a, b))
                return FileDifference(name, "image", f"({x}, {y})", *pixels)
    return None


def _members(path: Path) -> dict[str, int]:
    """Return checksums of what an archive holds. Its own bytes also hold the time of its making."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return {name: archive.getinfo(name).CRC for name in sorted(archive.namelist())}
    checksum = 0
    with gzip.open(path) as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return {"": checksum}


def _opened(path: Path) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(path)
    if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
        archive.close()
        raise ValueError(f"{path} holds too much to unpack")
    return archive
