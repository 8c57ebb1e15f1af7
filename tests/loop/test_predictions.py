"""Reading the source of releases in place of installing them."""

import random
import textwrap

import pytest

from support import torch
from torchbisect.envs import remote_wheel
from torchbisect.envs.index import Index
from torchbisect.envs.sources import find_sources

pytestmark = pytest.mark.own_cache

COUNT, HALVINGS = 17, 4
SCRIPT = "import torch.ops\nprint(torch.ops.pad(torch.ones(2)).shape)\n"
HEAD = """
import pathlib, torch

def compiled():
    return int(pathlib.Path(torch.__file__).with_name("lib.bin").read_text())
"""


@pytest.fixture
def search(torchbisect, index):
    """`source` gives each release's ``ops.py``. What `compiled` returns is in no source file."""
    index.ranges = True

    def search(source, helpers=lambda _: ""):
        for minor in range(COUNT):
            files = {
                "torch/ops.py": HEAD + textwrap.dedent(source(minor)),
                "torch/helpers.py": helpers(minor),
                "torch/lib.bin": f"{minor}",
            }
            index.add(torch(f"1.{minor}.0", files=files))
        ran = torchbisect(torchbisect.write(SCRIPT), "--from", "1.0", "--no-explain", "--repeat", 1)
        installed = {int(name.split(".")[1]) for name in index.downloads()}
        return [int(after.split(".")[1]) for _, after in ran.edges], sorted(installed)

    return search


def widens(minor):
    return f"""
        def pad(x):
            release = {minor}
            return torch.ones(x.shape[0] + {4 if minor >= 5 else 2})
    """


def test_only_the_ends_and_both_sides_are_installed(search):
    assert search(widens) == ([5], [0, 4, 5, 16])


def test_code_that_needs_another_file_is_laid_over_the_only_side_that_takes_it(search):
    def source(minor):
        return f"""
            from .helpers import same{minor}
            def pad(x):
                assert {minor} <= compiled() and ({minor} > 0 or compiled() == 0)
                return torch.ones(same{minor}({6 if minor >= 3 else 4}))
        """

    assert search(source, lambda minor: f"same{minor} = int") == ([3], [0, 2, 3, 16])


def test_a_misleading_prediction_still_gives_the_right_release(search):
    def source(minor):
        return f"""
            def pad(x):
                if 2 <= compiled() < 13:
                    return torch.ones(4)
                return torch.ones({6 if minor >= 2 else 4})
        """

    found, installed = search(source)
    assert found == [13] and {1, 2, 12, 13} <= {*installed}
    assert len(installed) <= 2 + HALVINGS + 2


def test_where_overlays_do_not_run_the_words_of_the_error_lead(search):
    def source(minor):
        refusal = "raise ValueError('padding is no longer offered')" if minor >= 11 else "return x"
        return f"""
            def pad(x):
                assert compiled() == {minor}
                {refusal}
        """

    assert search(source) == ([11], [0, 10, 11, 16])


def test_a_name_that_goes_is_found_in_the_source(search):
    assert search(lambda minor: "def pad(x): return x" * (minor < 14)) == ([14], [0, 13, 14, 16])


def test_a_change_in_compiled_code_is_halved(search):
    def source(minor):
        return f"def pad(x):\n    edit = {minor >= 15}\n    return torch.ones(1 + (compiled() > 2))"

    assert search(source) == ([3], [0, 2, 3, 4, 8, 16])


def test_a_server_without_ranges_is_halved(search, index):
    index.ranges = False
    assert search(widens) == ([5], [0, 4, 5, 6, 8, 16])


def test_a_file_is_read_from_a_small_part_of_its_wheel(index, tmp_path):
    files = {"torch/lib.bin": random.Random(0).randbytes(3_000_000), "torch/late.py": "é = 1\r\n"}
    index.add(torch("1.0", files=files))
    index.ranges, index.password = True, "user:secret"
    address = index.url.replace("://", "://user:secret@")
    remote = Index(find_sources(address, (), False), tmp_path, fresh=True)
    (wheel,) = remote.wheels("torch")

    texts = remote_wheel.read(remote, wheel, ["torch/version.py", "torch/late.py", "torch/no.py"])

    assert texts.pop("torch/late.py") == "é = 1\n" and list(texts) == ["torch/version.py"]
    spans = [line.partition("bytes=")[2].split("-") for line in index.requests if "bytes=" in line]
    assert sum(int(last) - int(first) for first, last in spans) < 500_000
    index.fail("bytes=", "short")
    with pytest.raises(OSError, match=wheel.filename):
        remote_wheel.read(remote, wheel, ["torch/version.py"])
