"""Written files are compared by what they hold."""

import gzip
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from torchbisect.compare import files
from torchbisect.model import blobs
from torchbisect.model.records import Run, WrittenFile

SAVED = Path(__file__).parent.parent / "data" / "checkpoints"


def wrote(content):
    return Run(status="ok", files=[WrittenFile("out", blobs.put([content]))])


def difference(old, new):
    found = next(files.differences(wrote(old), wrote(new)), None)
    return found and (found.form, found.where, found.before, found.after)


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def zipped(text, year):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("sheet.xml", (year, 1, 1, 0, 0, 0)), text)
    return file.getvalue()


def test_arrays_are_compared_within_the_tolerance():
    x = np.ones((2, 3))
    assert difference(saved(np.save, x), saved(np.save, x + 1e-12)) is None
    assert difference(saved(np.savez, x=x), saved(np.savez_compressed, x=x)) is None
    found = difference(saved(np.savez, x=x), saved(np.savez, x=x + np.eye(2, 3, 2)))
    assert found == ("array", "['x'][0, 2]", "1", "2")
    found = difference(saved(np.save, x.astype("f4")), saved(np.save, x))
    assert found == ("array", "dtype", "float32", "float64")


def test_images_are_compared_by_their_pixels():
    image = Image.new("RGB", (4, 3), "white")
    old = saved(image.save, "PNG")
    assert difference(old, saved(image.convert("P").save, "PNG", compress_level=0)) is None
    assert difference(old, saved(image.resize((4, 1)).save, "PNG"))[1:] == ("size", "4×3", "4×1")
    image.putpixel((2, 1), (255, 255, 254))
    assert difference(old, saved(image.save, "PNG"))[:2] == ("image", "(2, 1)")


def test_checkpoints_are_compared_across_torchs_formats():
    legacy, archive, other = (
        (SAVED / name).read_bytes() for name in ("legacy.pt", "archive.pt", "other.pt")
    )
    assert difference(legacy, archive) is None
    assert difference(legacy, other) == ("array", "['view'][1, 0]", "2", "-2")


def test_a_checkpoint_is_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    def checkpoint(step):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("x/data.pkl", pickle.dumps({"step": step, "object": Touches()}))
        return file.getvalue()

    assert difference(checkpoint(1), checkpoint(2))[2:] == ("1", "2")
    assert not (tmp_path / "touched").exists()


def test_torchs_version_in_a_checkpoint_is_text_in_every_release(monkeypatch):
    version = type("TorchVersion", (str,), {"__module__": __name__, "__slots__": ()})
    monkeypatch.setitem(globals(), "TorchVersion", version)

    def checkpoint(kind):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("x/data.pkl", pickle.dumps({"step": 1, "torch": kind("1.10")}, 2))
        return file.getvalue()

    assert difference(checkpoint(str), checkpoint(version)) is None


def test_the_time_in_an_archive_does_not_count():
    assert difference(zipped("a", 2020), zipped("a", 2021)) is None
    assert difference(zipped("a", 2020), zipped("b", 2020))[:2] == ("bytes", "sheet.xml")
    assert difference(gzip.compress(b"a", mtime=1), gzip.compress(b"a", mtime=2)) is None


@pytest.mark.parametrize("start", [b"\0", b"\x93NUMPY", b"PK\3\4", b"\x89PNG\r\n\x1a\n"])
def test_other_and_damaged_files_are_compared_by_bytes(start):
    assert difference(start + b"a", start + b"b")[0] == "bytes"


def test_a_file_on_one_side_only_is_a_difference():
    (found,) = files.differences(Run(status="ok"), wrote(b""))
    assert (found.form, found.before, found.after) == ("presence", "", "written")
