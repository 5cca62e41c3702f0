"""Random draws, prints, index errors and interrupts under transforms."""

import numpy as np
import pytest

import ngraph as ng
from tests.processes import run_python
from tests.tracing.helpers import assert_close, variable

pytestmark = pytest.mark.usefixtures("default")


def draw(*_, key=None):
    return ng.uniform(np.zeros(2), key=key)


def drawn_in_a_while_loop():
    def body(carry):
        return carry[0] + 1, ng.put(carry[1], 0, carry[0], draw())

    return ng.while_loop(lambda carry: carry[0] < 3, body, (0, np.zeros((3, 2))))[1]


def scan_of(f):
    return ng.scan(lambda *_: (None, f()), None, length=3)[1]


def map_of(f):
    return ng.vmap(lambda _: f())(np.zeros(3))


DRAWS = {
    "twice": lambda: ng.stack([draw(), draw()]),
    "scan": lambda: ng.stack([scan_of(draw), scan_of(draw)]),
    "while_loop": drawn_in_a_while_loop,
    "vmap": lambda: map_of(draw),
    "scan of vmap": lambda: scan_of(lambda: map_of(draw)),
    "vmap of scan": lambda: map_of(lambda: scan_of(draw)),
    "scan of scan": lambda: scan_of(lambda: ng.stack([scan_of(draw), scan_of(draw)])),
    "cond": lambda: scan_of(lambda: ng.cond(draw()[0] < 0.5, draw, draw)),
    "remat": lambda: scan_of(ng.remat(draw)),
}


@pytest.mark.parametrize("f", DRAWS.values(), ids=DRAWS)
def test_no_draw_repeats_until_the_seed_does(f):
    jitted = ng.jit(f)
    ng.seed(1)
    first, second = jitted(), jitted()
    ng.seed(1)

    assert len(np.unique([first, second])) == 2 * first.size
    assert np.array_equal(jitted(), first)


def test_a_draw_with_a_key_is_pure():
    keys, keyed = ng.split_key(ng.key(0), 3), ng.jit(lambda key: draw(key=key))
    expected = np.array([keyed(key) for key in keys])

    assert len(np.unique(expected)) == 6
    assert_close(ng.vmap(keyed)(keys), expected, 0)
    assert_close(ng.scan(lambda _, key: (None, keyed(key)), None, keys)[1], expected, 0)
    assert_close(scan_of(lambda: keyed(keys[0])), [expected[0]] * 3, 0)
    assert_close(ng.jit(lambda key: ng.vmap(keyed)(ng.split_key(key, 3)))(ng.key(0)), expected, 0)


WRAPPERS = {
    "scan": lambda f: lambda x: ng.scan(lambda h, _: (f(h), None), x, length=3)[0],
    "while_loop": lambda f: lambda x: ng.while_loop(lambda h: True, f, x, max_steps=3),
    "cond": lambda f: lambda x: ng.cond(x > 0, f, f, x),
    "remat": ng.remat,
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_the_backward_pass_sees_the_draws_of_the_forward_pass(wrap):
    gradient, value = ng.grad(wrap(lambda x: x * draw()[0]), return_value=True)(np.float64(1))

    assert 0 < value < 1
    assert_close(gradient, value)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_second_gradient_prints_each_step_once(capsys, name):
    ng.grad(ng.grad(WRAPPERS[name](lambda x: ng.PrintOp(x, "at") ** 2)))(np.float64(2))

    steps = 3 if name in ("scan", "while_loop") else 1
    assert capsys.readouterr().out.splitlines() == ["at 2.0", "at 4.0", "at 16.0"][:steps]


def test_prints_keep_program_order_even_if_unused(capsys):
    def body(_, n):
        ng.cond(n % 2, lambda: ng.PrintOp(n, "odd"), lambda: ng.PrintOp(n, "even"))
        ng.PrintOp(7, "fixed")
        return None, None

    @ng.jit
    def f(ns):
        ng.PrintOp(ns, "before")
        ng.scan(body, None, ns)
        ng.PrintOp(ns[0], "after")

    f(np.arange(2))
    lines = ["before [0 1]", "even 0", "fixed 7.0", "odd 1", "fixed 7.0", "after 0"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_graph_loop_prints_on_each_call(default, capsys):
    xs = ng.placeholder({"T": 2})
    total = ng.scan(lambda total, x: (total + ng.PrintOp(x), None), 0.0, xs)[0]
    f = default.computation([total, ng.deriv(total, xs)], xs)
    f([1, 2])
    f([3, 4])

    assert capsys.readouterr().out.split() == ["1.0", "2.0", "3.0", "4.0"]


def test_a_bad_index_among_the_inputs_of_a_scan_is_found_before_any_write():
    total = variable(0.0)

    def body(_, n):
        total.value += ng.take(np.arange(3.0), 0, n)
        return None, None

    f = ng.jit(lambda ns: ng.scan(body, None, ns))
    with pytest.raises(IndexError, match=r"index 3 is outside.*take") as caught:
        f(np.array([1, 2, 3]))

    assert "partial" not in str(caught.value)
    assert total.value == 0
    f(np.array([1, 2, -1]))
    assert total.value == 5


def test_a_bad_index_that_a_loop_computes_ends_the_loop():
    @ng.jit
    def chase(table):
        return ng.while_loop(lambda n: n != 0, lambda n: table[n], np.int64(1))

    with pytest.raises(IndexError, match=r"(?s)index 9 is outside.*test_effects.py.*partial"):
        chase(np.array([0, 2, 9]))
    assert chase(np.array([0, 2, 0])) == 0


def test_a_bad_index_in_code_that_does_not_run_is_harmless():
    @ng.jit
    def f(table, n):
        looped = ng.while_loop(lambda x: x < 0, lambda x: x + table[n], table[0])
        scanned = ng.scan(lambda x, _: (x + table[n], None), table[0], length=0)[0]
        return looped, scanned, ng.cond(n < 2, lambda: table[n], lambda: -1.0)

    assert f(np.ones(2), 5) == (1, 1, -1)


ENDLESS = """
import numpy as np
import ngraph as ng
from tests.interrupting import interrupt_the_next_step

def step(x):
    return ng.sin(x) + 1

f = ng.jit(lambda x: {loop})
f(np.float32(-1))
try:
    interrupt_the_next_step()
    f(np.float32(1))
except KeyboardInterrupt:
    print("interrupted, then", f(np.float32(-2)))
"""


@pytest.mark.parametrize(
    "loop",
    [
        "ng.while_loop(lambda x: x > 0, step, x)",
        "ng.cond(x > 0, lambda: ng.scan(lambda x, _: (step(x), None), x, length=10**12)[0], "
        "lambda: x)",
    ],
    ids=["while_loop", "scan"],
)
def test_ctrl_c_ends_an_endless_loop_and_the_function_still_works(default, monkeypatch, loop):
    monkeypatch.setenv("NGRAPH_BACKEND", default.transformer_name)

    outcome = run_python("-c", ENDLESS.format(loop=loop))

    assert outcome.stdout == "interrupted, then -2.0\n", outcome.stderr
