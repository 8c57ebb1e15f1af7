"""Only a script that times itself is bisected by its time without being asked."""

import pytest

from torchbisect.cli.commands.second_look import measures_itself


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print(datetime.now().strftime('%Y-%m-%d'), steps - 1)", False),
        ("print(time.time(), loss)", False),
        ("start = time.time()\nwork()\nprint(time.time()-start)", True),
        ("a = datetime.now()\nwork()\nb = datetime.now()\nprint(b - a)", True),
        ("print(timeit.timeit(work))", True),
    ],
)
def test_a_timestamp_is_no_measurement(source, expected):
    assert measures_itself(source, "time") is expected
