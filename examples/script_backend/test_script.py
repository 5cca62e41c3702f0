import ngraph.testing


class TestScript(ngraph.testing.BackendSuite):
    backend = "script"
