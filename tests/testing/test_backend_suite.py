"""The suite reaches the whole IR, finds faults, and serves a back end that is installed apart."""

import dataclasses
import inspect
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import pytest

from ngraph import ir
from ngraph.ir import scalar_functions
from ngraph.testing import BackendSuite
from ngraph.testing.backend_suite.base import DTYPES
from ngraph_numpy import NumPyExecutable, NumPyTransformer, interpreter, primitives

ROOT = Path(__file__).parents[2]


def failures(make_transformer, word=""):
    """The names of the suite's tests, of those with `word`, that fail under unittest."""
    suite = type("Suite", (BackendSuite, unittest.TestCase), {})
    suite.make_transformer = lambda self: make_transformer()
    names = [name for name in unittest.TestLoader().getTestCaseNames(suite) if word in name]
    result = unittest.TestSuite(map(suite, names)).run(unittest.TestResult())
    assert names and not result.skipped
    return [test.id() for test, _ in result.failures + result.errors]


def test_every_primitive_function_and_dtype_reaches_the_back_end():
    nodes = []

    class Watching(NumPyTransformer):
        def compile(self, program):
            functions = [program.function]
            for function in functions:
                nodes.extend(function.nodes)
                functions += [b for x in function.nodes for b in getattr(x.primitive, "bodies", ())]
            return super().compile(program)

    assert failures(Watching) == []
    seen = [node.primitive for node in nodes]
    classes = {x for x in vars(ir).values() if inspect.isclass(x) and issubclass(x, ir.Primitive)}
    assert set(map(type, seen)) == set(filter(dataclasses.is_dataclass, classes))
    functions = {x.function for x in seen if isinstance(x, ir.Map)}
    assert functions == {*scalar_functions.NUMPY_FORMS, "cast"}
    assert {x.function for x in seen if isinstance(x, ir.Reduce)} == {"add", "mul", "max", "min"}
    assert {node.dtype.name for node in nodes} == set(DTYPES)


def _sharing_bind(self, state, bind=NumPyExecutable.bind):
    if self._program.written:
        return bind(self, state)
    return lambda *given: self._interpreter([*given, *(cell.array for cell in state)])


def _forward_only(control, *rest, run=interpreter._run_control):
    is_scan = isinstance(control, ir.Scan)
    return run(dataclasses.replace(control, reverse=False) if is_scan else control, *rest)


def _storing(dims, adds, *inputs, scatter=primitives._scatter):
    return scatter(dims, False, *inputs)


def _zero_filled(shape, index, x, *fill, view=primitives._view):
    return view(shape, index, x, *map(np.zeros_like, fill))


FORMS = scalar_functions.NUMPY_FORMS


@pytest.mark.parametrize(
    ("word", "owner", "name", "fault"),
    [
        ("float_arithmetic", FORMS, "max", np.fmax),
        ("integer_arithmetic", FORMS, "mod", np.fmod),
        ("transcendental", FORMS, "expm1", lambda x: np.exp(x) - 1),
        ("casts", scalar_functions, "convert", lambda x, dtype: x.astype(dtype)),
        ("long_sum", primitives, "_accumulator", lambda dtype: dtype),
        ("lookups", primitives, "_scatter", _storing),
        ("pooling", primitives, "_view", _zero_filled),
        ("scans", interpreter, "_run_control", _forward_only),
        ("bad_index", ir.CheckIndices, "enforce", lambda self, indices: None),
        ("share_no_memory", NumPyExecutable, "bind", _sharing_bind),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_broken_back_end_fails(monkeypatch, word, owner, name, fault):
    (monkeypatch.setitem if owner is FORMS else monkeypatch.setattr)(owner, name, fault)
    assert failures(NumPyTransformer, word)


@pytest.mark.slow
def test_the_example_installs_and_passes_through_its_entry_point(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "examples" / "script_backend", source)
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    shutil.move(source / "test_script.py", tmp_path)
    shutil.rmtree(source)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))

    outcome = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-Werror", "test_script.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )

    count = sum(name.startswith("test_") for name in dir(BackendSuite))
    assert outcome.returncode == 0 and f"\n{count} passed in" in outcome.stdout, outcome.stdout
