import numpy as np
import pytest

import ngraph as ng
from tests.tracing.helpers import assert_close, counted, normal, variable

pytestmark = pytest.mark.usefixtures("default")

EXAMPLES = {
    "matmul": lambda m, x: x.T @ x,
    "reductions": lambda m, x: x.max(axis=0) - x.mean() + x.argmax(),
    "reshape": lambda m, x: x.T.reshape(-1)[::-2],
    "join": lambda m, x: m.concatenate([x, np.ones((1, 3))]),
    "lookup": lambda m, x: x[:, x[0].argmin()] + (x * 0 + np.arange(3.0))[1, x[1].argmax()],
    "cumsum": lambda m, x: m.cumsum(x, axis=1),
    "sort": lambda m, x: m.sort(x, axis=-1),
    "solve": lambda m, x: m.linalg.solve(x @ x.T + np.eye(2), x),
    "constant": lambda m, x: np.arange(2.0),
}


@pytest.mark.parametrize("f", EXAMPLES.values(), ids=EXAMPLES)
def test_it_equals_a_loop_and_calls_the_function_once(f):
    xs, traced = normal(4, 2, 3), counted(lambda x: f(ng, x))

    assert_close(ng.vmap(traced)(xs), [f(np, x) for x in xs])
    assert traced.calls == 1


def test_in_axes_and_out_axes_are_trees():
    def f(batch, w):
        return {"y": batch["x"] * w + batch["b"], "w": w * 2}

    x, b, w = normal(3, 4), normal(4), normal(3)
    result = ng.vmap(f, ({"x": -1, "b": 0}, None), {"y": 1, "w": None})({"x": x, "b": b}, w)

    assert_close(result["y"], x * w[:, None] + b)
    assert_close(result["w"], w * 2)


def test_maps_nest():
    a, b = normal(2, 3), normal(4, 3)
    table = ng.vmap(ng.vmap(lambda x, y: x @ y, (None, 0)), (0, None))

    assert_close(table(a, b), a @ b.T)


def test_an_axis_is_mapped_wherever_it_lies(default):
    N, F = ng.make_axis(name="N"), ng.make_axis(2, "F")
    x, y = ng.placeholder([F, N]), ng.placeholder([N, F])
    result = ng.vmap(lambda x, y: x * ng.dot(x, y), in_axes=N)(x, y)
    N.length = 3
    a, b = normal(2, 3), normal(3, 2)

    assert result.axes == N + F
    assert_close(default.computation(result, x, y)(a, b), (a * (a * b.T).sum(0)).T, 1e-5)


def test_gradients_per_example_and_through_the_map():
    w, xs = variable(normal(3)), normal(4, 3)
    expected = np.cos(xs @ w.value)[:, None] * xs

    def loss(x):
        return ng.sin(x @ w)

    assert_close(ng.vmap(ng.grad(loss, w))(xs), expected)
    assert_close(ng.grad(lambda: ng.vmap(loss)(xs).sum(), w)(), expected.sum(0))


def test_an_empty_axis_is_legal():
    assert ng.vmap(lambda x: x.sum())(np.ones((0, 2))).shape == (0,)


def test_each_element_takes_its_own_branch_and_its_own_number_of_steps():
    table = np.array([10.0, 20.0])

    def look_up(n):
        return ng.cond(n < 2, lambda: ng.take(table, 0, n), lambda: -1.0)

    def above_ten(x):
        return ng.while_loop(lambda x: x < 10, lambda x: x * 2, x, max_steps=5)

    assert_close(ng.vmap(look_up)(np.array([1, 7, 0])), [20, -1, 10])
    xs = np.array([1.0, 3.0, 11.0])
    assert np.array_equal(
        ng.vmap(ng.grad(above_ten, return_value=True))(xs), [[16, 4, 1], [16, 12, 11]]
    )


def test_control_flow_with_a_shared_course_is_mapped_as_a_whole():
    def f(x, count):
        x = ng.cond(count > 0, lambda: x + 1, lambda: np.zeros(2))
        x = ng.while_loop(lambda c: c[0] < count, lambda c: (c[0] + 1, c[1] * 2), (0, x))[1]
        return ng.scan(lambda total, y: (total + y, total + y), 0.0, x)[1]

    xs = normal(3, 2)

    assert_close(ng.jit(ng.vmap(f, (0, None)))(xs, 2), np.cumsum((xs + 1) * 4, axis=1))


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (np.ones(2), np.ones(3)), "unequal lengths: 2 and 3"),
        ({}, (np.ones(1), np.ones(3)), "unequal lengths: 1 and 3"),
        ({}, (np.ones(2), 1.0), "scalar"),
        ({"in_axes": None}, (np.ones(2), np.ones(2)), "nothing to map"),
        ({"in_axes": (0,)}, (np.ones(2), np.ones(2)), "in_axes"),
        ({"in_axes": 1}, (np.ones(2), np.ones(2)), "vmap"),
        ({"out_axes": None}, (np.ones(2), np.ones(2)), "out_axes is None"),
        ({"out_axes": 1}, (np.ones(2), np.ones(2)), "no position 1"),
    ],
)
def test_bad_axes_are_errors(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        ng.vmap(ng.add, **options)(*arguments)


def test_a_write_is_an_error():
    total = ng.variable(initial_value=0.0, name="running_total")

    with pytest.raises(ValueError, match="writes running_total"):
        ng.vmap(lambda x: ng.assign(total, x))(np.ones(2))


@pytest.mark.parametrize("count", [0, 1, 64, 150])
def test_elements_in_lockstep_keep_their_own_number_of_steps(default, count):
    def halved(x):
        return ng.while_loop(lambda c: c[0] > 1, lambda c: (c[0] / 2, c[1] + 1), (x, 0), 12)

    x = np.random.default_rng(0).uniform(0.1, 999, count)
    steps = np.maximum(np.ceil(np.log2(x)), 0)

    ends, taken = ng.vmap(halved)(x)
    slopes = ng.grad(lambda x: ng.vmap(halved)(x)[0].sum())(x)

    assert taken.tolist() == steps.tolist()
    assert (ends.tolist(), slopes.tolist()) == ((x / 2**steps).tolist(), (0.5**steps).tolist())
