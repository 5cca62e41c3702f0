"""The values and effects of `scan`, `while_loop` and `cond`."""

import numpy as np
import pytest

import ngraph as ng
from tests.tracing.helpers import assert_close, counted, normal, variable

pytestmark = pytest.mark.usefixtures("default")


@pytest.fixture(params=["arrays", "jit"])
def call(request):
    """Calls a function on arrays, directly or compiled as a whole."""
    return lambda f, *args: (ng.jit(f) if request.param == "jit" else f)(*args)


def running_sum(total, x):
    return total + x, total + x


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_stacks_results_in_the_order_of_its_input(call, reverse):
    xs, body, order = normal(3, 4), counted(running_sum), -1 if reverse else 1
    total, sums = call(lambda xs: ng.scan(body, np.zeros(3), xs, axis=1, reverse=reverse), xs)

    assert_close(total, xs.sum(1))
    assert_close(sums, np.cumsum(xs.T[::order], axis=0)[::order])
    assert body.calls == 1


def test_scan_takes_trees_and_outer_ops(call):
    def f(xs, scale):
        def body(carry, x):
            a, b = carry["pair"]
            return {"pair": (b, a + x["u"] * scale)}, [a, None, {"v": x["v"], "fixed": scale}]

        return ng.scan(body, {"pair": (0.0, 1.0)}, xs)

    carry, (firsts, nothing, rest) = call(f, {"u": np.arange(3.0), "v": np.eye(3)}, np.float64(10))

    assert (carry, nothing) == ({"pair": (11, 20)}, None)
    assert_close(firsts, [0, 1, 0])
    assert_close(rest["v"], np.eye(3))
    assert_close(rest["fixed"], [10, 10, 10])


def test_a_scan_of_length_zero_gives_its_first_carry(call):
    calls = variable(0.0)

    def body(total, x):
        calls.value += 1
        return running_sum(total, x)

    total, sums = call(lambda xs: ng.scan(body, np.ones(2), xs), np.ones((0, 2)))

    assert_close(total, [1, 1])
    assert (sums.shape, calls.value) == ((0, 2), 0)


def test_storage_written_in_a_scan_is_carried(call):
    state = variable([1.0, 0.0])

    def body(_, x):
        ng.assign(state[1], state[1] + state[0])
        state.value *= 2
        return None, state

    carry, history = call(lambda: ng.scan(body, None, length=3))

    assert carry is None
    assert_close(history, [[2, 2], [4, 8], [8, 24]])
    assert_close(state.value, [8, 24])


def test_writes_before_in_and_after_nested_control_flow_are_in_order():
    w = variable(0.0)

    def inner(n):
        ng.cond(n % 2, lambda: ng.assign(w, w * 2), lambda: None)
        w.value += 1
        return n + 1

    @ng.jit
    def f():
        w.value = 1
        ng.scan(lambda _, n: (None, ng.while_loop(lambda i: i < n, inner, 0)), None, np.arange(4))
        seen = w.value
        w.value = -w
        return seen

    expected = 1
    for i in [0, 0, 1, 0, 1, 2]:
        expected = expected * (1 + i % 2) + 1
    assert (f(), w.value) == (expected, -expected)


@pytest.mark.parametrize(("init", "traces"), [(0.0, 1), (0, 2)])
def test_a_python_number_as_a_carry_takes_the_dtype_of_the_body(init, traces):
    body = counted(running_sum)
    total, sums = ng.scan(body, init, np.full(3, 0.5, np.float32))

    assert (total, total.dtype, sums.dtype, body.calls) == (1.5, np.float32, np.float32, traces)


def test_a_dtype_passes_from_carry_to_carry():
    def delay(c, x):
        return (c[0] + x, c[0], c[1]), c[2]

    carry, late = ng.scan(delay, (0.0, 0.0, 0.0), np.ones(4, np.float32))

    assert (carry, late.tolist()) == ((4, 3, 2), [0, 0, 0, 1])
    assert {x.dtype for x in (*carry, late)} == {np.dtype(np.float32)}


def test_a_counter_does_not_take_the_dtype_of_another_carry():
    _, counts = ng.scan(lambda c, x: ((c[0] + x, c[1] + 100), c[1]), (0, 0), np.ones(4, np.int8))

    assert counts.tolist() == [0, 100, 200, 300]


def test_a_python_integer_stays_an_integer_beside_integers():
    total, _ = ng.scan(running_sum, 0, np.arange(4, dtype=np.int32))

    assert (total, total.dtype) == (6, np.int32)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda c: [c["h"]], "should have a dict"),
        (lambda c: {"g": c["h"]}, "no entry 'h'"),
        (lambda c: {"h": c["h"][:1]}, "'h'.*axes differ"),
        (lambda c: {"h": c["h"].astype(np.float32)}, "'h'.*dtypes differ"),
    ],
)
def test_a_carry_and_both_branches_must_agree(step, message):
    init = {"h": np.ones(2)}

    with pytest.raises(ValueError, match=message):
        ng.scan(lambda c, _: (step(c), None), init, length=2)
    with pytest.raises(ValueError, match=message):
        ng.while_loop(lambda c: False, step, init)
    with pytest.raises(ValueError, match=message):
        ng.cond(True, lambda c: c, step, init)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ng.scan(running_sum, 0.0), "no length"),
        (lambda: ng.scan(running_sum, 0.0, length=-1), "length of a scan is -1"),
        (lambda: ng.scan(running_sum, 0.0, np.ones(2), length=3), "2 and 3"),
        (lambda: ng.scan(running_sum, 0.0, [np.ones(2), np.ones(3)]), "2 and 3"),
        (lambda: ng.scan(lambda c, x: c, 0.0, np.ones(2)), "pair"),
        (lambda: ng.jit(lambda n: ng.scan(running_sum, 0.0, length=n))(2), "static"),
        (lambda: ng.while_loop(lambda x: x < 1, lambda x: x + 1, np.ones(2)), "scalar"),
        (lambda: ng.while_loop(lambda x: x < 1, lambda x: x + 1, 0, 1.5), "max_steps"),
        (lambda: ng.cond(np.ones(2), lambda: 1, lambda: 2), "scalar"),
    ],
)
def test_misuse_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("start", "max_steps", "expected"),
    [(6, None, (1, 8)), (1, None, (1, 0)), (6, 3, (5, 3)), (6, 0, (6, 0)), (6, 20, (1, 8))],
)
def test_while_loop_gives_the_last_carry(call, start, max_steps, expected):
    test = counted(lambda c: c[0] != 1)
    body = counted(lambda c: (ng.where(c[0] % 2, 3 * c[0] + 1, c[0] // 2), c[1] + 1))

    assert call(lambda n: ng.while_loop(test, body, (n, 0), max_steps), start) == expected
    assert (test.calls, body.calls) == (1, 1)


def test_the_test_of_a_while_loop_reads_and_writes_storage(call):
    level, tests = variable(1.0), variable(0.0)

    def test(_):
        tests.value += 1
        return level < 10

    def body(_):
        level.value *= 2

    assert call(lambda: ng.while_loop(test, body, None)) is None
    assert (level.value, tests.value) == (16, 5)


@pytest.mark.parametrize(("pred", "expected"), [(True, 6), (0, 1), (-0.5, 6), (np.zeros(1), 1)])
def test_only_the_chosen_branch_writes(call, pred, expected):
    yes, no = variable(0.0), variable(0.0)

    def if_true(x, y):
        yes.value += 1
        return {"z": x * y}

    def if_false(x, y):
        no.value += 1
        return {"z": y - x}

    assert call(lambda p: ng.cond(p, if_true, if_false, 2.0, 3.0), pred) == {"z": expected}
    assert (yes.value, no.value) == (expected == 6, expected == 1)


def test_a_body_may_end_in_an_effect():
    w = variable(1.0)

    assert ng.scan(lambda _, x: (None, ng.assign(w, w + x)), None, np.ones(2)) == (None, None)
    assert ng.while_loop(lambda _: w < 10, lambda _: ng.assign(w, w * 2), None) is None
    assert ng.remat(lambda x: ng.doall([ng.assign(w, w + x)]))(1.0) is None
    assert w.value == 13


def test_an_effect_made_outside_a_body_is_not_dropped_in_silence():
    write = ng.assign(variable(1.0), 2)

    for branch in (lambda: write, lambda: ng.doall([write])):
        with pytest.raises(ValueError, match="no value"):
            ng.cond(True, branch, branch)


def test_a_scan_of_graph_ops_runs_along_an_axis_whose_length_comes_late(default):
    T, F = ng.make_axis(name="T"), ng.make_axis(name="F")
    xs = ng.placeholder([F, T])
    total, sums = ng.scan(running_sum, ng.zeros([F]), xs, axis=T)
    slope = ng.deriv(ng.sum(sums, out_axes=()), xs)

    assert sums.axes == T + F
    for F.length, T.length in [(2, 3), (1, 5), (2, 0)]:
        values = normal(F.length, T.length)
        results = default.computation([total, sums, slope], xs)(values)
        assert_close(results[0], values.sum(1), 1e-6)
        assert_close(results[1], values.cumsum(1).T, 1e-6)
        assert_close(results[2], np.tile(np.arange(T.length, 0, -1), (F.length, 1)))


def test_an_axis_alone_gives_a_scan_its_length(default):
    T, x = ng.make_axis(name="T"), ng.placeholder([])
    _, powers = ng.scan(lambda p, _: (p * x, p), 1.0, axis=T)
    T.length = 4

    assert powers.axes.names == ("T",)
    assert_close(default.computation(powers, x)(2), [1, 2, 4, 8])


def test_while_loop_and_cond_on_graph_ops_match_axes_by_name(default):
    A, B = ng.make_axis(name="A"), ng.make_axis(name="B")
    x, y, flag = ng.placeholder([A, B]), ng.placeholder([B, A]), ng.placeholder([])
    grown = ng.while_loop(lambda h: ng.max(h) < 5, lambda h: h + y, x)
    chosen = ng.cond(flag, lambda: grown, lambda: y)
    A.length, B.length = 2, 3
    f, step = default.computation(chosen, flag, x, y), np.arange(6).reshape(3, 2) / 2

    assert_close(f(1, 0, step), 2 * step.T)
    assert_close(f(0, 0, step), step.T)


def test_late_lengths_that_disagree_are_an_error_when_compiled(default):
    short, long = ng.make_axis(name="T"), ng.make_axis(name="T")
    a, b = ng.placeholder([short]), ng.placeholder([long])
    results = [
        ng.scan(lambda c, x: (c + x[0] * x[1], None), 0.0, (a, b), axis=short)[0],
        ng.while_loop(lambda h: ng.sum(h) < 1, lambda h: b, a),
        ng.cond(ng.sum(a), lambda: a, lambda: b),
    ]
    short.length, long.length = 2, 3

    for result in results:
        with pytest.raises(ValueError, match=r"(?s)2.*3|3.*2"):
            default.computation(result, a, b)


def test_the_writes_of_a_graph_loop_keep_their_place_in_a_sequential(default):
    total, xs = ng.variable([]), ng.placeholder({"T": 3})

    def body(_, x):
        total.value += x
        return None, total

    sums = ng.scan(body, None, xs)[1]
    step = ng.sequential([ng.assign(total, 10), sums, ng.assign(total, total * 2), sums])

    assert_close(default.computation(step, xs)([1, 2, 3]), [11, 13, 16])
    assert default.get(total) == 32


def test_equal_loops_run_once_and_unequal_ones_do_not(backend):
    def total(xs, factor):
        return ng.scan(lambda carry, x: (carry * factor + x, None), ng.zeros([]), xs)[0]

    xs = ng.positional(given := ng.placeholder([ng.make_axis(3)]))
    step = backend.computation([total(xs, 2), total(xs, 2), total(xs, 3)], given)

    assert step([1, 2, 3]) == (11, 11, 18)
    assert sum(type(x.primitive).__name__ == "Scan" for x in step.program.function.nodes) == 2
