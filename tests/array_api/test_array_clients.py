"""Code that was written for other arrays, on ops: einops, NumPy's functions, and methods."""

import einops
import einops.array_api
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
import ngraph.transformers as ngt
from tests.array_api.oracle import agrees

X = np.random.default_rng(0).normal(size=(2, 4, 6))


def packed(lib, x):
    joined, shapes = lib.pack([x, x[:, 0], x[:, :2] * 2], "b * c")
    return lib.unpack(joined * joined, shapes, "b * c")[2]


EINOPS = {
    "rearrange": lambda lib, x: lib.rearrange(x, "b (h p) c -> (c b) 1 h p", p=2),
    "stack": lambda lib, x: lib.rearrange([x, x * x], "n b ... -> b ... n"),
    **{
        how: lambda lib, x, how=how: lib.reduce(x, "b t (c k) -> c b", how, k=2)
        for how in ("sum", "mean", "max", "min", "prod")
    },
    "repeat": lambda lib, x: lib.repeat(x, "b t c -> b (t 2) k c", k=3),
    "pack": packed,
}


@pytest.mark.parametrize("name", EINOPS)
def test_einops_on_values_and_under_jit_and_grad(name):
    call = EINOPS[name]

    def ours(x):
        return call(einops.array_api, xp.asarray(x))

    agrees(ours, lambda x: call(einops, x), X, atol=1e-14)
    direction = np.cos(X)
    ends = [np.sin(call(einops, X + step * direction)).sum() for step in (1e-6, -1e-6)]
    with ngt.allocate_transformer("numpy").as_default():
        gradient = ng.grad(lambda x: ng.sin(ours(x)).sum())(X)
    assert_allclose(np.sum(gradient * direction), (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


NUMPY_CODE = {
    "sum": lambda x: [np.sum(x, 0), np.mean(x, axis=(0, 1), keepdims=True), np.std(x, ddof=1)],
    "extremes": lambda x: [np.max(x, 1), np.amin(x), np.argmax(x, axis=-1), np.ptp(x)],
    "joins": lambda x: [np.concatenate([x, X]), np.stack([x, x], -1), np.hstack((X, x))],
    "shapes": lambda x: [np.reshape(x, (8, 6)), np.transpose(x), np.expand_dims(x, 1)],
    "moves": lambda x: [np.roll(x, 1, 2), np.tile(x, 2), np.pad(x, 1, mode="edge"), np.flip(x)],
    "where": lambda x: [np.where(x > 0, x, 0), np.where(X > 0, 1, x), np.any(x > 2, 0)],
    "order": lambda x: [np.sort(x), np.argsort(x, kind="stable"), np.percentile(x, q=30)],
    "running": lambda x: [np.cumsum(x, 1), np.cumprod(x, axis=0), np.diff(x, 2)],
    "methods": lambda x: [(x > 0).all(1), (x > 0).any(), x.argsort(0), x.cumprod(1)],
    "more methods": lambda x: [x.repeat(2, axis=1), x.take([3, 1], 2), x.take(5)],
}


@pytest.mark.parametrize("name", NUMPY_CODE)
def test_numpy_code_gives_ops(name):
    agrees(lambda x: NUMPY_CODE[name](xp.asarray(x)), NUMPY_CODE[name], X, atol=1e-14)


def test_numpy_code_whose_shapes_depend_on_values():
    def code(x):
        return [
            np.split(x, np.cumsum(x[0, 0] > 0), 2),
            x[x > 0],
            (x > 1).nonzero(),
            np.unique(x // 1),
            np.bincount(np.argmax(x[0], 1)),
        ]

    agrees(lambda x: code(xp.asarray(x)), code, X, jit=False)
