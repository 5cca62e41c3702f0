"""One of each optimizer, set up so that all of its slots and branches are used in three steps."""

import numpy as np
from numpy.testing import assert_allclose

from ngraph import optim as o

RULES = {
    "SGD": o.SGD(0.1, gradient_clip_norm=1.0),
    "Nesterov": o.SGD(o.CosineDecay(0.1, 5), 0.9, True, weight_decay=0.1, no_decay="shift"),
    "Adagrad": o.Adagrad(0.1, gradient_clip_value=0.5),
    "RMSProp": o.RMSProp(0.1, centered=True, momentum=0.5),
    "Adadelta": o.Adadelta(weight_clip_value=1.0),
    "Adam": o.Adam(0.1, amsgrad=True, gradient_clip_norm=1.0, clip_step=True),
    "AdamW": o.AdamW(0.1),
    "Adamax": o.Adamax(0.1),
    "Nadam": o.Nadam(0.1),
    "Lion": o.Lion(0.1),
    "LAMB": o.LAMB(0.1, weight_decay=0.1),
    "Ftrl": o.Ftrl(0.1, l1=0.01, sparse="exact"),
    "SGLD": o.SGLD(0.01, burnin=0, sparse="exact"),
    "VariationalSGD": o.VariationalSGD(2, 100, 0.1, burnin=1, single_rate=True, sparse="exact"),
    "Adafactor": o.Adafactor(0.1, min_dim_size_to_factor=2, beta1=0.5),
    "Shampoo": o.Shampoo(0.1, block_size=5, matrix_eps=1e-3, precondition_every=2),
    # Only the short axis is turned, as eigenvectors of a singular matrix are arbitrary.
    "SOAP": o.SOAP(0.1, precondition_every=2, max_dim=2),
    "Muon": o.Muon(0.1, ns_steps=2),
}
WRAPPERS = {
    "Multi": o.MultiOptimizer([("words", o.Adam(0.1)), ("shift", o.SGD(0.1, 0.9))]),
    "Accumulate": o.Accumulate(o.Adam(0.1), 2),
    "EMA": o.EMA(o.SGD(0.1), 0.5),
    "LossScale": o.LossScale(o.Adam(0.1), 4.0, growth_steps=2),
    "WeightNorm": o.WeightNorm(o.SGD(0.1, 0.9), wn_decay=0.1),
}
NESTINGS = {
    "all four": o.LossScale(
        o.Accumulate(o.EMA(o.WeightNorm(o.SGD(0.1, 0.9)), 0.5), 2), 4.0, growth_steps=2
    ),
    "all four reversed": o.WeightNorm(
        o.EMA(o.Accumulate(o.LossScale(o.SGD(0.1), 4.0, dynamic=False), 2), 0.5)
    ),
    "wrappers in groups": o.MultiOptimizer(
        [("words", o.WeightNorm(o.SGD(0.1))), ("shift", o.EMA(o.SGD(0.1), 0.5))]
    ),
    "groups in wrappers": o.Accumulate(
        o.WeightNorm(o.MultiOptimizer([("*/scale", o.SGD(0.1)), ("*/direction", o.Adam(0.1))])), 2
    ),
}
ALL = RULES | WRAPPERS | NESTINGS


def start():
    rng = np.random.default_rng(0)
    return {"words": rng.normal(size=(5, 2)), "shift": rng.normal(size=2)}


def assert_same(actual, expected, rtol=1e-9):
    actual, expected = o.state_dict(actual), o.state_dict(expected)
    assert set(actual) == set(expected), set(actual) ^ set(expected)
    for key, value in expected.items():
        assert actual[key].dtype == value.dtype, key
        assert_allclose(actual[key], value, rtol, rtol / 1000, equal_nan=False, err_msg=key)
