import numpy as np
import pytest

import ngraph as ng
from ngraph import ir
from ngraph.graph.lowering import lower
from ngraph.ir import build
from ngraph.ir.passes import STANDARD_PASSES, run_passes
from ngraph.ir.passes.verify import MalformedIR, verify


def maps(result):
    program = run_passes(lower(ng.computation(result, "all")).program, STANDARD_PASSES)
    nodes = program.function.nodes
    return [(n.primitive.function, n.shape) for n in nodes if isinstance(n.primitive, ir.Map)]


def test_constants_fold_and_identities_vanish():
    x = ng.placeholder({"A": 3})

    assert maps(ng.negative(-x) * (ng.constant(3) - 2) / 1) == []


def test_small_powers_become_products():
    assert maps(ng.placeholder({"A": 3}) ** 3) == [("mul", (3,))] * 2


def test_a_function_of_a_broadcast_is_computed_before_it():
    x = ng.broadcast(ng.placeholder({"A": 3}), {"A": 3, "B": 5})

    assert maps(ng.exp(x)) == [("exp", (3,))]


def test_only_integers_times_zero_fold():
    assert maps(ng.placeholder({"A": 3}, "int32") * 0) == []
    assert maps(ng.placeholder({"A": 3}) * 0) == [("mul", (3,))]


def test_the_verifier_names_the_pass_that_broke_a_node():
    x = build.parameter((3,), np.dtype("float32"))
    broken = build.node(ir.Map("exp"), [x], (4,), x.dtype)

    with pytest.raises(MalformedIR, match="after careless"):
        verify(ir.Function((x,), (broken,)), "careless")
