"""Files that the release wrote give the results that it got from them.

`tools/release` wrote the files in `saved/` with the release. They do not change.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import ngraph as ng
from tools.release import runs

SAVED = Path(__file__).parent / "saved"
EXPECTED = json.loads((SAVED / "expected.json").read_text())
# The arithmetic is float32, and its order differs between back ends and machines.
TOLERANCE = 1e-5


def files_of(recipe):
    return SAVED / f"{recipe}.npz", SAVED / runs.RECIPES[recipe][0]


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        is_text = np.asarray(values).dtype.kind == "U"
        assert found[name] == (values if is_text else pytest.approx(values, rel=TOLERANCE)), name


@pytest.mark.parametrize("recipe", EXPECTED["recipes"])
def test_a_recipe_predicts_as_at_the_release(backend, recipe):
    found = runs.predictions(*files_of(recipe))

    assert_same(found, EXPECTED["recipes"][recipe]["predictions"])


@pytest.mark.parametrize("recipe", EXPECTED["recipes"])
def test_a_recipe_resumes_as_at_the_release(backend, recipe, tmp_path):
    found = runs.resume(recipe, *files_of(recipe), tmp_path)

    assert_same(found, EXPECTED["recipes"][recipe]["resumed"])


@pytest.mark.parametrize("kind", ["tree", "saver"])
@pytest.mark.parametrize("optimizer", EXPECTED["neon"])
def test_a_neon_optimizer_resumes_as_at_the_release(backend, optimizer, kind):
    path = SAVED / f"neon-{optimizer}-{kind}.npz"

    with backend.as_default():
        run = runs.NeonRun(optimizer)
        if kind == "tree":
            ng.load(path, run.tree)
        else:
            ng.Saver().restore(backend, run.step, path)

        assert run.losses(3) == pytest.approx(EXPECTED["neon"][optimizer], rel=TOLERANCE)


def test_a_pickled_module_keeps_its_variables_and_constants(backend):
    module = pickle.loads((SAVED / "module.pickle").read_bytes())

    assert list(module.train_vars()) == ["named", "positional"]
    assert module.inner.tied is module.named and module.named.axes.names == ("F",)
    assert (module.count.value, module.count.dtype) == (7, np.int32)
    results = [module.named * module.scale * module.half, module.positional @ np.float32([1, 10])]
    assert [x.tolist() for x in backend.computation(results)()] == [[15, 200], [21, 43]]


def test_pickled_optimizers_keep_their_momentum(backend):
    with backend.as_default():
        w, grouped, v, legacy = pickle.loads((SAVED / "optimizers.pickle").read_bytes())

        grouped.update({"w": w}, {"w": np.float32([2, 2])})
        backend.computation(legacy(ng.sum(2 * v)))()

        # [1, 2], less 0.5 * 2 before the pickle and 0.5 * (0.5 * 2 + 2) after it.
        assert w.value.tolist() == v.value.tolist() == [-1.5, -0.5]
        assert grouped.step.value == 2


def test_pickled_functions_are_found():
    held = pickle.loads((SAVED / "functions.pickle").read_bytes())

    assert "tanh" in held
    assert [name for name, x in held.items() if x is not getattr(ng, name)] == []
