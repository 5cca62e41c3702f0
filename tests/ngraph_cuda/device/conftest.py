"""These tests need a GPU, or the emulator. NGRAPH_TEST_BACKENDS=gpu selects them."""

import gc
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
    # Freeing what earlier tests left would wait for the device.
    gc.collect()

    def spy(name, method):
        def counted(*arguments):
            counts[name] += 1
            counts[f"{name} bytes"] += sum(getattr(x, "nbytes", 0) for x in arguments)
            return method(*arguments)

        monkeypatch.setattr(driver, name, counted)

    copies, waits = ("upload", "upload_ahead", "download"), ("synchronize", "synchronize_device")
    for name in ("launch", "capture", "allocate", "pinned", *copies, *waits):
        spy(name, getattr(driver, name))
    return counts
