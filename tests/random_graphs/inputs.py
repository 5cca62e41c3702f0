"""The data that random programs run on, made from a seed so that a program stays short."""

import ml_dtypes
import numpy as np

import ngraph as ng
from ngraph.util.dtypes import is_float


def data(shape, dtype, style, seed):
    """Floats of style "smooth" have no ties. "coarse" has many, and "extreme" the odd values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if is_float(dtype):
        values = rng.normal(size=shape) if style == "smooth" else rng.integers(-8, 9, shape) / 4
        tiny = float(ml_dtypes.finfo(dtype).tiny)
        extremes = np.array([np.nan, np.inf, -np.inf, -0.0, tiny, 100, -100, 3e9, -1e20])
    elif dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(max(limits.min, -6), 7, shape, dtype)
        extremes = np.array([limits.min, limits.max, limits.max // 3], dtype)
    if style == "extreme":
        values = np.where(rng.random(shape) < 0.1, rng.choice(extremes, shape), values)
    with np.errstate(over="ignore"):
        return np.asarray(values).astype(dtype)


def fed(axes, dtype, style, seed):
    """A placeholder that knows its data."""
    return ng.placeholder(axes, dtype, metadata={"style": style, "seed": seed})


def variable(axes, dtype, style, seed):
    return ng.variable(axes, dtype, data(tuple(axes.values()), dtype, style, seed))


def constant(axes, dtype, style, seed):
    return ng.constant(data(tuple(axes.values()), dtype, style, seed), axes, dtype)


def parted(results, count):
    """The results of a function as the carries and the other results of a scan's body."""
    return results[:count], results[count:]


def argument(placeholder, call=0):
    style, seed = placeholder.metadata["style"], placeholder.metadata["seed"]
    return data(placeholder.axes.lengths, placeholder.dtype, style, [seed, call])


def placeholders_of(results):
    return [op for op in ng.Op.ordered_ops(results) if op.is_placeholder]


def state_of(results):
    ops = ng.Op.ordered_ops(results)
    return [op for op in ops if op.is_persistent and not (op.is_placeholder or op.is_constant)]
