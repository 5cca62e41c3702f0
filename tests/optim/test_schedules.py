import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import optim as o


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (o.ExponentialDecay(4, 2, 0.25), [4, 2, 1, 0.5, 0.25]),
        (o.ExponentialDecay(4, 2, 0.25, staircase=True), [4, 4, 1, 1, 0.25]),
        (o.InverseTimeDecay(6, 2, 2), [6, 3, 2, 1.5, 1.2]),
        (o.InverseTimeDecay(6, 2, 2, staircase=True), [6, 6, 2, 2, 1.2]),
        (o.PolynomialDecay(10, 3, end=1, power=2), [10, 5, 2, 1, 1]),
        (o.CosineDecay(5, 3, end=1), [5, 4, 2, 1, 1]),
        (o.PiecewiseConstant([1, 3], [5, 2, 1]), [5, 2, 2, 1, 1]),
        (o.Warmup(o.ExponentialDecay(4, 1, 0.5), 2, start=1), [1, 2.5, 4, 2, 1]),
        (o.Warmup(3.0, 3), [0, 1, 2, 3, 3]),
        (o.Warmup(lambda n: 1 / (n + 1), 0), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    ],
)
def test_a_schedule_on_numbers_and_in_steps(default, schedule, expected):
    assert_allclose([schedule(n) for n in range(5)], expected, rtol=1e-14)
    w = ng.variable([], np.float64)
    step = default.computation(o.SGD(schedule)(-w))
    for total in np.cumsum(expected):
        step()
        assert_allclose(w.value, total, rtol=1e-14)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: o.CosineDecay(1, 0), "CosineDecay's decay_steps"),
        (lambda: o.ExponentialDecay(-1, 1, 0.5), "ExponentialDecay's initial"),
        (lambda: o.PiecewiseConstant([1], [1]), "one more of values"),
        (lambda: o.PiecewiseConstant([2, 1], [1, 2, 3]), "boundaries must rise"),
        (lambda: o.Warmup("cosine", 3), "Warmup's schedule"),
        (lambda: o.Warmup(1.0, -1), "warmup_steps"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
