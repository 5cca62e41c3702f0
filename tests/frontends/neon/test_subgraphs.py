import gc
import weakref

import pytest

import ngraph as ng
from ngraph.frontends import neon
from ngraph.frontends.neon import ComputationalGraph, Layer, SubGraph, scope_ops


class Scale(Layer):
    metadata = {"depth": 3}

    @SubGraph.scope_op_creation
    def __call__(self, x):
        if not self.initialized:
            self.W = ng.variable(x.axes, initial_value=2, name="W", metadata={"label": "weight"})
            self.seen = ng.persistent_tensor(x.axes, name="seen")
        return ng.sequential([ng.assign(self.seen, x), (self.W * x).named("y")])


@pytest.fixture
def x():
    return ng.placeholder({"F": 2, "N": 3})


def test_a_layer_knows_its_parts(x):
    layer = Scale()
    assert not layer.initialized
    y = layer(x)

    assert layer.initialized and list(layer) == layer.ops
    assert layer.variables == {"W": layer.W} and layer.W.name == f"{layer.name}/W"
    assert layer.inputs == layer.placeholders == {x.name: x}
    assert layer.outputs == {"y": y.tensor}
    assert list(layer.side_effects.values()) == [y.args[0]]
    assert all(op.metadata["depth"] == 3 for op in layer)


def test_inputs_are_what_comes_from_outside_and_is_not_trained(x):
    doubled, weight, offset = x * 2, ng.variable([]), ng.constant(1)
    with scope_ops() as block:
        doubled * weight + offset + 5

    assert set(block.inputs.values()) == {doubled, offset}
    assert list(block.variables.values()) == [weight]


def test_scopes_nest_and_selectors_follow_them(x):
    graph, inner = ComputationalGraph(), Scale()
    outer = neon.Sequential([inner, neon.Bias(1)])
    computation = ng.computation(outer(x), x)
    path = f"{outer.name}/{inner.name}"

    assert outer.variables[f"{inner.name}/W"] is graph.variables[f"{path}/W"] is inner.W
    assert graph.scopes[path].ops == inner.ops and graph.scopes[outer.name].ops == outer.ops
    assert list(graph.computations.values()) == [computation]
    assert graph.select(inner.name) == graph.select("[depth=3]") == inner.ops
    assert graph.select("[depth]") == graph.select(f"{outer.name} > {inner.name}") == inner.ops
    assert graph.select(f"{outer.name} .weight") == graph.select("#W") == [inner.W]
    assert graph.select(".bias, .weight") == [inner.W, outer.layers[1].W]
    assert graph.select(f"{inner.name} .bias") == []
    with pytest.raises(ValueError, match="not a CSS selector"):
        graph.select("[")


def test_a_block_reuses_its_scope_and_sets_the_mode(x):
    metadata, before = {"key": "value"}, x + 1
    with scope_ops("block", mode="test", metadata=metadata) as first:
        y = (before * 2).named("y")
        assert first.ops == []
    with scope_ops("block") as second:
        z = (y * 2).named("z")

    assert (y.name, z.name, list(second.outputs)) == ("block/y", "block/z", ["z"])
    assert y.metadata == {"key": "value", "mode": "test"} and metadata == {"key": "value"}
    assert list(first.modes) == ["test"] and {x, before, y} <= set(first.modes["test"].ops)


def test_calling_super_opens_the_scope_once(x):
    class Doubled(Scale):
        @SubGraph.scope_op_creation
        def __call__(self, x):
            return 2 * super().__call__(x)

    layer = Doubled()
    layer(x)
    assert layer.W.name == f"{layer.name}/W" and len(set(layer.ops)) == len(layer.ops)


def test_a_graph_records_beyond_the_block_it_was_made_in_and_only_while_it_lives(x):
    with scope_ops():
        graph = ComputationalGraph()
    y = x + 1
    assert y in graph.ops

    reference = weakref.ref(y)
    del graph, y
    gc.collect()
    assert reference() is None


def test_inference_mode_marks_ops_and_ends_with_an_exception(x):
    with pytest.raises(KeyError), Layer.inference_mode_on():
        with Layer.inference_mode_on():
            pass
        assert Layer.inference_mode and (x + 1).metadata["mode"] == "inference"
        raise KeyError
    assert not Layer.inference_mode and "mode" not in (x + 1).metadata


def test_containers_of_ops_merge_and_filter(x):
    y = x + 1
    both = neon.Container({"x": x}, {"y": y}).add(neon.Container(outputs={"z": x}))

    assert (both.inputs, both.outputs) == ({"x": x}, {"y": y, "z": x})
    part = both.subset([], ["z"])
    assert (part.inputs, part.outputs, neon.Container().inputs) == ({}, {"z": x}, {})


def test_a_layer_keeps_its_scope_in_a_block_that_records_for_it(x):
    layer = Scale()
    with scope_ops("around", subgraph=layer):
        layer(x)
    assert layer.W.name == f"around/{layer.name}/W" and layer.W.metadata["depth"] == 3


def test_a_star_import_brings_no_submodules():
    assert {"ax", "LSTM", "Saver", "make_axes"} <= set(neon.__all__)
    assert "logging" not in neon.__all__
