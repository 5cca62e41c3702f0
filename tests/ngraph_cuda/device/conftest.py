"""These tests need a GPU, or the emulator. NGRAPH_TEST_BACKENDS=gpu selects them."""

from collections import Counter

import pytest

import ngraph.transformers as ngt


@pytest.fixture
def gpu():
    return ngt.allocate_transformer("gpu")


@pytest.fixture
def calls(gpu, monkeypatch):
    """How often each method of the driver is called, and the bytes that pass each way."""
    counts, driver = Counter(), gpu._driver

    def spy(name, method):
        def counted(*arguments):
            counts[name] += 1
            counts[f"{name} bytes"] += sum(getattr(x, "nbytes", 0) for x in arguments)
            return method(*arguments)

        monkeypatch.setattr(driver, name, counted)

    for name in ("launch", "upload", "download", "synchronize"):
        spy(name, getattr(driver, name))
    return counts
