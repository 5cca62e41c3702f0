import pytest


def slow(*values):
    """A case of a parametrized test that `make test` leaves to `make test-all`."""
    return pytest.param(*values, marks=pytest.mark.slow)
