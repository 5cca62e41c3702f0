import pytest


@pytest.fixture
def default(backend):
    """Each back end in turn, as the transformer that traced functions and `.value` use."""
    with backend.as_default():
        yield backend
