"""What holds for every differentiable op: its derivatives, `vmap`, and the narrow dtypes."""

import inspect

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import draws
from tests.marks import slow
from tests.op_table import GROUPS, A, B, X, Y, uses

SIDE = ng.make_axis(2, "side")
POINT = np.stack([X, Y.T])
CASES = [slow(group) if group in ("draws", "special") else group for group in GROUPS]

WITHOUT_SLOPE = """
    arange argmax argmin argsort batch_size categorical ceil equal eye floor floordivide greater
    greater_equal isfinite isnan key less less_equal logical_and logical_not logical_or not_equal
    one_hot ones ones_like round sign split_key stop_gradient tensor_size zeros zeros_like
    bernoulli poisson randint
"""
# With one key, these jump as their shape changes. test_draws.py checks their slopes by quantiles.
IMPLICIT_SLOPE = ["beta", "gamma"]
SETTINGS = ["autocast", "seed"]
STORAGE_AND_EFFECTS = """
    as_op as_ops assign constant doall fill persistent_tensor placeholder scatter_add set_item
    temporary variable
"""


def operands(point):
    return point[0], ng.axes_with_order(point[1], [B, A])


def weighted(op):
    """A float64 scalar to which each element of `op` matters differently."""
    weights = np.random.default_rng(0).integers(32, 96, op.axes.lengths) / 64
    return ng.sum(op * ng.constant(weights, op.axes, np.float64), out_axes=())


def test_the_table_covers_every_public_op():
    families = {"axes", "computation", "context", "curvature", "derivatives"}
    public = {
        name
        for name, f in vars(ng).items()
        if inspect.isfunction(f)
        and f.__module__.startswith(
            ("ngraph.graph.", "ngraph.ops.", "ngraph.autodiff.", "ngraph.transformers.variables")
        )
        and f.__module__.rpartition(".")[2] not in families
    }
    public |= {f"linalg.{name}" for name in ng.linalg.__all__}
    public |= {f"special.{name}" for name in ng.special.__all__} | set(draws.__all__)
    covered = {label.split(",")[0] for group in GROUPS.values() for label in group}
    covered |= set(IMPLICIT_SLOPE)
    assert public - covered == {*WITHOUT_SLOPE.split(), *STORAGE_AND_EFFECTS.split(), *SETTINGS}


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("group", CASES)
def test_two_orders_in_both_modes_match_finite_differences(backend, group):
    point, direction = (ng.placeholder([SIDE, A, B], np.float64) for _ in range(2))
    results = {}
    for label, use in uses(group).items():
        # The sine makes the error depend on the inputs, even under a linear op.
        value = weighted(ng.sin(use(*operands(point))))
        gradient, slope = ng.deriv(value, point), ng.jvp(value, point, direction)
        results[label] = [
            value,
            gradient,
            slope,
            ng.deriv(gradient, point, direction),
            ng.jvp(gradient, point, direction),
            ng.deriv(slope, point),
            ng.jvp(slope, point, direction),
        ]
    compute = backend.computation([op for ops in results.values() for op in ops], point, direction)
    v, step = np.random.default_rng(1).standard_normal(POINT.shape), 1e-6

    def differences(move):
        ends = [compute(POINT + sign * step * move, v) for sign in (1, -1)]
        return [(high - low) / (2 * step) for high, low in zip(*ends)]

    partials = [differences(move.reshape(POINT.shape)) for move in np.eye(POINT.size)]
    along, exact = differences(v), compute(POINT, v)
    modes = ["reverse", "forward", "reverse twice", "forward over reverse", "reverse over forward"]
    for at, label in zip(range(0, len(exact), 7), results):
        gradient = np.reshape([row[at] for row in partials], POINT.shape)
        expected = [gradient, along[at], *[along[at + 1]] * 3, along[at + 2]]
        assert gradient.any(), label
        for mode, got, wanted in zip([*modes, "forward twice"], exact[at + 1 :], expected):
            assert_allclose(got, wanted, rtol=1e-6, atol=1e-7, err_msg=f"{label}: {mode}")


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("group", CASES)
def test_vmap_agrees_with_a_loop(backend, group):
    def values_and_gradients(x, y):
        values = [use(x, y) for use in uses(group).values()]
        total = sum(weighted(ng.sin(value)) for value in values)
        return [*values, ng.deriv(total, x), ng.deriv(total, y)]

    example = ng.make_axis(3, "example")
    x, y, xs, ys = (
        ng.placeholder(axes, np.float64)
        for axes in ([A, B], [B, A], [A, example, B], [example, B, A])
    )
    one = ngt.allocate_transformer("numpy").computation(values_and_gradients(x, y), x, y)
    many_x, many_y = [X, X[::-1] / 2, X[:, ::-1]], [Y, Y[::-1], 1 - Y]
    cases = [
        (ng.vmap(values_and_gradients, (1, 0))(xs, ys), map(one, many_x, many_y)),
        (ng.vmap(values_and_gradients, (1, None))(xs, y), map(one, many_x, [Y] * 3)),
        (ng.vmap(values_and_gradients, (None, 0))(x, ys), map(one, [X] * 3, many_y)),
    ]
    compute = backend.computation([op for ops, _ in cases for op in ops], x, y, xs, ys)
    got = compute(X, Y, np.stack(many_x, 1), np.stack(many_y))
    expected = [np.stack(column) for _, rows in cases for column in zip(*rows)]
    labels = [*GROUPS[group], "gradient of x", "gradient of y"] * len(cases)
    for label, value, wanted in zip(labels, got, expected, strict=True):
        assert_allclose(value, wanted, rtol=1e-10, atol=1e-12, err_msg=label, strict=True)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("group", CASES)
def test_narrow_floats_keep_their_dtype_and_follow_float64(backend, group, dtype):
    def computed(transformer, dtype):
        x, y = ng.placeholder([A, B], dtype), ng.placeholder([B, A], dtype)
        results = []
        for use in uses(group).values():
            value = use(x, y)
            total = weighted(value)
            results += [value, ng.deriv(total, x), ng.deriv(total, y)]
        got = transformer.computation(results, x, y)(X, Y)
        return [got[at : at + 3] for at in range(0, len(got), 3)]

    exact = computed(ngt.allocate_transformer("numpy"), np.float64)
    # Each entry rounds a few times, at the size of its largest value or of its operands.
    rounding = 4 * float(ml_dtypes.finfo(dtype).eps)
    for label, got, expected in zip(GROUPS[group], computed(backend, dtype), exact):
        for value, wanted in zip(got, expected):
            assert (value.dtype, wanted.dtype) == (dtype, np.float64), label
            size = max(np.abs(wanted).max(), 1)
            assert_allclose(np.float64(value), wanted, rtol=0, atol=rounding * size, err_msg=label)
