import gc
import os
import sys
from unittest import mock

import ml_dtypes  # noqa: F401  (tests give NumPy the name "bfloat16")
import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from tests.variants import BACKENDS

os.environ["NGRAPH_VERIFY"] = "1"
# The emulator has a cache of its own, which a run in the other order of threads can use.
if "EMULATED_TWINS" not in os.environ:
    os.environ["NGRAPH_CACHE_DIR"] = ""

# These have no wheels for Python 3.15, so pyproject.toml does not ask for them there.
WITHOUT_WHEELS = ["h5py", "onnxruntime"] if sys.version_info >= (3, 15) else []


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    for name in WITHOUT_WHEELS:
        if report.failed and f"No module named '{name}'" in report.longreprtext:
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {name}")
    return report


pytest_runtest_makereport = pytest_make_collect_report


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if any(item.callspec.params["backend"] in x.args for x in item.iter_markers("slow_on")):
            item.add_marker("slow")
    # A run on chosen back ends leaves out the tests that do not depend on those.
    if "NGRAPH_TEST_BACKENDS" in os.environ:
        items[:] = [
            item
            for item in items
            if "backend" in item.fixturenames
            or item.path.parent.name in ("device", "random_graphs")
        ]


def pytest_collection_finish():
    # Modules and test items live to the end, so the collector need not walk them again and again.
    gc.freeze()


@pytest.fixture(params=BACKENDS)
def backend(request):
    """A new transformer of each back end, which is also the process default during the test."""
    ngt.set_transformer_factory(ngt.make_transformer_factory(request.param))
    yield ngt.make_transformer()
    ngt.set_transformer_factory(None)


@pytest.fixture(autouse=True)
def _same_draws():
    """Initializers draw from `np.random`, and so do random ops until `ng.seed` is called."""
    np.random.seed(0)
    ng.seed(None)


@pytest.fixture
def run(backend):
    """Computes results once, on each back end, with `feeds` as `{parameter: value}`."""

    def compute(results, feeds=None):
        feeds = feeds or {}
        return backend.computation(results, *feeds)(*feeds.values())

    return compute


@pytest.fixture
def default(backend):
    """Each back end in turn, as the transformer that traced functions and `.value` use."""
    with backend.as_default():
        yield backend


@pytest.fixture
def own_registry():
    """The back ends by name. Those that the test defines are forgotten after it."""
    with mock.patch.dict(ngt.Transformer.registered):
        yield ngt.Transformer.registered
