"""The check of open lengths must notice its faults, and tell when nothing stays open."""

import numpy as np
import pytest

import ngraph as ng
from tests.random_graphs import backends
from tests.random_graphs.agreement import Disagreement
from tests.random_graphs.open_lengths import as_graph, check_open_lengths, through_jit
from tests.random_graphs.program import OpenProgram, Statement, shortened
from tests.random_graphs.varying import Varying, spelled

CALLS = [{"A": n} for n in (3, 0, 17, 1, 8)]
both_forms = pytest.mark.parametrize("form", [as_graph, through_jit])


def inputs(fed, A):
    return [fed({"A": A, "B": 2 * A + 1}, "float32", "smooth", 0)]


def check(form, build, name="numpy"):
    return check_open_lengths(form, inputs, lambda ng, x, A: [build(x)], [], CALLS, [name])


@pytest.fixture
def faulty(monkeypatch):
    """Makes `cpu` pass each first result through `change(result, transformer, earlier_shapes)`."""

    def register(change):
        def allocate():
            transformer, shapes = ng.transformers.allocate_transformer("cpu"), []
            honest = transformer.computation

            def changed(computation):
                def call(*arguments):
                    result = change(computation(*arguments)[0], transformer, shapes)
                    shapes.append(result.shape)
                    return [result]

                return call

            transformer.computation = lambda *args: changed(honest(*args))
            return transformer

        monkeypatch.setitem(backends.BACKENDS, "cpu", allocate)

    return register


@both_forms
def test_later_lengths_share_the_first_compilation(form):
    assert check(form, ng.tanh) == [True, True]


def test_a_length_that_is_fixed_shares_nothing():
    assert check(through_jit, lambda x: x * len(x.axes[0])) == [False, False]


def test_a_length_that_only_the_open_program_takes_is_found():
    def build(x):
        if type(length := x.axes[0].length) is int and length == 17:
            raise ValueError("too long")
        return x

    with pytest.raises(Disagreement, match="only the fixed program raises: too long"):
        check(through_jit, build)


@both_forms
def test_a_length_that_both_programs_refuse_shares_nothing(form):
    calls = [{"A": n} for n in (8, 3, 0, 17)]

    outcome = check_open_lengths(form, inputs, lambda ng, x, A: [x[5]], [], calls, ["numpy"])

    assert outcome == [False, True]


def test_an_op_that_no_result_needs_may_not_fit_an_open_axis():
    assert check(as_graph, lambda x: (x[5], ng.tanh(x))[1]) == [True, True]


def test_bits_that_depend_on_the_first_length_are_found(faulty):
    faulty(lambda y, _, shapes: np.nextafter(y, 9) if shapes[:1] == [(3, 7)] else y)

    with pytest.raises(Disagreement, match="cpu: the bits"):
        check(as_graph, ng.tanh, "cpu")


def test_memory_that_a_call_does_not_write_holds_nan(faulty):
    last_floats = []

    def look(y, transformer, shapes):
        [workspace] = transformer._workspaces
        if len(shapes) == len(CALLS) * 2 - 1:
            last_floats.append(workspace.memory[0][-4:].copy().view(np.float32)[0])
        return y

    faulty(look)
    check(as_graph, lambda x: x - ng.sum(x, over="A") * ng.sum(x, over="B"), "cpu")

    # The second order of calls runs without the filling.
    assert np.isnan(last_floats[0])


def test_a_failing_program_is_cut_down_to_one_call(faulty, tmp_path):
    faulty(lambda y, *_: y + np.float32(len(y) == 17))
    lines = {"x": "fed({'A': A}, 'float32', 'smooth', 0)", "a": "ng.sin(x)"}
    statements = tuple(Statement(name, f"{name} = {line}") for name, line in lines.items())
    program = OpenProgram(statements, ("a",), ("numpy", "cpu"), calls=tuple(CALLS))
    error = Disagreement("wrong", "cpu")

    short, _ = shortened(program, error, tmp_path / "p.py")

    assert (short.calls, short.backends) == (({"A": 17},), ("cpu",))


@pytest.mark.parametrize("formula", ["A", "3 * A + 2", "A * B", "A + B - 1", "(B + 2) // 3"])
def test_a_formula_is_found_from_its_values(formula):
    names = [Varying((5, 14, 19, 24), "A"), Varying((3, 21, 16, 29), "B")]
    values = [eval(formula, {"A": a, "B": b}) for a, b in zip(*(n.values for n in names))]

    assert spelled(values, names).at({"A": 100, "B": 77}) == eval(formula, {"A": 100, "B": 77})
