import numpy as np
from pycuda import driver, gpuarray

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.graph.positions import positional_axes


def test_the_primary_context_is_shared_with_the_users_own_code():
    driver.init()
    context = driver.Device(0).retain_primary_context()
    context.push()
    try:
        x, data = (
            ng.placeholder(positional_axes((5,))),
            gpuarray.to_gpu(np.arange(5, dtype=np.float32)),
        )
        step = ngt.allocate_transformer("gpu", driver="pycuda").computation(ng.sum(x), x)

        assert step(data) == 10
        assert driver.Context.get_current() == context
        assert data.get().tolist() == [0, 1, 2, 3, 4]
    finally:
        context.pop()
