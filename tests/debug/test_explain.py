import pickle
import re

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt


@pytest.fixture
def graph():
    x, w = ng.placeholder({"N": 8, "F": 5}), ng.variable({"F": 5, "H": 3})
    hidden = ng.tanh(ng.dot(x, w) * 1)
    total, _ = ng.scan(lambda c, h: (ng.sin(c + h), None), ng.zeros({"H": 3}), hidden, axis="N")
    return ng.computation(total, x), hidden


def test_the_ir_is_shown_after_each_pass(backend, graph):
    explanation = backend.add_computation(graph[0]).explain()

    lowered, simplified = (
        explanation.sections[f"Tensor IR {x}"] for x in ("as lowered", "after simplify")
    )
    assert ("'mul'" in lowered, "'mul'" in simplified) == (True, False)
    assert re.search(r"\n    %\d+ = float32\[3\] Map\(function='sin'\)", simplified)
    assert explanation.sections["Tensor IR after prune"] in explanation
    assert pickle.loads(pickle.dumps(explanation)).sections == explanation.sections


@pytest.mark.parametrize(("name", "code"), [("cpu", "LLVM IR"), ("gpu", "CUDA C++")])
def test_kernels_memory_and_code(graph, name, code):
    own = ngt.registry.transformer_class(name)
    sections = (own.without_device() or own()).explain(graph[0]).sections

    first = sections["Kernels"].split("kernel 1")[0]
    assert re.match(r"kernel 0: \S+ (8x3|3x8) over 5", first)
    assert f"test_explain.py:{graph[1].source.line}" in first
    assert "reads   argument0 float32[8, 5]" in first
    assert "repeat 8 times" in sections["Kernels"]
    assert re.search(rf" {8 * 3 * 4}  0-\d +t\d+ float32\[8, 3\]", sections["Memory plan"])
    assert ("__global__" if name == "gpu" else "define") in sections[code]


def test_the_page_leaves_the_state_alone(backend, tmp_path):
    count = ng.persistent_tensor([], initial_value=0, name="<b>count</b>")
    step = backend.computation(ng.assign(count, count + np.float32(1)))

    step.explain(html=tmp_path / "step.html")

    page = (tmp_path / "step.html").read_text()
    assert ("&lt;b&gt;count" in page, "<b>count" in page, backend.get(count)) == (True, False, 0)


def test_a_step_is_not_run_on_made_up_arguments_if_that_could_do_harm(tmp_path, capsys):
    x = ng.placeholder([])
    forever = ng.while_loop(lambda p: p < 100, lambda p: p * p, ng.PrintOp(x))
    step = ngt.allocate_transformer("cpu").computation(forever, x)

    step.explain(html=tmp_path / "without.html")
    assert not capsys.readouterr().out
    step.explain(2, html=tmp_path / "with.html")

    pages = [(tmp_path / f"{name}.html").read_text() for name in ("without", "with")]
    assert ["GFLOP/s" in page for page in pages] == [False, True]


def test_a_jitted_function_is_explained_without_running(backend):
    count = ng.variable([], initial_value=0)

    @ng.jit
    def step(x):
        count.value = count + ng.sum(ng.cos(x))

    assert ("'cos'" in step.explain(np.zeros(3)), count.value) == (True, 0)
