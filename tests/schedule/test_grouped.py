"""Products with gathered matrices."""

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.schedule.ir import GroupedProduct
from tests.variants import stressed

FORMS = {
    "einsum": lambda x, w: ng.einsum("td,tkdh->tkh", x, w),
    "summed": lambda x, w: ng.einsum("td,tk,tkdh->th", x, x[:, :2], w),
    "matmul": lambda x, w: (x[:, None, None, :] @ w)[:, :, 0],
    "transposed": lambda x, w: ng.einsum("tkhd,td->hkt", w.swapaxes(2, 3), x),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sizes", [(23, 5, 3, 7), (300, 6, 33, 40)])
def test_each_row_meets_only_its_own_matrix(form, sizes):
    tokens, experts, inputs, outputs = sizes
    rng = np.random.default_rng(0)
    # One expert is idle and has NaN for weights, and one is busy.
    chosen = rng.choice([0, 0, 0, 2, 3, experts - 1], (tokens, 2))
    arrays = [
        rng.normal(size=(tokens, inputs)),
        rng.normal(size=(experts, inputs, outputs)),
        chosen,
    ]
    arrays[1][1] = np.nan
    x, w, index = (ng.placeholder(ng.zeros(a.shape).axes, a.dtype) for a in arrays)
    y = FORMS[form](x, w[index])
    cost = ng.sum(ng.sin(y))
    computation = ng.computation([y, ng.deriv(cost, x), ng.deriv(cost, w)], x, w, index)
    expected = ngt.allocate_transformer("numpy").add_computation(computation)(*arrays)
    transformers = [stressed(1), stressed(5), ngt.allocate_transformer("cpu")]
    steps = [own.add_computation(computation) for own in transformers]

    alone, shared, usual = (step(*arrays) for step in steps)

    for got, wanted in zip([*alone, *usual], 2 * expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-10)
    assert [a.tobytes() for a in shared] == [a.tobytes() for a in alone]
    stages = [stage for kernel in steps[0].executable.schedule.kernels for stage in kernel.stages]
    assert sum(isinstance(stage.core, GroupedProduct) for stage in stages) == 3


def test_matrices_that_are_a_broadcast_need_no_groups():
    x, chosen = np.arange(10.0).reshape(5, 2), np.arange(10).reshape(5, 2) % 2

    with stressed().as_default():
        got = ng.jit(lambda x, i: FORMS["einsum"](x, ng.ones((2, 2, 3))[i]))(x, chosen)

    assert (got == x.sum(1)[:, None, None]).all()
