"""Twice a 3x3 convolution, ReLU and 2x2 max pooling; a linear layer; momentum."""

from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Array, Problem, Step, normal

RATE, MOMENTUM = 1e-3, 0.9


def problem(odd: bool, scale: int = 1) -> Problem:
    batch, side, first, second, classes = (59, 27, 29, 61, 13) if odd else (64, 28, 32, 64, 10)
    batch *= scale
    rng, last = np.random.default_rng(0), side // 4
    weights = [
        normal(rng, 3, 3, 1, first, fan_in=9),
        np.zeros(first, np.float32),
        normal(rng, 3, 3, first, second, fan_in=9 * first),
        np.zeros(second, np.float32),
        normal(rng, last, last, second, classes, fan_in=last * last * second),
        np.zeros(classes, np.float32),
    ]
    images = [normal(rng, batch, side, side, 1) for _ in range(BATCHES // 2)]
    return Problem(weights, [(x, rng.integers(classes, size=batch)) for x in images * 2])


def with_ngraph(problem: Problem, on_ranks: bool = False) -> Step:
    import ngraph as ng
    from ngraph.optim import SGD

    def variable(array: Any, names: str) -> ng.Op:
        return ng.variable(dict(zip(names, array.shape)), initial_value=array)

    x = ng.placeholder(dict(zip("NHWC", problem.batches[0][0].shape)))
    labels = ng.placeholder(x.axes[0], np.int64)
    *filters, dense, bias = problem.weights
    h: ng.Op = x
    for w, b in zip(filters[::2], filters[1::2]):
        h = ng.conv(h, variable(w, "RSCK"), over="C", window={"H": "R", "W": "S"}, padding=1)
        h = ng.rename(ng.max_pool(ng.relu(h + variable(b, "K")), {"H": 2, "W": 2}), {"K": "C"})
    logits = ng.dot(h, variable(dense, "HWCY")) + variable(bias, "Y")
    loss = ng.mean(ng.softmax_cross_entropy(logits, labels, "Y"), over="N")
    optimizer = SGD(RATE, MOMENTUM)
    step = (ng.distributed.DataParallel(optimizer) if on_ranks else optimizer)(loss)
    train = ng.transformers.make_transformer().computation([loss, step], x, labels)
    return lambda x, labels: float(train(x, labels)[0])


def batch_last(x: Array, labels: Array) -> tuple[Array, Array]:
    return x.transpose(3, 1, 2, 0).copy(), labels


def with_layers(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.frontends import neon

    x = ng.placeholder(dict(zip("CHWN", problem.batches[0][0].shape)))
    labels = ng.placeholder(x.axes[3], np.int64)
    *filters, dense, bias = problem.weights
    classes, layers = ng.make_axis(len(bias), "Y"), []
    for w, b in zip(filters[::2], filters[1::2]):
        start = w.transpose(2, 0, 1, 3)[:, None]
        layers += [
            neon.Convolution((3, 3, len(b)), start, 1, 1, bias_init=b, activation=neon.Rectlin()),
            neon.Pooling((2, 2), strides=2),
        ]
    layers.append(
        neon.Affine(dense.transpose(3, 2, 0, 1), None, bias, neon.Softmax(), axes=classes)
    )
    losses = ng.cross_entropy_multi(neon.Sequential(layers)(x), ng.one_hot(labels, classes))
    step = neon.GradientDescentMomentum(RATE, MOMENTUM)(losses)
    loss = ng.mean(losses, out_axes=())
    train = ng.transformers.make_transformer().computation([loss, step], x, labels)
    return lambda x, labels: float(train(x, labels)[0])


def with_jax(problem: Problem) -> Step:
    import jax
    import optax

    def loss(weights: Any, h: Any, labels: Any) -> Any:
        *filters, dense, bias = weights
        for w, b in zip(filters[::2], filters[1::2]):
            h = jax.lax.conv_general_dilated(
                h, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
            )
            h = jax.lax.reduce_window(
                jax.nn.relu(h + b), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
            )
        logits = jax.numpy.tensordot(h, dense, 3) + bias
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    return peers.jax_step(loss, problem.weights, optax.sgd(RATE, MOMENTUM))


def with_torch(problem: Problem, compiled: bool, on_ranks: bool = False) -> Step:
    import torch
    from torch.nn.functional import conv2d, cross_entropy, linear, max_pool2d

    *given, dense, bias = problem.weights
    filters = [torch.from_numpy(w.copy()).to(peers.TORCH_DEVICE) for w in given]
    filters[::2] = [
        w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last) for w in filters[::2]
    ]
    filters = list(map(torch.nn.Parameter, filters))
    last = peers.torch_parameters([dense.reshape(-1, len(bias)).T, bias])

    def loss(x: Any, labels: Any) -> Any:
        h = x.permute(0, 3, 1, 2)
        for w, b in zip(filters[::2], filters[1::2]):
            h = max_pool2d(conv2d(h, w, b, padding=1).relu_(), 2)
        return cross_entropy(linear(h.permute(0, 2, 3, 1).flatten(1), *last), labels)

    optimizer = torch.optim.SGD(filters + last, RATE, MOMENTUM, fused=True)
    forward = peers.torch_on_ranks(loss, filters + last) if on_ranks else loss
    return peers.torch_step(forward, optimizer, compiled)
