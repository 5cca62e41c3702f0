"""Functions that rearrange, search or reduce arrays, under derivatives, `vmap` and open lengths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
import ngraph.transformers as ngt

# Each takes a matrix of at least 3 by 3.
FUNCTIONS = {
    "roll": lambda x: xp.roll(x, (1, -2), (0, 1)),
    "roll traced": lambda x: xp.roll(x, xp.argmax(x), 0),
    "tile": lambda x: xp.tile(x, (2, 1, 2)),
    "repeat": lambda x: xp.repeat(x, 2, 0),
    "repeat counts": lambda x: xp.repeat(x[:3], [2, 0, 1], 0),
    "pad": lambda x: xp.pad(x, (1, 2), constant_values=x[0, 0]),
    "reflect": lambda x: xp.pad(xp.pad(x, (2, 7), "reflect"), (x.shape[0], 0), "wrap"),
    "diff": lambda x: xp.diff(x, axis=0, prepend=0),
    "sort": lambda x: xp.sort(x, 0, descending=True),
    "cumprod": lambda x: xp.cumulative_prod(x, axis=0, include_initial=True),
    "quantile": lambda x: xp.quantile(x, [0.3, 1], 0),
    "quantile by q": lambda x: xp.quantile(x, 0.4 + x[0, 0] / 50),
    "average": lambda x: xp.average(x, 0, x[:, 0] ** 2 + 1),
    "nanstd": lambda x: xp.nanstd(xp.where(x > 1.5, np.nan, x), 0) + xp.nanmean(x),
    "nanmax": lambda x: xp.nanmax(xp.where(x > 1.5, np.nan, x), 0),
    "unique": lambda x: xp.unique(x, size=4),
    "nonzero": lambda x: x[xp.nonzero(x > 0.1, size=3)],
    "histogram": lambda x: xp.histogram(x, [-9, 0.1, 1, 9], weights=x * x)[0],
    "segment_sum": lambda x: xp.segment_sum(x, xp.argmax(x[:, :2], 1), 2),
    **{
        f"{how} {name}": lambda x, how=how, item=item: getattr(x.at[item(x)], how)(
            x[1, :2] * 0.7 + 0.2
        )
        for how in ("set", "add", "multiply", "min", "max")
        for name, item in {
            "slice": lambda x: np.s_[1:, :2],
            "indices": lambda x: np.s_[[0, 2, 0, 0], 1:3],
            "mask": lambda x: np.s_[x[:, 0] > 0.1, :2],
        }.items()
    },
}


@pytest.fixture(autouse=True)
def _on_numpy():
    with ngt.allocate_transformer("numpy").as_default():
        yield


def on_values(function, x):
    return np.asarray(function(xp.asarray(x)))


def check_slopes(function, x, direction):
    """The first two derivatives along `direction`, against central differences."""

    def cost(x):
        return ng.sin(function(x)).sum()

    def slope(x):
        return (ng.grad(cost)(x) * direction).sum()

    for f in cost, slope:
        compiled = ng.jit(f)
        expected = (compiled(x + 1e-6 * direction) - compiled(x - 1e-6 * direction)) / 2e-6
        assert_allclose(np.sum(ng.grad(f)(x) * direction), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_match_finite_differences(name):
    check_slopes(FUNCTIONS[name], *np.random.default_rng(0).normal(size=(2, 4, 3)))


@pytest.mark.parametrize(
    "function", [xp.cumprod, lambda x: x[:2].at[[0, 1, 0, 0, 1, 0]].multiply(x)]
)
def test_derivatives_of_products_are_right_at_zeros(function):
    check_slopes(function, np.array([2.0, 3, 0, -1, 0.5, 0]), np.arange(1.0, 7))


def test_the_gradient_of_cumprod_by_hand():
    # The sum is a + ab + abc + abcd.
    gradient = ng.grad(lambda x: xp.cumprod(x).sum())(np.array([2.0, 0, 3, 5]))
    assert gradient.tolist() == [1, 2 + 6 + 30, 0, 0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_vmap_and_open_lengths_give_what_values_do(name):
    function, traces = FUNCTIONS[name], []
    batch = np.random.default_rng(1).normal(size=(2, 7, 3))
    assert_allclose(ng.vmap(function)(batch), [on_values(function, x) for x in batch])
    compiled = ng.jit(lambda x: traces.append(1) or function(x), dynamic=True)
    for rows in 5, 7, 6:
        x = np.tile(batch[0, :rows], 2) + np.arange(6) / 9
        assert_allclose(compiled(x), on_values(function, x))
    assert len(traces) == 1


def test_one_search_serves_lengths_up_to_a_power_of_two():
    traces, values = [], np.array([-1, 3, 8.5, 99])
    search = ng.jit(lambda x: traces.append(1) or xp.searchsorted(x, values), dynamic=True)
    for length in 9, 15, 8:
        x = np.arange(length)
        assert search(x).tolist() == np.searchsorted(x, values).tolist()
    assert len(traces) == 1
