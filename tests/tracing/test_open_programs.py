"""Ordinary code gives with open lengths what it gives when traced for each shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.util import trees

RNG = np.random.default_rng(0)
D = 12


def weights(*shape):
    return (RNG.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)


W, WIDE, TABLE = weights(D, D), weights(D, 70), weights(200, D)
FILTER, LINE, EXPERTS = weights(5, 1, 3, 3), weights(7, D, 3), weights(4, D, 24)


def heads(x):
    n, t, d = x.shape
    return x.reshape(n, t, 3, d // 3).swapaxes(1, 2)


def causal(x):
    t = x.shape[1]
    q, k, v = heads(x @ W), heads(x), heads(ng.tanh(x))
    y = ng.attention(q, k, v, mask=ng.arange(t)[:, None] >= ng.arange(t))
    return y.swapaxes(1, 2).reshape(x.shape)


def from_primitives(x):
    t = x.shape[1]
    scores = ng.where(ng.tril(ng.ones((t, t))) > 0, (x @ W) @ x.swapaxes(1, 2) * t**-0.5, -1e9)
    return ng.softmax(scores, axis=-1) @ x


def recurrent(x):
    def step(h, row):
        h = ng.tanh(h @ W + row)
        return h, h

    last, states = ng.scan(step, ng.zeros((x.shape[0], D)), x.swapaxes(0, 1))
    return states * last


def normalised(x):
    x = x @ W
    return (x - x.mean(axis=(0, 1))) / ng.sqrt(x.var(axis=(0, 1)) + 1)


def experts(x):
    chosen = ng.argmax(x[..., :4], axis=-1)
    return ng.einsum("ntd,ntdh->nth", x, ng.take(EXPERTS, 0, chosen))


def halving(x):
    return ng.while_loop(lambda y: abs(y).max() > 0.5, lambda y: y / 2, x, max_steps=6)


PROGRAMS = {
    "product": lambda x: ng.tanh(x @ WIDE),
    "flat product": lambda x: (x.reshape(-1, D) @ WIDE).reshape(*x.shape[:2], -1),
    "gram": lambda x: x @ x.swapaxes(1, 2),
    "outer sum": lambda x: ng.einsum("ntd,nte->de", x @ W, x),
    "sum over time": lambda x: ng.einsum("ntd,nte->nde", x @ WIDE, x),
    "vector": lambda x: x @ W[0],
    "table": lambda x: x * ng.tanh(TABLE)[: x.shape[1]],
    "arange": lambda x: x * ng.arange(x.shape[1])[:, None] / x.shape[0],
    "means": lambda x: x.mean(axis=1) + x.mean(axis=0).max(axis=0) * x.mean(),
    "time last": lambda x: ng.softmax((x @ W).swapaxes(1, 2), axis=-1),
    "softmax over time": lambda x: ng.softmax(x @ W, axis=1),
    "argmax": lambda x: x[:, 0] * ng.argmax(x, axis=1).astype("float32"),
    "normalised": normalised,
    "causal": causal,
    "from primitives": from_primitives,
    "shifted": lambda x: x[:, 1:] * x[:, :-1] + x[:, -1:],
    "reversed": lambda x: x[:, ::-1] * x + x[::-1],
    "every other": lambda x: x[:, ::2].sum(axis=1) * x[:, -1],
    "joined": lambda x: ng.concatenate([x, ng.tanh(x), x[:, :1]], axis=1) @ W,
    "padded": lambda x: ng.pad(x @ W, [0, (2, 1), 0]) ** 2,
    "cumsum": lambda x: ng.cumsum(x @ W, axis=1),
    "sorted": lambda x: ng.sort(x @ W, axis=1) + ng.sort(x, axis=2),
    "lookup": lambda x: x * ng.tanh(TABLE)[(abs(x[..., 0]) * 9).astype("int32")],
    "segments": lambda x: ng.IndexedSlices(
        x[0], ng.arange(x.shape[1]) // 2, x.shape[1:]
    ).to_dense(),
    "cross entropy": lambda x: ng.softmax_cross_entropy(x @ WIDE, ng.argmax(x, axis=-1)),
    "convolution": lambda x: ng.conv(x[:, None] @ W, FILTER, padding=1),
    "strided": lambda x: ng.conv((x @ W).swapaxes(1, 2), LINE, stride=2, padding=1),
    "pooled": lambda x: ng.max_pool(ng.pad(x[:, None] @ W, [0, 0, 1, 0]), {2: 2, 3: 2}),
    "recurrent": recurrent,
    "vmap": lambda x: ng.vmap(lambda rows: ng.softmax(rows @ W @ rows.T, axis=-1))(x),
    "dropout": lambda x: ng.dropout(x @ W, 0.3, key=ng.key(1)),
    "cond": lambda x: ng.cond(x.sum() > 0, lambda: x @ W, lambda: x * 2),
    "while": lambda x: halving(x @ W),
    "experts": experts,
    "solve": lambda x: ng.linalg.solve(x.swapaxes(1, 2) @ x + 9 * np.eye(D, dtype="f"), W[:, 0]),
}
# The traces that the first five shapes may take, where that is not one.
TRACES = {"pooled": 2}
SHAPES = [(3, 5), (2, 37), (7, 16), (4, 4), (5, 150), (1, 9), (3, 1), (2, 2)]


def with_gradient(f):
    def both(x):
        return f(x), ng.grad(lambda x: ng.sin(f(x)).sum())(x)

    return both


@pytest.mark.parametrize("name", PROGRAMS)
def test_open_lengths_give_what_fixed_ones_do(default, name):
    default.guard_pages = True
    f, traces = with_gradient(PROGRAMS[name]), []
    opened = ng.jit(lambda x: traces.append(1) or f(x), dynamic=True)
    for number, shape in enumerate(SHAPES):
        x = np.random.default_rng(number).normal(size=(*shape, D)).astype(np.float32)
        with ngt.make_transformer_factory("numpy")().as_default():
            expected = ng.jit(f)(x)
        for given, wanted in zip(*(trees.flatten(y)[0] for y in (opened(x), expected))):
            assert given.shape == wanted.shape
            assert_allclose(given, wanted, 1e-4, 2e-4 * np.abs(wanted).max(initial=1))
        if number == 4:
            assert len(traces) <= TRACES.get(name, 1)
