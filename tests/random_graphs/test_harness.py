"""The random-graph test must notice small faults, forgive rounding, and reach every op."""

import dataclasses
import inspect
import random
import re

import numpy as np
import pytest

import ngraph as ng
from ngraph import draws, ir
from ngraph.op_graph import op_graph
from ngraph.ops.elementwise import functions
from ngraph.ops.rules import per_input
from ngraph.tracing import loops
from tests.random_graphs import backends
from tests.random_graphs.agreement import Disagreement, check_agreement
from tests.random_graphs.differences import WrongDerivative, check_derivatives
from tests.random_graphs.generate import random_program
from tests.random_graphs.inputs import fed, variable
from tests.random_graphs.program import Program, Statement, shortened
from tests.random_graphs.rounding import watching
from tests.random_graphs.unrolled import check_unrolled

# These declare, wrap or annotate, and compute nothing.
NOT_OPS = {
    *("as_op", "as_ops", "computation", "make_axes", "metadata", "seed", "with_op_metadata"),
    *("PrintOp", "persistent_tensor", "placeholder", "temporary", "clear_caches"),
    *("__getattr__", "default_transformer", "name_scope", "slice_axis", "to_networkx"),
    *("autocast", "disable_jit"),
}


@pytest.fixture
def skewed(monkeypatch):
    """Registers a back end whose `tanh` is too large by some float32 epsilons."""

    def register(epsilons, name="skewed"):
        def skew(node, inputs, value):
            is_tanh = node.primitive == ir.Map("tanh")
            return value * np.float32(1 + epsilons * 2.0**-23) if is_tanh else value

        def allocate():
            transformer = backends.reference()
            honest = transformer.computation
            transformer.computation = lambda *args: watched(honest(*args))
            return transformer

        def watched(computation):
            def call(*arguments):
                with watching(skew):
                    return computation(*arguments)

            return call

        monkeypatch.setitem(backends.BACKENDS, name, allocate)

    return register


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*so the derivative is zero")
def test_every_op_has_a_recipe():
    programs = (random_program(random.Random(seed), ("numpy",)) for seed in range(600))
    used = {name for program in programs for name in re.findall(r"(\w+)\(", program.source)}
    listed = [inspect.getmembers(module, inspect.isfunction) for module in (op_graph, ng)]
    public = {name for members in listed for name, _ in members} | set(ng.linalg.__all__)
    public |= {*ng.special.__all__, *draws.__all__}

    assert public - used - NOT_OPS == set()


def test_an_error_of_twenty_epsilons_is_found(skewed):
    skewed(20)

    with pytest.raises(Disagreement, match="skewed: result 0 after call 1"):
        check_agreement([ng.tanh(fed({"A": 5}, "float32", "smooth", 0))], ["skewed"])


def test_an_error_in_state_alone_is_found(skewed):
    skewed(20)
    w = variable({"A": 5}, "float32", "smooth", 0)

    with pytest.raises(Disagreement, match="the variable"):
        check_agreement([ng.assign(w, ng.tanh(w))], ["skewed"])


def test_magnified_rounding_is_forgiven_but_other_elements_are_still_checked(skewed):
    y = ng.tanh(fed({"A": 50}, "float32", "coarse", 0))
    steps = ng.floor(y / np.nextafter(np.tanh(np.float32(1)), np.float32(2)))
    skewed(2)
    check_agreement([steps], ["skewed"])

    skewed(2**21)
    with pytest.raises(Disagreement):
        check_agreement([steps], ["skewed"])


def test_one_bit_between_thread_counts_is_found(skewed):
    skewed(0, "threads1")
    skewed(1, "threads2")
    y = ng.tanh(fed({"A": 5}, "float32", "smooth", 0))

    with pytest.raises(Disagreement, match="threads1 and threads2: the bits"):
        check_agreement([y], ["threads1", "threads2"])


def test_a_slope_wrong_by_a_millionth_is_found(monkeypatch):
    x = fed({"A": 5}, "float64", "smooth", 0)
    assert check_derivatives([ng.sin(x)]) == [True]

    wrong = per_input(lambda t, y, x: t * ng.cos(x) * (1 + 1e-6))
    monkeypatch.setattr(functions, "SIN", dataclasses.replace(functions.SIN, jvp=wrong))
    with pytest.raises(WrongDerivative):
        check_derivatives([ng.sin(x)])


def test_a_kink_confirms_nothing():
    assert check_derivatives([ng.relu(fed({"A": 99}, "float64", "coarse", 0))]) == [False]


def test_a_failing_program_is_shortened_and_kept(skewed, tmp_path):
    skewed(1000)
    leaf = "fed({'A': 5}, 'float32', 'smooth', 0)"
    lines = {"a": leaf, "b": "ng.sin(a)", "c": "ng.tanh(b)", "d": "c + a", "e": "b * b"}
    statements = [Statement(n, f"{n} = {line}", f"{n} = {leaf}") for n, line in lines.items()]
    statements[0] = Statement("a", f"a = {leaf}")
    program, path = Program(tuple(statements), ("d", "e"), ("numpy", "skewed")), tmp_path / "p.py"
    with pytest.raises(Disagreement) as caught:
        program.run(path)
    assert path.read_text() == program.source

    shortened(program, caught.value, path)

    assert path.read_text().splitlines()[-3:] == [
        f"b = {leaf}",
        "c = ng.tanh(b)",
        "outcome = check_agreement([c], ['skewed'])",
    ]


def test_a_scan_that_runs_the_wrong_way_is_found(monkeypatch):
    def build(ng):
        xs, start = fed({"A": 3}, "float64", "smooth", 0), fed({}, "float64", "smooth", 1)
        carries, _ = ng.scan(
            lambda c, x: ([ng.sin(c[0]) + x[0]], []), [start], [xs], axis="A", reverse=True
        )
        return carries

    check_unrolled(build, ["numpy"])

    monkeypatch.setattr(ng, "scan", lambda *args, axis, reverse: loops.scan(*args, axis=axis))
    with pytest.raises(Disagreement):
        check_unrolled(build, ["numpy"])


def test_an_error_inside_a_loop_is_found(skewed):
    skewed(100)
    x = fed({"A": 5}, "float32", "smooth", 0)
    y, _ = ng.scan(lambda c, _: (ng.tanh(c), None), x, length=3)

    with pytest.raises(Disagreement):
        check_agreement([y], ["skewed"])


def test_a_change_of_order_confirms_nothing():
    assert check_derivatives([ng.sort(fed({"A": 99}, "float64", "coarse", 0), "A")]) == [False]
