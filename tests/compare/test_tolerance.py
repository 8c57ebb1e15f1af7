import numpy as np
import pytest

from torchbisect.compare import tolerance


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (3e-12, 8e-06, False),
        (0.0001, 0.0002, False),
        (1000000.0, 1000090.0, False),
        (1000000.0, 1000001.0, False),
        (1234567.89, 1234567.88, False),
        (1700000000.5, 1700000030.5, False),
        (np.inf, 1e300, False),
        (np.nan, 0.0, False),
        (np.nan, np.nan, True),
        (0.1 + 0.2, 0.3, True),
        (float(np.float32(12345.678)), float(np.float32(12345.68)), True),
        (0.33333334, 0.33333331, True),
    ],
)
def test_python_floats(a, b, same):
    assert tolerance.close(a, b) == same


def test_the_users_tolerance_takes_the_place_of_ours():
    assert tolerance.close(1.0, 1.01, rtol=0.02) and not tolerance.close(0.1 + 0.2, 0.3, rtol=0)
    ones = np.ones(3, "float32")
    assert tolerance.apart(ones, np.nextafter(ones, 2), rtol=0).all()
    assert not tolerance.apart(ones, ones * 1.01, rtol=0.02).any()
    assert tolerance.apart(np.array([1000]), np.array([1001]), rtol=0.02).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("scale", [1e-2, 1, 10])
def test_a_matmul_summed_in_another_order_is_rounding(dtype, scale):
    a, b = np.random.default_rng(0).normal(0, scale, (2, 200, 200)).astype(dtype)
    wide = np.promote_types(dtype, "float32")
    a, b = a.astype(wide), b.astype(wide)
    old, new = (a @ b).astype(dtype), (a[:, ::-1].copy() @ b[::-1].copy()).astype(dtype)
    assert (old != new).any() and not tolerance.apart(old, new).any()
    new[3, 4] += np.abs(old).mean() / 20
    assert np.argwhere(tolerance.apart(old, new)).tolist() == [[3, 4]]


def test_what_is_left_of_a_zero_is_rounding():
    a = np.random.default_rng(0).normal(size=(5, 5))
    assert not tolerance.apart(a @ np.linalg.inv(a), np.linalg.inv(a) @ a).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("after", [[1e9, 900], [1e9, 2.01], [1e9 + 64, 900]])
def test_a_large_neighbour_hides_nothing(dtype, after):
    assert tolerance.apart(np.array([1e9, 2], dtype), np.array(after, dtype))[1]
