"""Inputs and derivative checks for the tests of layers."""

import numpy as np
from numpy.testing import assert_allclose

import ngraph as ng


def drawn(**lengths):
    """A float64 placeholder over these axes, and a value for it."""
    value = np.random.RandomState(1).normal(size=tuple(lengths.values()))
    return ng.placeholder(lengths, np.float64), value


def random_init(seed=0):
    rng = np.random.RandomState(seed)
    return lambda axes: rng.normal(0, 0.5, axes.lengths)


def randomize(backend, layer):
    """Make biases and gains differ from the 0 and 1 that would hide a fault."""
    rng = np.random.RandomState(2)
    for variable in layer.train_vars().values():
        backend.set(variable, rng.normal(0, 0.5, variable.axes.lengths))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def check_gradients(backend, y, x, value):
    """Compare with central differences, along a random direction of `x` and of each variable."""
    rng = np.random.RandomState(3)
    cost = ng.sum(y * ng.constant(rng.normal(size=y.axes.lengths), y.axes), out_axes=())
    wrt = [x, *cost.variables()]
    point = [value, *map(backend.get, wrt[1:])]
    run = backend.computation([cost, *(ng.deriv(cost, w) for w in wrt)], *wrt)
    for n, gradient in enumerate(run(*point)[1:]):
        step = 1e-6 * rng.normal(size=gradient.shape)
        up, down = (run(*point[:n], point[n] + d, *point[n + 1 :])[0] for d in (step, -step))
        assert_allclose((gradient * step).sum(), (up - down) / 2, rtol=1e-5, atol=1e-12)
