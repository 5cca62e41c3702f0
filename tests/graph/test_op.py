import subprocess
import sys

import numpy as np
import pytest

import ngraph as ng
from ngraph.op_graph import op_graph

A, B = ng.make_axes({"A": 2, "B": 3})


def test_the_legacy_module_has_the_same_ops():
    assert (op_graph.dot, op_graph.Op, op_graph.AssignOp) == (ng.dot, ng.Op, ng.AssignOp)
    assert isinstance(ng.variable(()), op_graph.AssignableTensorOp)
    assert ng.op_graph.debug.PrintOp is ng.PrintOp


def test_importing_is_silent_and_reaches_the_subpackages():
    program = (
        "import logging, ngraph as ng; ng.testing.executor, ng.transformers.Transformer;"
        "print(logging.root.handlers, logging.root.level)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[] 30\n", "")


def test_shape_is_the_axes_and_dtype_is_numpys():
    y = ng.placeholder([A, B]) + 1
    assert y.shape == y.axes == A + B
    assert isinstance(y.dtype, np.dtype)
    assert not y.is_scalar and ng.sum(y).is_scalar


def test_args_are_the_operands():
    x, y = ng.placeholder(()), ng.variable(())
    assert (x * y).args == (x, y)


def test_tensor_looks_through_sequentials():
    x = ng.variable(())
    y = x + 1
    assert y.tensor is y
    assert ng.sequential([y, ng.sequential([y, x])]).tensor is x


def test_variables_and_placeholders_are_ordered_sets():
    v, w, p, q = ng.variable(()), ng.variable(()), ng.placeholder(()), ng.placeholder(())
    y = w * q + v * p * w + ng.persistent_tensor(())
    assert (list(y.variables()), list(y.placeholders()), len(y.variables())) == ([w, v], [q, p], 2)
    assert list(y.variables() & {v, p}) == list({v, p} & y.variables()) == [v]
    assert list(y.variables() | {p}) == [w, v, p]
    assert list(y.variables() - {w}) == [v]


@pytest.mark.parametrize(
    "build",
    [
        ng.assign,
        ng.greater,
        lambda x, y: ng.deriv(x * y, x),
        lambda x, y: ng.cross_entropy_binary(ng.sigmoid(x), y),
        lambda x, y: ng.cross_entropy_multi(ng.softmax(x), y),
    ],
)
def test_placeholders_are_listed_as_the_user_wrote_them(build):
    x, y = ng.placeholder(()), ng.placeholder(())
    result = build(x, y)
    assert tuple(result.placeholders()) == ng.computation(result, "all").parameters == (x, y)


def test_hash_and_truth_of_equality_are_identity():
    x, y = ng.constant(1), ng.constant(1)
    assert x == x and x != y and not bool(x == y) and x not in [y, None, "x"]
    assert len({x, y, x}) == 2


def test_equality_as_an_operand_or_result_compares_values(run):
    ids = ng.placeholder([B], np.int32)
    got = run([ids == 0, (ids != 0) * 5], {ids: [4, 0, 7]})
    assert [value.tolist() for value in got] == [[0, 1, 0], [5, 0, 5]]


def test_the_default_name_is_the_kind():
    assert ng.tanh(1.0).name.startswith("tanh")


def test_an_op_is_renamed_within_its_scope():
    with ng.name_scope("op_outer"), ng.name_scope("op_inner"):
        y = ng.constant(1) + 1
    assert y.named("y") is y
    assert (y.name, y.unscoped_name) == ("op_outer/op_inner/y", "y")
    assert y.scope.name == "op_outer/op_inner"
    assert ng.constant(1).scope is None


def test_the_outer_metadata_block_wins():
    with ng.metadata(layer="outer"), ng.metadata(layer="inner", step=1):
        y = ng.exp(1.0)
    assert y.metadata == {"layer": "outer", "step": 1}
    assert ng.exp(1.0).metadata == {}


def test_with_op_metadata_uses_the_class():
    class Layer:
        metadata = {"kind": "dense"}

        @ng.with_op_metadata
        def __call__(self, x):
            return x + 1

    assert Layer()(ng.constant(1)).metadata == {"kind": "dense"}


def test_unknown_metadata_is_harmless(run):
    with ng.metadata(device="gpu", device_id=("1", "2"), parallel=A):
        y = ng.constant(1) + 1
    assert run(y) == 2


def test_all_ops_collects_only_what_is_made_inside():
    before = ng.constant(1)
    with ng.Op.all_ops() as ops:
        inside = before + 1
    after = inside + 1
    assert [op in ops for op in (before, inside, after)] == [False, True, False]


def test_ordered_ops_lists_dependencies_first():
    x = ng.variable(())
    y = ng.exp(x)
    z = y * x
    assert ng.Op.ordered_ops([z, y]) == [x, y, z]
