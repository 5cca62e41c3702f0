"""The onnx package's own node tests, with their own tolerances.

To save time this leaves out the cases that spell an operator out in others, and back ends other
than numpy run one case of each operator. NGRAPH_ONNX_NODES=all runs everything everywhere.
"""

import os
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from ngraph.frontends.onnx import load
from ngraph.frontends.onnx.importing.registry import NEWEST_OPSET, OPERATORS

RUNS_ALL = os.environ.get("NGRAPH_ONNX_NODES") == "all"
PAGE = (Path(__file__).parents[3] / "docs" / "onnx.md").read_text(encoding="utf-8")
CLAIMED = {*OPERATORS, "Constant"}
REFUSED_TYPE = r"the type (string|sequence|optional|complex|float[468]e|u?int[24]\b)"


@pytest.fixture(scope="module")
def cases():
    state = np.random.get_state()
    with warnings.catch_warnings():
        # Making the cases overflows on purpose.
        warnings.simplefilter("ignore")
        every = load_model_tests(kind="node")
    np.random.set_state(state)
    return every


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def check(case, function):
    for inputs, outputs in case.data_sets:
        results = function(*map(as_array, inputs))
        results = results if isinstance(results, tuple | list) else [results]
        for actual, expected in zip(results, map(as_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                assert_array_equal(actual, expected)
            else:
                # ONNX's own runner allows bfloat16 this much.
                rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
                assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)


def is_justified(refusal, case):
    """Whether a refusal is one that the manual announces."""
    reasons = [line.strip().partition(":")[0] for line in str(refusal).splitlines()[1:]]
    if not reasons:
        return "training_dropout" in case.name and "its seed" in str(refusal)
    is_newer = max(entry.version for entry in case.model.opset_import) > NEWEST_OPSET
    return is_newer or all(
        re.match(REFUSED_TYPE, reason) or (" " not in reason and reason not in CLAIMED)
        for reason in reasons
    )


def outcome(case):
    try:
        check(case, load(case.model))
    except NotImplementedError as refusal:
        return "refused" if is_justified(refusal, case) else f"{case.name}: {refusal}"
    except Exception as error:
        if "_expanded" in case.name and not passes_in_reference(case):
            return "unreachable"
        return f"{case.name}: {error}"
    return "passed"


def passes_in_reference(case):
    """Some operators are spelt out in a form that rounds more than their cases allow."""
    reference = ReferenceEvaluator(case.model)
    try:
        check(case, lambda *xs: reference.run(None, dict(zip(reference.input_names, xs))))
    except AssertionError:
        return False
    return True


@pytest.mark.slow
def test_every_case_passes_or_is_refused_for_a_stated_reason(backend, cases):
    if not RUNS_ALL:
        cases = [case for case in cases if "_expanded" not in case.name]
    if not RUNS_ALL and backend.transformer_name != "numpy":
        cases = list({case.model.graph.node[0].op_type: case for case in cases[::-1]}.values())

    counts = Counter(map(outcome, cases))

    print(f"onnx {onnx.__version__}, {backend.transformer_name}: {dict(counts)} of {len(cases)}")
    assert counts.keys() <= {"passed", "refused", "unreachable"}
    assert counts["passed"] > 0.7 * len(cases)


def test_the_manual_lists_the_operators():
    listed = PAGE.partition("### Operators\n\n")[2].partition("\n\n")[0]

    assert set(re.findall(r"\w+", listed)) == CLAIMED
