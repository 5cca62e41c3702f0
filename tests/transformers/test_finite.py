import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from ngraph.frontends import neon
from tests.op_table import GROUPS, A, B, X, Y, uses

ONES = np.ones((3, 4), np.float32)


@pytest.fixture
def checking(backend):
    backend.check_finite = True
    with backend.as_default():
        yield backend


def failure(function, *arguments):
    with pytest.raises(ng.NotFiniteError) as caught:
        function(*arguments)
    return caught.value


def but_for(place, value, array=ONES):
    array = array.copy()
    array[place] = value
    return array


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ngt.allocate_transformer("numpy", check_finite=True),
        lambda: ngt.make_transformer(check_finite=True),
        ngt.make_transformer_factory("cpu", check_finite=True),
        lambda: type(ngt.make_transformer())(check_finite=True),
    ],
)
def test_each_way_to_ask(make):
    with pytest.raises(FloatingPointError, match="began at log"):
        make().computation(ng.log(ng.constant(-1.0)))()


def test_it_names_the_op_and_leaves_the_state(checking):
    x, w = ng.placeholder({"N": 3, "F": 4}), ng.variable({"F": 4}, initial_value=1)
    h = ng.log(x).named("features")
    loss, adam = ng.mean(ng.tanh(ng.dot(h, w)), over="N"), optim.Adam(0.1)
    step = checking.computation([loss, adam(loss)], x)
    step(ONES * 2)
    state = [op for op in ng.Op.ordered_ops(step.computation_op.inputs) if op.is_persistent]
    state = [op for op in state if not (op.is_placeholder or op.is_constant)]
    before = list(map(checking.get, state))

    error = failure(step, but_for((2, 1), -3))

    assert (error.op, error.coordinates) == (h, {"N": 2, "F": 1})
    for part in ("result 0 is nan", "N=2, F=1", "from -3", f"{h.source}    h = ng.log(x)"):
        assert part in str(error)
    assert len(state) == 4
    assert [checking.get(op).tobytes() for op in state] == [x.tobytes() for x in before]
    step(ONES * 2)
    assert (checking.get(w) < before[state.index(w)]).all()


def test_in_the_backward_pass_it_gives_the_forward_line(checking):
    w = ng.variable({"F": 3}, initial_value=[1, 0, 4], name="roots")
    h = ng.sqrt(w)
    loss = ng.sum(h * 2, over="F")

    error = failure(checking.computation([loss, optim.SGD(0.1)(loss)]))

    assert (error.op.source, error.coordinates) == (h.source, {"F": 1})
    assert f"the new value of '{w.name}' is -inf" in str(error)
    assert "began at the derivative of sqrt" in str(error)
    assert_array_equal(checking.get(w), [1, 0, 4])


def test_a_mask_raises_nothing_and_is_not_blamed(checking):
    @ng.jit
    def attend(x):
        mask = ng.log(np.tril(ONES) + 0 * x)
        unused = ng.where(x > 0, x, ng.sqrt(-x))
        return ng.softmax(mask + ng.exp(unused), axis=1)

    np.testing.assert_allclose(attend(ONES)[1], [0.5, 0.5, 0, 0])
    error = failure(attend, but_for((2, 1), 100))

    assert (error.op.kind.name, error.coordinates) == ("exp", {0: 2, 1: 1})
    assert "It became nan at" in str(error)


def test_what_makes_nan_of_a_mask_is_blamed(checking):
    def masked(keep):
        return (1 - keep) * -np.inf

    error = failure(ng.jit(lambda keep: ng.exp(masked(keep))), but_for((0, 0), 0))

    assert (error.op.kind.name, error.coordinates) == ("multiply", {0: 0, 1: 1})
    assert error.op.source.line == line_of(masked, "np.inf")


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_argument_is_named(checking, bad):
    x = ng.placeholder({"N": 3, "F": 4}).named("pixels")

    error = failure(checking.computation(ng.variance(x, out_axes=()), x), but_for((1, 3), bad))

    assert (error.op, error.coordinates) == (x, {"N": 1, "F": 3})


def test_an_overflow_in_16_bits(checking):
    error = failure(ng.jit(lambda x: ng.sum(ng.cast(x, "float16") * 2)), but_for((1, 2), 40_000))

    assert (error.op.kind.name, error.coordinates) == ("multiply", {0: 1, 1: 2})


@pytest.mark.parametrize("reverse", [False, True])
def test_inside_loops_and_branches(checking, reverse):
    def step(carry, x):
        inverse = ng.cond(ng.sum(x) < 4, lambda: 1 / x, lambda: x)
        return carry + inverse, carry

    def outputs(xs):
        return ng.scan(step, ng.zeros(4), xs, reverse=reverse)[1]

    error = failure(ng.jit(outputs), but_for((1, 2), 0))

    assert (error.op.source.line, error.coordinates) == (line_of(step, "1 / x"), {0: 2})
    assert "in step 1 of the loop" in str(error)


def test_a_while_loop_that_overflows(checking):
    def squared(x):
        return ng.while_loop(lambda c: c[0] < 9, lambda c: (c[0] + 1, c[1] * c[1]), (0, x))[1]

    # 2 ** (2 ** 7) is the first that float32 cannot hold.
    assert "in step 6 of the loop" in str(failure(ng.jit(squared), np.float32(2)))


def test_prints_are_not_repeated_and_first_values_are_free(checking, capsys):
    best = ng.persistent_tensor([], initial_value=np.inf)

    checking.computation(ng.assign(best, ng.minimum(best, 3)))()
    failure(checking.computation(ng.PrintOp(best, "best") / 0))

    assert capsys.readouterr().out == "best 3.0\n"


@pytest.mark.parametrize("group", sorted(set(GROUPS) - {"factorizations", "systems"}))
def test_a_nan_is_followed_through_every_op(group):
    x, y = ng.placeholder([A, B], np.float64), ng.placeholder([B, A], np.float64)
    plain, checking = (ngt.allocate_transformer("numpy", check_finite=on) for on in (False, True))
    followed = 0
    for label, use in uses(group).items():
        value = use(x, y)
        for result in (value, ng.deriv(ng.sum(ng.sin(value), out_axes=()), x)):
            given = but_for((1, 0), np.nan, X), Y
            if np.isfinite(plain.computation(result, x, y)(*given)).all():
                continue
            error = failure(checking.computation(result, x, y), *given)
            # No element equals a NaN maximum, so its derivative divides 0 by 0.
            if result is value or label.split(",")[0] not in ("max", "min"):
                assert (error.op, error.coordinates) == (x, {"A": 1, "B": 0}), label
            followed += 1
    assert followed


def test_in_a_container_the_line_is_where_the_layer_was_made(checking):
    first = neon.Affine(neon.ConstantInit(1), 2)
    second = neon.Activation(ng.exp)
    x = ng.placeholder({"N": 3, "F": 4})

    error = failure(checking.computation(neon.Sequential([first, second])(x), x), ONES * 50)

    assert "second = neon.Activation(ng.exp)" in str(error)


def test_a_failed_step_uses_up_no_random_numbers(checking):
    dropped = ng.jit(lambda x: ng.dropout(ng.log(x), 0.5) + ng.log(x))
    ng.seed(0)
    expected = dropped(2 * ONES)
    ng.seed(0)

    failure(dropped, -ONES)

    assert_array_equal(dropped(2 * ONES), expected)


def test_coordinates_and_arguments_are_in_the_users_terms(checking):
    product = failure(ng.jit(lambda a: a @ a.T), but_for((1, 0), 1e30))
    argument = failure(ng.jit(lambda a, b: a + b), ONES, but_for((1, 0), np.nan))

    assert product.coordinates == {0: 1, 1: 1}
    assert "began at tensor 1 among the arguments" in str(argument)
