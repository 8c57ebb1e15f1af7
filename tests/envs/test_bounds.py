import pytest
from packaging.version import Version

from torchbisect.envs.bounds import parse_bound, select
from torchbisect.model.errors import InputError

RELEASES = ["1.1.0", "1.4.0", "1.5.0", "1.5.1", "1.10.0", "1.10.2", "2.0.0"]
NIGHTLIES = ["2.0.0.dev20230101", "2.0.0.dev20230103", "2.1.0.dev20230104", "2.1.0.dev20230105"]


def between(first, last, known=RELEASES):
    chosen = select("torch", sorted(map(Version, known)), parse_bound(first), parse_bound(last))
    return [str(version) for version in chosen]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1.4", "1.5", ["1.4.0", "1.5.0", "1.5.1"]),
        ("1.10", "1.10", ["1.10.0", "1.10.2"]),
        (None, "1.1", ["1.1.0"]),
        ("1.10.2", None, ["1.10.2", "2.0.0"]),
        ("2", "latest", ["2.0.0"]),
        ("v1.4.0", "1.5.0+cpu", ["1.4.0", "1.5.0"]),
        ("torch==1.5.*", " 1.5.x ", ["1.5.0", "1.5.1"]),
    ],
)
def test_a_bound_is_a_release_or_a_series(first, last, expected):
    assert between(first, last) == expected


def test_days_choose_nightlies_and_leave_releases_out():
    assert between("2023-01-02", "20230104", RELEASES + NIGHTLIES) == NIGHTLIES[1:3]


@pytest.mark.parametrize(
    ("first", "last", "said"),
    [
        ("1.6", None, "no torch 1.6. The nearest are 1.5.0, 1.5.1, 1.10.0, 1.10.2"),
        ("1.10", "1.5", "comes after"),
        ("banana", None, "not a release"),
        ("", None, "not a release"),
        ("2023-13-01", None, "not a release"),
        ("2022-06-01", None, "are gone"),
        ("2024-01-01", None, "not there yet"),
        ("2.0.0.dev20220601", None, "Old nightly builds are removed"),
    ],
)
def test_a_bad_bound_is_explained(first, last, said):
    with pytest.raises(InputError, match=said):
        between(first, last, RELEASES + NIGHTLIES)


def test_a_day_needs_a_source_with_nightlies():
    with pytest.raises(InputError, match="these sources have none"):
        between("2023-01-02", None)
