"""Going on in another process, and from files of earlier releases."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import ngraph as ng
from ngraph import optim
from tests.processes import KILLED

HERE = Path(__file__).parent

RUN = """
import os, sys
import numpy as np
import ngraph as ng
from ngraph import optim

kind, path, dies_at = sys.argv[1:]
resumes = os.path.exists(path)
np.random.seed(resumes)
if kind == "tree":
    ng.seed(resumes)
x, y = np.linspace(-1, 1, 48).reshape(16, 3), np.linspace(0, 1, 16)
F, H, N = ng.make_axis(3, "F"), ng.make_axis(8), ng.make_axis(4, "N")
w, v = (ng.variable(a, initial_value=np.random.normal(size=a.lengths)) for a in (F + H, ng.Axes(H)))
inputs, targets = ng.placeholder([N, F]), ng.placeholder([N])
cost = ng.square(ng.dot(v, ng.dropout(ng.tanh(ng.dot(w, inputs)), 0.5)) - targets)
opt = optim.Adam(lambda n: 0.1 / (1 + n))
tree, t = {"w": w, "v": v, "opt": opt}, ng.default_transformer()
if resumes and kind == "tree":
    ng.load(path, tree)
computation = ng.computation(opt(cost), inputs, targets)
step = t.add_computation(computation)
if resumes and kind == "saver":
    ng.Saver().restore(t, computation, path)
first = opt.step.value
for n in range(first, 6):
    picks = np.random.permutation(16)[:4]
    step(x[picks], y[picks])
    if n == int(dies_at):
        os.kill(os.getpid(), 9)
    ng.save(path, tree) if kind == "tree" else ng.Saver().save(path, False, t, computation)
print(first, w.value.tobytes().hex() + v.value.tobytes().hex())
"""


@pytest.mark.parametrize(("kind", "name"), [("tree", "cpu"), ("saver", "numpy")])
def test_a_killed_run_ends_bit_for_bit_where_an_unbroken_one_does(tmp_path, kind, name):
    def run(file, dies_at=-1):
        command = [sys.executable, "-c", RUN, kind, tmp_path / file, str(dies_at)]
        env = {**os.environ, "NGRAPH_BACKEND": name}
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)

    first, unbroken = run("a.npz").stdout.split()
    assert first == "0" and run("b.npz", dies_at=3).returncode == KILLED

    assert run("b.npz").stdout.split() == ["3", unbroken]


def version_1_model():
    """The files hold this after `ng.seed(1)` and one step with a gradient of 1 and 2."""
    A, B = ng.make_axis(2, "A"), ng.make_axis(3, "B")
    return {
        "w": ng.variable([A], name="kept/w"),
        "table": ng.persistent_tensor([B, A], np.int32, name="kept/table"),
        "half": ng.persistent_tensor([ng.make_axis(2)], ml_dtypes.bfloat16, name="kept/half"),
    }, optim.EMA(optim.SGD(0.5, momentum=0.5), 0.75)


def version_1_step(model, opt):
    step = opt.apply_gradients([(ng.constant([1, 2], model["w"].axes), model["w"])])
    return ng.computation([step, *model.values()])


@pytest.mark.parametrize("kind", ["tree", "saver"])
def test_format_version_1_opens(backend, kind):
    model, opt = version_1_model()
    path = HERE / f"version-1-{kind}.npz"

    with backend.as_default():
        if kind == "tree":
            assert ng.load(path, {"model": model, "opt": opt}) == {"epoch": 3, "classes": ["é"]}
        else:
            ng.Saver().restore(backend, version_1_step(model, opt), path)

        assert model["w"].value.tolist() == [-0.5, -1]
        assert model["table"].value.tolist() == [[0, 3], [1, 4], [2, 5]]
        assert model["half"].value.tolist() == [1.5, -256]
        assert opt.get_slot(model["w"], "ema").value.tolist() == [-0.125, -0.25]
        assert opt.step.value == opt.inner.step.value == 1
        assert np.random.rand() == np.random.RandomState(2).rand()
        draw = backend.computation(ng.uniform((2,)))
        resumed = draw().tolist()
        ng.seed(1)
        assert resumed == draw().tolist()
        backend.add_computation(version_1_step(model, opt))()
        assert model["w"].value.tolist() == [-1.25, -2.5]
