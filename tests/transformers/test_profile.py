import numpy as np
import pytest

import ngraph as ng
from ngraph.transformers import allocate_transformer


def test_a_profile_counts_work_names_lines_and_leaves_the_state_alone():
    cpu = allocate_transformer("cpu")
    xs, w = ng.placeholder({"T": 5, "N": 8, "H": 16}), ng.variable({"H": 16, "K": 16})

    def step(h, x):
        return ng.rename(ng.dot(h, w), {"K": "H"}) + x, None

    h, _ = ng.scan(step, ng.zeros(xs.axes[1:]), xs, axis="T")
    computation = cpu.computation([h, ng.assign(w, w + 1)], xs)

    for profile in (computation.profile(), computation.profile(np.ones((5, 8, 16)), repeats=1)):
        [product] = [row for row in profile if row.name.startswith("contract")]
        assert (product.calls, product.flops) == (5, 5 * 8 * 16 * (2 * 16 + 1))
        assert product.bytes == 5 * 4 * (3 * 8 * 16 + 16 * 16)
        assert product.seconds > 0
        assert f"test_profile.py:{step.__code__.co_firstlineno + 1}" in str(profile)
    assert not cpu.get(w).any()


def test_a_back_end_without_kernels_says_so():
    with pytest.raises(NotImplementedError, match="no kernels"):
        allocate_transformer("numpy").computation(ng.constant(1)).profile()
