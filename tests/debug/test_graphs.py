import io
import itertools
import subprocess
import sys
from xml.etree import ElementTree

import networkx
import numpy as np
import pytest

import ngraph as ng
from ngraph.debug import outline
from ngraph.debug.layout import lay_out


def texts(shown):
    return [x.text for x in ElementTree.fromstring(shown._repr_svg_()).findall(".//{*}text")]


def test_ops_are_nodes_with_an_edge_from_each_operand():
    x = ng.placeholder({"N": 4}, name="pixels")
    with ng.name_scope("layer") as scope:
        w = ng.variable({"N": 4})
        product, line = x * w, sys._getframe().f_lineno
    y = ng.tanh(product)

    graph = ng.to_networkx(y)

    assert set(graph.edges) == {(x, product), (w, product), (product, y)}
    assert graph.nodes[product] == {
        "name": product.name,
        "kind": "multiply",
        "dtype": "float32",
        "axes": "[N=4]",
        "scope": scope.name,
        "source": f"{__file__}:{line}",
    }
    assert [graph.nodes[op]["kind"] for op in (x, w)] == ["placeholder", "variable"]
    for ops in ([y, None], {"y": y}, {y}, iter([[y], product])):
        assert set(ng.to_networkx(ops).edges) == set(graph.edges)
    assert not ng.to_networkx([])


def test_a_computation_brings_its_unused_parameters():
    x, unused = ng.placeholder(()), ng.placeholder(())
    step = ng.computation(y := ng.exp(x), x, unused)
    compiled = ng.transformers.allocate_transformer("numpy").add_computation(step)

    assert set(ng.to_networkx(compiled)) == set(ng.to_networkx(step)) == {x, unused, y, step}
    assert texts(compiled) == texts(step)


def test_a_training_step_with_a_loop_is_acyclic_and_can_be_exported():
    x, w = ng.placeholder({"T": 3}), ng.variable(())
    last, _ = ng.scan(lambda h, x: (ng.sin(h * w + x), None), ng.zeros(()), x, axis="T")
    graph, file = ng.to_networkx(ng.optim.Adam(0.1)(last)), io.BytesIO()

    networkx.write_graphml(graph, file)

    assert networkx.is_directed_acyclic_graph(graph)
    assert {"scan", "sin", "cos", "assign"} <= {kind for _, kind in graph.nodes(data="kind")}
    assert len(networkx.parse_graphml(file.getvalue().decode())) == len(graph)


@pytest.mark.parametrize("wrong", ["x", 3, np.ones(2), [np.exp]])
def test_what_is_no_graph_is_refused(wrong):
    with pytest.raises(ValueError, match="a graph is made of ops"):
        ng.to_networkx(wrong)


def test_a_derivative_counts_as_in_the_scope_of_its_op_but_keeps_its_name():
    x = ng.placeholder(())
    with ng.name_scope("wave") as scope:
        y = ng.sin(x)
    graph = ng.to_networkx(ng.deriv(y, x))

    [cos] = [op for op, kind in graph.nodes(data="kind") if kind == "cos"]
    assert graph.nodes[cos]["scope"] == scope.name and cos.scope is None


def test_importing_loads_no_optional_library():
    code = (
        "import sys; sys.modules['pytest'] = None; import ngraph\n"
        "assert not {'networkx', 'xml', 'logging', 'safetensors'} & set(sys.modules)\n"
        "from ngraph.testing import BackendSuite"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_small_graph_is_drawn_op_by_op_with_names_as_text():
    x = ng.placeholder({"<i>": 2, "late": None}, name="<script>&\0\udc80")
    y = ng.exp(x) * 2.5

    shown = texts(y)

    assert {"%1 exp", "%2 multiply(·, 2.5)", "float32[<i>=2, late=?]"} <= set(shown)
    assert "<script>&\\x00\\udc80" in shown
    assert y._name is None


def test_a_huge_graph_gives_a_small_picture_that_says_what_it_leaves_out(monkeypatch):
    x = ng.placeholder(())
    for _ in range(5000):
        x = ng.tanh(x)

    assert "forward: 5,001 ops" in texts(x) and len(x._repr_svg_()) < 50_000
    monkeypatch.setattr(outline, "MOST_OPS", 1000)
    assert "The 1,000 ops nearest to the results, of a larger graph" in texts(x)


def test_a_computation_of_nothing_can_be_drawn():
    assert not any(texts(ng.computation([])))


@pytest.mark.parametrize("seed", range(20))
def test_boxes_never_overlap_and_every_arrow_joins_its_own(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(20, 200, (rng.integers(2, 30), 2)).tolist()
    arrows = sorted({(a, b) for a, b in rng.integers(0, len(sizes), (40, 2)).tolist() if a != b})
    arrows = arrows if seed % 2 else [(a, b) for a, b in arrows if a < b]

    layout = lay_out(sizes, arrows)

    for a, b in itertools.combinations(layout.boxes, 2):
        assert a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2
    assert all(x.width / 2 < x.x < layout.width - x.width / 2 for x in layout.boxes)
    for (start, end), (route, points_up) in zip(arrows, layout.routes, strict=True):
        assert all(a.y + a.height < b.y for a, b in itertools.pairwise(route))
        ends = [route[0], route[-1]][:: -1 if points_up else 1]
        assert ends == [layout.boxes[start], layout.boxes[end]]
        assert seed % 2 or not points_up
