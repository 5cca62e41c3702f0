import pytest


@pytest.fixture
def run(backend):
    """Computes results once, on each back end, with `feeds` as `{parameter: value}`."""

    def compute(results, feeds=None):
        feeds = feeds or {}
        return backend.computation(results, *feeds)(*feeds.values())

    return compute
