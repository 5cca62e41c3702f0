import os

import ml_dtypes  # noqa: F401  (tests give NumPy the name "bfloat16")
import pytest

import ngraph as ng
import ngraph.transformers as ngt

os.environ["NGRAPH_VERIFY"] = "1"
os.environ["NGRAPH_CACHE_DIR"] = ""


@pytest.fixture(params=["numpy", "cpu"])
def backend(request):
    """A new transformer of each back end, which is also the process default during the test."""
    ngt.set_transformer_factory(ngt.make_transformer_factory(request.param))
    yield ngt.make_transformer()
    ngt.set_transformer_factory(None)


@pytest.fixture(autouse=True)
def _unseeded():
    yield
    ng.seed(None)
