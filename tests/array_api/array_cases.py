"""Calls of the functions that rearrange, search or reduce arrays, as functions of a namespace."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.array_api.oracle import DTYPES, FLOATS, INTEGERS, NUMBERS, SIGNED, sample

ANY = [(), (0,), (1,), (7,), (3, 4), (2, 0), (2, 1, 3)]
AXIS = [shape for shape in ANY if shape]
FULL = [shape for shape in ANY if 0 not in shape]
FULL_AXIS = [shape for shape in FULL if shape]
VECTOR = [(0,), (1,), (2,), (8,), (13,)]
MATRIX = [(3, 4), (1, 2), (2, 0), (2, 3, 2)]
CUBE = [(2, 3, 4), (1, 2, 1)]


class Case(NamedTuple):
    """`call(xp, *arrays)`. Its arrays have one of `shapes`, all the same unless that is a list."""

    call: Callable
    shapes: list = ANY
    dtypes: tuple = DTYPES
    # Sums of extreme values depend on their order, so these have only NaN and infinities.
    rounds: bool = False

    def inputs(self, rng, dtype, shape):
        shapes = (
            shape if isinstance(shape, list) else [shape] * (self.call.__code__.co_argcount - 1)
        )
        arrays = [sample(rng, dtype, own, special=not self.rounds) for own in shapes]
        if self.rounds and arrays[0].dtype.kind == "f" and arrays[0].size > 4:
            arrays[0].flat[rng.integers(arrays[0].size)] = rng.choice([np.nan, np.inf, 0, 1])
        return arrays


def _rounding(call, shapes=ANY, dtypes=NUMBERS):
    return Case(call, shapes, dtypes, rounds=True)


def _positions(xp, x, length):
    """Positions from `-length` up that depend on `x`."""
    return xp.astype(x > 0, xp.int64) * (2 * length - 1) - length


PAIRS = [[(3, 1), (4,)], [(), (2, 0)], [(2, 3), (2, 3)]]
SEARCHES = [
    [(n,), shape] for n, shape in zip([0, 1, 2, 7, 8, 13], [(3,), (), (0,), (9,), (2, 4), (9,)])
]

# Compared with `array_api_strict`.
STANDARD = {
    "broadcast_arrays": Case(lambda xp, x, y: xp.broadcast_arrays(x, y), PAIRS),
    "broadcast_to": Case(lambda xp, x: xp.broadcast_to(x, (2, *x.shape))),
    "concat": Case(lambda xp, x, y: xp.concat([x, y, x], axis=-1), AXIS),
    "concat flat": Case(lambda xp, x, y: xp.concat((x, y), axis=None), PAIRS),
    "expand_dims": Case(lambda xp, x: [xp.expand_dims(x, axis=-1), xp.expand_dims(x, (0, -1))]),
    "flip": Case(lambda xp, x: [xp.flip(x), xp.flip(x, axis=-1)], AXIS),
    "moveaxis": Case(lambda xp, x: [xp.moveaxis(x, 0, -1), xp.moveaxis(x, (0, 2), (1, 0))], CUBE),
    "permute_dims": Case(lambda xp, x: xp.permute_dims(x, (2, 0, 1)), CUBE),
    "repeat": Case(lambda xp, x: [xp.repeat(x, 2), xp.repeat(x, 0)]),
    "repeat along": Case(lambda xp, x: xp.repeat(x, 3, axis=0), AXIS),
    "repeat counts": Case(lambda xp, x: xp.repeat(x, xp.asarray([2, 0, 3]), axis=1), [(2, 3, 2)]),
    "reshape": Case(lambda xp, x: xp.reshape(x, (1, -1), copy=True)),
    "roll": Case(lambda xp, x: [xp.roll(x, n) for n in (0, 1, -2, 7, -30)]),
    "roll along": Case(
        lambda xp, x: [xp.roll(x, (1, -5), axis=(0, -1)), xp.roll(x, 1, axis=(0, 1))], MATRIX
    ),
    "squeeze": Case(lambda xp, x: xp.squeeze(x, axis=(0, -1)), [(1, 2, 1), (1, 1)]),
    "stack": Case(lambda xp, x, y: [xp.stack([x, y]), xp.stack((x, y), axis=-1)]),
    "tile": Case(lambda xp, x: [xp.tile(x, reps) for reps in [(2,), (2, 1, 3), (0, 2), ()]]),
    "unstack": Case(lambda xp, x: [xp.unstack(x), xp.unstack(x, axis=-1)], AXIS),
    "take": Case(lambda xp, x: xp.take(x, xp.asarray([0, -1, 0]), axis=-1), FULL_AXIS),
    "take_along_axis": Case(
        lambda xp, x: xp.take_along_axis(x, _positions(xp, x, x.shape[0]), axis=0), AXIS, NUMBERS
    ),
    "argmax": Case(lambda xp, x: [xp.argmax(x), xp.argmax(x, keepdims=True)], FULL, NUMBERS),
    "argmin": Case(lambda xp, x: xp.argmin(x, axis=-1, keepdims=True), FULL_AXIS, NUMBERS),
    "count_nonzero": Case(lambda xp, x: [xp.count_nonzero(x), xp.count_nonzero(x, axis=0)], AXIS),
    "searchsorted": Case(
        lambda xp, x, y: [xp.searchsorted(xp.sort(x), y, side=s) for s in ("left", "right")],
        SEARCHES,
        NUMBERS,
    ),
    "searchsorted sorter": Case(
        lambda xp, x: xp.searchsorted(x, 1, sorter=xp.argsort(x)), VECTOR, NUMBERS
    ),
    "where": Case(lambda xp, x, y: [xp.where(x > y, x, y), xp.where(x > 0, 1, y)], PAIRS, NUMBERS),
    "isin": Case(lambda xp, x, y: [xp.isin(x, y), xp.isin(y, 2)], SEARCHES, INTEGERS),
    "sort": Case(lambda xp, x: [xp.sort(x), xp.sort(x, axis=0, stable=False)], AXIS, NUMBERS),
    "argsort": Case(lambda xp, x: [xp.argsort(x), xp.argsort(x, axis=0)], AXIS, NUMBERS),
    "descending": Case(
        lambda xp, x: [xp.sort(x, descending=True), xp.argsort(x, axis=0, descending=True)],
        AXIS,
        INTEGERS,
    ),
    "sum": _rounding(lambda xp, x: [xp.sum(x), xp.sum(x, axis=(), dtype=xp.float64)]),
    "sum wraps": Case(
        lambda xp, x: [xp.sum(x, axis=0, keepdims=True), xp.sum(x, dtype=xp.int8)], AXIS, INTEGERS
    ),
    "prod": _rounding(lambda xp, x: [xp.prod(x), xp.prod(x, axis=-1, dtype=xp.float64)], AXIS),
    "mean": _rounding(lambda xp, x: [xp.mean(x), xp.mean(x, axis=0, keepdims=True)], AXIS, FLOATS),
    "var": _rounding(lambda xp, x: [xp.var(x), xp.var(x, axis=0, correction=1)], AXIS, FLOATS),
    "std": _rounding(lambda xp, x: xp.std(x, correction=0.5, keepdims=True), ANY, FLOATS),
    "max": Case(lambda xp, x: [xp.max(x), xp.max(x, axis=(), keepdims=True)], FULL, NUMBERS),
    "min": Case(lambda xp, x: xp.min(x, axis=(0, -1), keepdims=True), CUBE, NUMBERS),
    "cumulative_sum": _rounding(
        lambda xp, x: [
            xp.cumulative_sum(x, axis=0, include_initial=True),
            xp.cumulative_sum(x, axis=-1, dtype=x.dtype),
        ],
        AXIS,
    ),
    "cumulative_prod": Case(
        lambda xp, x: [
            xp.cumulative_prod(x, axis=-1, include_initial=True),
            xp.cumulative_prod(x, axis=0, dtype=x.dtype),
        ],
        AXIS,
        NUMBERS,
    ),
    "all": Case(lambda xp, x: [xp.all(x), xp.all(x, axis=(), keepdims=True)]),
    "any": Case(lambda xp, x: [xp.any(x), xp.any(x, axis=-1, keepdims=True)], AXIS),
    "diff": Case(
        lambda xp, x, y: [xp.diff(x, n=2), xp.diff(x, axis=0, prepend=y, append=x)], AXIS, NUMBERS
    ),
}

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")
MODES = ("edge", "reflect", "symmetric", "wrap")


def _finite(xp, x):
    return xp.where(xp.isfinite(x), x, xp.ones_like(x))


def _without_infinities(xp, x):
    """NumPy's quantiles subtract infinities from each other, where ours keep them."""
    return xp.where(x == np.inf, xp.ones_like(x), x)


# Compared with NumPy.
EVERYDAY = {
    "concatenate": Case(lambda xp, x: xp.concatenate([x, np.ones(x.shape, "int16")], 0), AXIS),
    "transpose": Case(lambda xp, x: [xp.transpose(x), xp.swapaxes(x, 0, -1), xp.ravel(x)], AXIS),
    "stacks": Case(lambda xp, x, y: [f([x, y]) for f in (xp.hstack, xp.vstack, xp.dstack)]),
    "column_stack": Case(lambda xp, x, y: xp.column_stack([x, y])),
    "split": Case(lambda xp, x: [xp.split(x, 2, -1), xp.split(x, [1, 5])], MATRIX),
    "array_split": Case(lambda xp, x: [xp.array_split(x, 3), xp.array_split(x, [1], -1)], AXIS),
    "atleast": Case(lambda xp, x: [xp.atleast_1d(x), xp.atleast_2d(x, x), xp.atleast_3d(x)]),
    "append": Case(lambda xp, x, y: [xp.append(x, 1.5), xp.append(x, y, -1)], AXIS),
    "flips": Case(lambda xp, x: [xp.fliplr(x), xp.flipud(x), xp.squeeze(x)], MATRIX),
    "rot90": Case(lambda xp, x: [xp.rot90(x, k, (-1, 0)) for k in range(-1, 4)], MATRIX),
    "roll traced": Case(lambda xp, x: xp.roll(x, xp.count_nonzero(x) - 9, -1), AXIS),
    "pad": Case(lambda xp, x: [xp.pad(x, 1), xp.pad(x, (0, 2), constant_values=1)], AXIS),
    "pad each": Case(
        lambda xp, x: [
            xp.pad(x, [(1, 2), (2, 1)], constant_values=[(1, 2), (3, 4)]),
            # Older NumPy takes no dict.
            xp.pad(x, [(0, 0), (1, 0)] if xp.pad is np.pad else {-1: (1, 0)}),
        ],
        [(2, 3), (0, 1)],
    ),
    "pad modes": Case(lambda xp, x: [xp.pad(x, (2, 9), mode) for mode in MODES], FULL_AXIS),
    "cumsum": _rounding(lambda xp, x: [xp.cumsum(x), xp.cumprod(x)], ANY, DTYPES),
    "amax": Case(lambda xp, x: [xp.amax(x, 0), xp.amin(x), xp.argmax(x, 0)], FULL_AXIS),
    "ptp": Case(lambda xp, x: xp.ptp(x, -1, keepdims=True), FULL_AXIS, NUMBERS),
    "diff numbers": Case(lambda xp, x: [xp.diff(x), xp.diff(x, 1, 0, prepend=0)], AXIS),
    "sort any": Case(lambda xp, x: [xp.sort(x, None), xp.argsort(x, 0, "stable")], AXIS),
    "take flat": Case(lambda xp, x: [xp.take(x, [[0], [-1]]), xp.take(x, 0), xp.take(x, [])], FULL),
    "statistics": _rounding(
        lambda xp, x: [xp.sum(x, 0), xp.mean(x, 0), xp.std(x, ddof=1)], AXIS, DTYPES
    ),
    "average": _rounding(
        lambda xp, x, w: [
            xp.average(x, -1, returned=True),
            xp.average(x, weights=abs(w) + 1),
            xp.average(x, (2, 0), abs(w[:, 0].T) + 1, True, keepdims=True),
        ],
        CUBE,
    ),
    "median": _rounding(lambda xp, x: [xp.median(x), xp.median(x, 0, keepdims=True)], FULL_AXIS),
    "quantile": _rounding(
        lambda xp, x: [
            xp.quantile(_without_infinities(xp, x), [0, 0.25, 0.5, 0.9, 1], -1, method=method)
            for method in METHODS
        ],
        FULL_AXIS,
    ),
    "percentile": _rounding(
        lambda xp, x: [
            xp.percentile(_without_infinities(xp, x), 30),
            xp.percentile(_without_infinities(xp, x), [[10.0, 75]], (0, 2), keepdims=True),
        ],
        CUBE,
    ),
    "nansum": _rounding(lambda xp, x: [xp.nansum(x), xp.nanmean(x, 0, keepdims=True)], AXIS),
    "nanvar": _rounding(lambda xp, x: [xp.nanvar(x, 0), xp.nanstd(x, ddof=0.5)], FULL_AXIS),
    "nanmax": Case(lambda xp, x: [xp.nanmax(x, -1), xp.nanmin(x, keepdims=True)], FULL_AXIS),
    "digitize": _rounding(
        lambda xp, x: [
            xp.digitize(x, bins, right)
            for bins in ([-1, 0, 0, 2.5], [3, 1, -1], [1])
            for right in (False, True)
        ]
    ),
    "histogram": _rounding(
        lambda xp, x, w: [
            xp.histogram(_finite(xp, x), 4),
            xp.histogram(x, 3, (-2, 4), weights=w),
            xp.histogram(_finite(xp, x), [-3, 0, 1, 4.0], density=True),
        ]
    ),
    "select": Case(
        lambda xp, x, y: [xp.select([x > 1, x > y], [y, -x], 1), xp.select([x > y], [0.5])],
        PAIRS,
        SIGNED + FLOATS,
    ),
    "isin any": Case(lambda xp, x, y: [xp.isin(x, y), xp.isin(y, x, invert=True)], SEARCHES),
    "unravel_index": Case(lambda xp, x: xp.unravel_index(x % 24, (2, 3, 4)), FULL, INTEGERS[:4]),
}

# Their shapes depend on values, so without `size` they do not run under `jit`.
STANDARD_ON_VALUES = {
    "nonzero": Case(lambda xp, x: xp.nonzero(x), AXIS),
    "unique_all": Case(lambda xp, x: xp.unique_all(x)),
    "unique_counts": Case(lambda xp, x: [xp.unique_counts(x), xp.unique_inverse(x)], ANY, INTEGERS),
    "unique_values": Case(lambda xp, x: xp.sort(xp.unique_values(x)), ANY, NUMBERS),
    "mask": Case(lambda xp, x: xp.asarray(x)[x == x], ANY),
    "repeat counts of data": Case(lambda xp, x: xp.repeat(x, x % 3), VECTOR, INTEGERS[:4]),
}
EVERYDAY_ON_VALUES = {
    "argwhere": Case(lambda xp, x: [xp.argwhere(x), xp.flatnonzero(x)]),
    "where alone": Case(lambda xp, x: xp.where(x), AXIS),
    "unique": Case(lambda xp, x: [xp.unique(x), xp.unique(x, True, True, True)]),
    "unique rows": Case(
        lambda xp, x: [xp.unique(x > 0, True, True, True, axis) for axis in (0, -1)],
        [(9, 2), (5, 1, 2), (0, 2), (4,)],
    ),
    "bincount": _rounding(
        lambda xp, x, w: [xp.bincount(x % 5), xp.bincount(x % 3, w, minlength=4)],
        VECTOR[1:],
        INTEGERS[:7],
    ),
}
