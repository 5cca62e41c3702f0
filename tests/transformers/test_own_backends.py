import pytest

from ngraph.testing import BackendSuite


class TestOwnBackends(BackendSuite):
    @pytest.fixture(autouse=True)
    def _each(self, backend):
        self.backend = backend.transformer_name
