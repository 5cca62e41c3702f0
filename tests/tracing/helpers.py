import functools

import numpy as np

import ngraph as ng


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def variable(value):
    """A positional float64 variable."""
    return ng.variable(initial_value=value, dtype=np.float64)


def counted(f):
    """`f`, with the number of times that it has been called in `calls`."""

    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return f(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


def differences(f, x, step=1e-5):
    """The Jacobian of `f` by central differences, shaped like its result and then like `x`."""
    x = np.asarray(x, np.float64)
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(np.asarray(f(x + move)) - f(x - move)) / (2 * step) for move in moves]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)


def second_differences(f, x):
    return differences(lambda x: differences(f, x, 1e-4), x, 1e-4)


def assert_close(actual, expected, tolerance=1e-7):
    assert isinstance(actual, np.ndarray)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
