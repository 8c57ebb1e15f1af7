"""Options, help and the log."""

import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from torchbisect.cli import main
from torchbisect.model.errors import InputError
from torchbisect.options import Options


@pytest.mark.parametrize(
    ("given", "cause", "way_out"),
    [
        ({"from_": "old"}, "--from 'old' is not a release", "1.4.0"),
        ({"package": "torch==1.4"}, "--package 'torch==1.4' is not usable", "--from"),
        ({"python": "3.6"}, "--python '3.6' is not usable", "3.7 or later"),
        ({"device": ["tpu"]}, "--device 'tpu' is not usable", "cuda"),
        ({"timeout": float("nan")}, "--timeout nan is not usable", "above 0"),
        ({"repeat": 0}, "--repeat 0 is not usable", "above 0"),
        ({"env": ["NOT_SET_ANYWHERE"]}, "--env NOT_SET_ANYWHERE: no such", "NAME=VALUE"),
        ({"watch": "x ="}, "--watch 'x =' is not a Python expression", "one expression"),
        ({"metric": "time", "expect": "x"}, "--metric can't be combined", "Leave one out"),
        *(
            ({"cache_limit": size}, f"--cache-limit '{size}' is not a size", "30GB")
            for size in ("30", "30,5GB", "0GB", "-1GB", "30 apples")
        ),
    ],
)
def test_an_error_names_the_flag_the_cause_and_the_way_out(given, cause, way_out):
    with pytest.raises(InputError) as caught:
        Options(**given).checked()
    assert caught.value.message.startswith(cause)
    assert way_out in caught.value.hint


@pytest.mark.parametrize(
    ("text", "count"), [("30GB", 30e9), ("1.5 g", 1.5e9), ("2Gi", 2**31), ("2MiB", 2**21)]
)
def test_sizes(text, count):
    assert Options(cache_limit=text).checked().limit == count


def test_flags_stay_as_typed_because_they_name_the_journal():
    options = Options(
        from_="v1.4",
        package="Py_Torch",
        expect=" -x ",
        device=("cuda", "cpu", "cuda"),
        python="python3.8.1",
        timeout=5.0,
        env=("A=\udcff",),
        explain=False,
        cache_limit="1GB",
        arguments=("\udcff",),
    )
    assert " ".join(options.checked().flags()) == (
        "--from v1.4 --package py-torch --expect=-x --device cuda --device cpu"
        " --python python3.8.1 --timeout 5 --env A=\udcff --no-explain"
    )


def test_help_opens_with_the_common_options():
    text = CliRunner().invoke(main, ["run", "--help"]).output
    assert re.search(r"Common options:\n +--from A.*--to B.*What to compare.*--expect", text, re.S)


def test_help_waits_for_no_slow_library():
    code = "import sys, torchbisect.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "jinja2", "pygments", "requests", "rich"} & set(loaded)


@pytest.mark.parametrize("flag", ["--good", "--bad=1.5"])
def test_good_and_bad_get_a_hint(torchbisect, flag):
    ran = torchbisect("run", "repro.py", flag, "1.4")
    assert ran.code == 2
    assert "oldest release with --from and the newest with --to" in ran.stderr


def test_the_log_is_shown_only_with_v_and_keeps_secrets(torchbisect):
    torchbisect.write("", "result.json")
    words = "check", "repro.py", "--result", "result.json"
    no_git = {"PATH": "", "MY_TOKEN": "No such file"}
    assert "went on after" not in torchbisect(*words, env=no_git).stderr
    assert "[Errno 2] *** or directory" in torchbisect("-v", *words, env=no_git).stderr
