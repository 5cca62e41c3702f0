"""Native sorting, against Python's stable sort."""

import numpy as np
import pytest

import ngraph as ng
from ngraph.schedule.ir import HostCall
from tests.variants import stressed


def values(dtype, shape):
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    pool = np.frombuffer(rng.bytes(8 * 40), dtype)
    if pool.dtype.kind not in "iu":
        pool = np.concatenate([pool, np.array([0.0, -0.0, np.nan, np.inf, -np.inf] * 4, dtype)])
    return rng.choice(pool, shape)


def order_of(row, is_falling):
    numbers = row.tolist() if row.dtype.kind in "iub" else row.astype(float).tolist()
    keys = [(x != x, 0 if x != x else x) for x in numbers]
    return sorted(range(len(row)), key=keys.__getitem__, reverse=is_falling)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
)
@pytest.mark.parametrize(("length", "k"), [(1, 1), (9, 0), (50, 50), (301, 7), (301, 200)])
def test_argsort_and_top_k_are_stable(dtype, length, k):
    array = values(dtype, (length, 5))
    x = ng.placeholder({"A": length, "B": 5}, dtype)
    step = stressed().computation([ng.argsort(x, "A"), ng.top_k(x, k, "A")[1]], x)

    with np.errstate(invalid="ignore"):
        rising, falling = step(array)
        assert rising.T.tolist() == [order_of(row, False) for row in array.T]
        assert falling.T.tolist() == [order_of(row, True)[:k] for row in array.T]
    assert not any(isinstance(step, HostCall) for step in step.executable.schedule.steps)


def test_a_padded_order_is_not_read_beyond_its_end():
    x = ng.placeholder({"D": 8})
    padded = ng.pad(ng.minimum(ng.argsort(x, "D"), x), [(2, 5)])

    # Guard pages take turns at the two ends of a buffer.
    for _ in range(3):
        assert stressed().computation(ng.sum(padded), x)(np.arange(8.0)[::-1]) == 28
