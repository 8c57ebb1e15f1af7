"""The images that both sides of a change saved, and where they differ."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image, ImageChops

from torchbisect.compare import files
from torchbisect.model.records import Run
from torchbisect.model.result import Picture
from torchbisect.system import logs

_MOST_PIXELS, _MOST_BYTES, _LONGEST_SIDE = 25_000_000, 150_000, 800
_HIGHLIGHT = (214, 0, 120)


def pictures(old: Run, new: Run, repeats_of_old: Sequence[Run]) -> Iterator[Picture]:
    """An image that differs between runs of one release is left out."""
    noisy = {found.name for run in repeats_of_old for found in files.differences(old, run)}
    newer = {file.name: file.content for file in new.files}
    for file in old.files:
        other = newer.get(file.name)
        if file.name in noisy or not file.content or not other or file.content == other:
            continue
        if found := picture(file.name, file.content.path, other.path):
            yield found


def picture(name: str, old_file: Path, new_file: Path) -> Picture | None:
    """None unless both are images, and they differ."""
    old, new = _opened(old_file), _opened(new_file)
    if not old or not new:
        return None
    width, height = max(old.width, new.width), max(old.height, new.height)
    if width * height > _MOST_PIXELS:
        return None
    shared = (0, 0, min(old.width, new.width), min(old.height, new.height))
    largest = Image.new("L", shared[2:])
    for channel in ImageChops.difference(old.crop(shared), new.crop(shared)).split():
        largest = ImageChops.lighter(largest, channel)
    differs = Image.new("L", (width, height), 255)
    differs.paste(largest.point(lambda amount: 255 if amount else 0))
    if not differs.getbbox():
        return None
    return Picture(
        name=name,
        old_size=list(old.size),
        new_size=list(new.size),
        differing_pixels=differs.histogram()[255],
        old_png=_encoded(old),
        new_png=_encoded(new),
        difference_png=_encoded(_highlighted(new, differs)),
    )


def _opened(file: Path) -> Image.Image | None:
    with (
        logs.suppressed(OSError, ValueError, SyntaxError, Image.DecompressionBombError),
        Image.open(file, formats=files.IMAGE_FORMATS) as image,
    ):
        if image.width * image.height <= _MOST_PIXELS:
            return image.convert("RGBA")
    return None


def _highlighted(image: Image.Image, differs: Image.Image) -> Image.Image:
    """A pale copy with the differences in colour. One pixel is still seen in a thumbnail."""
    pale = Image.new("L", differs.size, 255)
    pale.paste(image.convert("L").point(lambda grey: 191 + grey // 4), mask=image)
    pale.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    marked = pale.convert("RGB")
    small = differs.resize(pale.size, Image.Resampling.BOX)
    marked.paste(_HIGHLIGHT, mask=small.point(lambda share: 255 if share else 0))
    return marked


def _encoded(image: Image.Image) -> str:
    side = _LONGEST_SIDE
    while True:
        small, png = image.copy(), io.BytesIO()
        small.thumbnail((side, side))
        small.info.clear()
        small.save(png, "PNG")
        if png.tell() <= _MOST_BYTES:
            return base64.b64encode(png.getvalue()).decode()
        side = side * 2 // 3
