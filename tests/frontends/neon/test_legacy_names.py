import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.frontends import neon
from ngraph.util import legacy

ROOT = Path(__file__).parents[3]


def test_a_contiguous_op_is_its_operand(run):
    A, B = ng.make_axis(2), ng.make_axis(3)
    x, value = ng.placeholder([A, B], np.float64), np.arange(6.0).reshape(2, 3)
    y = ng.ContiguousOp(ng.axes_with_order(x, [B, A]), name="dense")

    result, slope = run([y, ng.deriv(ng.sum(y * y), x)], {x: value})

    assert (y.unscoped_name[:5], result.dtype) == ("dense", np.float64)
    assert_array_equal(result, value.T)
    assert_array_equal(slope, 2 * value)


def test_a_contiguous_op_can_be_traced(default):
    assert ng.jit(ng.vmap(ng.ContiguousOp))(np.array([[1, 2]])).tolist() == [[1, 2]]


def test_the_flags_of_storage_have_their_private_names():
    x, w = ng.placeholder(()), ng.variable(())
    assert (x._is_placeholder, w._is_placeholder, (x + w)._is_placeholder) == (True, False, False)
    assert w._is_persistent and w._is_input and ng.constant(1)._is_constant

    w._is_trainable = False

    assert not (x * w).variables()


@pytest.mark.parametrize("make", [ngt.allocate_transformer, ngt.make_transformer_factory])
def test_a_missing_back_end_names_its_successor(make):
    with pytest.raises(ValueError, match=r"'hetr'.*DataParallel"):
        make("hetr")


@pytest.mark.parametrize("path", legacy.PATHS)
def test_a_missing_module_names_its_successor(path):
    package, _, name = path.rpartition(".")
    for line in (f"import {path}", f"from {path} import x", f"from {package} import {name}"):
        with pytest.raises(ImportError, match=re.escape(legacy.PATHS[path])):
            exec(line)


def test_a_missing_attribute_names_its_successor():
    for module, name in [(neon, "aeon_shim"), (neon.data, "tsp"), (neon.data, "LSUN")]:
        with pytest.raises(AttributeError, match="ArrayIterator"):
            getattr(module, name)
    assert not hasattr(neon, "nothing")


def test_the_manual_lists_all_that_is_missing():
    page = (ROOT / "docs" / "legacy.md").read_text()
    names = [*legacy.BACK_ENDS, *(path.rpartition(".")[2] for path in legacy.PATHS)]

    assert [name for name in names if f"{name}`" not in page] == []
    assert "[run unchanged](docs/legacy.md)" in (ROOT / "README.md").read_text()
