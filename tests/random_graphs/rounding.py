"""How far rounding can move each element of a result.

No fixed tolerance suits a random graph: cancellation and ops such as `floor` or `argmax` magnify
a last bit without limit, and most elements deserve a few ulps. So the reference runs again with
each primitive off by as much as a correct back end may be, and the spread is the tolerance.
Integer work, data movement and arithmetic that is exact get no noise, and so no tolerance.
Loops and branches add none of their own: the nodes of their bodies get it on every step.
"""

from unittest import mock

import ml_dtypes
import numpy as np

from ngraph import ir
from ngraph.ir.scalar_functions import TRANSCENDENTAL
from ngraph.util.dtypes import is_float
from ngraph_numpy import interpreter
from ngraph_numpy.primitives import evaluate

# Allowed errors, in units of the dtype's epsilon.
ARITHMETIC_ERROR = 1
TRANSCENDENTAL_ERROR = 4
ARITHMETIC = {"add", "sub", "mul", "absorbing_mul", "div", "sqrt", "mod"}
# Of the largest result, for the back ends that have used that algorithm.
WINOGRAD_ERROR = 1e-6
# These may give either zero, and a later division tells the two apart.
ANY_ZERO = {"max", "min", "absorbing_mul"}
# Few runs seldom reach the ends of the range, so it is widened by this factor.
MARGIN = 2
# An element that moves this much is past a jump or a pole, where the runs bound nothing.
CHAOTIC = 1e-3


def watching(observe):
    """Within this context, `numpy` takes `observe(node, inputs, value)` as each node's value."""

    def observed(node, *inputs):
        return observe(node, inputs, evaluate(node, *inputs))

    return mock.patch.object(interpreter, "evaluate", observed)


def is_from_host(node):
    return isinstance(node.primitive, ir.Result) and isinstance(
        node.inputs[0].primitive, ir.CallOut
    )


def _is_coarse(x):
    """Sums and products of two such numbers are exact in float32."""
    return (np.rint(x * 32) == x * 32) & (np.abs(x) <= 64)


def _has_three_by_three_windows(node):
    def windows(x):
        terms = (coordinate.dims for coordinate in getattr(x.primitive, "index", ()))
        return sum(len(dims) == 2 and 3 in (x.shape[dim] for dim in dims) for dims in terms)

    return isinstance(node.primitive, ir.Contract) and 2 in map(windows, node.inputs)


class Noise:
    """An observer for `watching` that rounds as some other back end might."""

    def __init__(self, seed, winograd=False):
        self.rng, self.winograd = np.random.default_rng(seed), winograd

    def __call__(self, node, inputs, value):
        if not isinstance(value, np.ndarray | np.generic) or not is_float(value.dtype):
            return value
        match node.primitive:
            case ir.Map(function):
                return self._elementwise(function, inputs, value)
            case ir.Reduce("max" | "min"):
                return self._any_zero(value)
            case ir.Reduce("mul", dims):
                return self._product(inputs[0], dims, value)
            case ir.Reduce() | ir.Contract() | ir.CumulativeSum() | ir.Scatter(adds=True):
                return self._sum(node, inputs, value)
            case ir.Result() if is_from_host(node):
                return self._factor(value)
        return value

    def _moved(self, value, error):
        # Errors are independent, or all alike, as they are for repeated values.
        if self.rng.random() < 0.5:
            share = self.rng.uniform(-1, 1, value.shape)
        else:
            share = self.rng.choice([-1, 0, 1])
        moved = (value + share * error).astype(value.dtype)
        return np.where(np.isfinite(value) & (error > 0), moved, value)

    def _any_zero(self, value):
        return np.where((value == 0) & (self.rng.random(value.shape) < 0.5), -value, value)

    def _anything(self, where, value):
        wild = self.rng.choice([np.nan, np.inf, -np.inf, 0.0])
        return np.where(where, value.dtype.type(wild), value)

    def _elementwise(self, function, inputs, value):
        limits = ml_dtypes.finfo(value.dtype)
        if function in ARITHMETIC or function in TRANSCENDENTAL:
            ulp = np.abs(value).astype(float) * float(limits.eps)
            ulp = np.where(value == 0, 0, np.maximum(ulp, float(limits.smallest_subnormal)))
            if function in TRANSCENDENTAL:
                return self._moved(value, TRANSCENDENTAL_ERROR * ulp)
            exact = np.all([_is_coarse(x) for x in (*inputs, value)], axis=0)
            value = self._moved(value, ARITHMETIC_ERROR * ulp * ~exact)
        if function in ("mul", "absorbing_mul") and self.rng.random() < 0.5:
            # The product inside a fused multiply-add does not overflow.
            finite = np.isfinite(inputs[0]) & np.isfinite(inputs[1])
            value = np.where(finite, np.clip(value, limits.min, limits.max), value)
        return self._any_zero(value) if function in ANY_ZERO else value

    def _sum(self, node, inputs, value):
        def over(change):
            operands = [np.asarray(change(x)) if is_float(x.dtype) else x for x in inputs]
            return evaluate(node, *operands).astype(float)

        limits = ml_dtypes.finfo(value.dtype)
        magnitude = over(lambda x: np.where(np.isfinite(x), np.abs(x), 0).astype(x.dtype))
        terms = over(np.ones_like)
        # With MARGIN, this is the worst case of a running sum of equal terms.
        error = (2 + terms / 8) * float(limits.eps) * magnitude
        error += terms * float(limits.smallest_subnormal) * (magnitude > 0)
        if all(_is_coarse(x).all() for x in inputs if is_float(x.dtype)):
            error = np.where(magnitude * 32**2 * float(limits.eps) < 1, 0, error)
        if self.winograd and _has_three_by_three_windows(node):
            # Its errors are relative to the largest results, whichever terms a result has.
            a, b = (np.abs(x[np.isfinite(x)]).max(initial=0).astype(float) for x in inputs)
            error = np.maximum(error, WINOGRAD_ERROR * a * b * np.sqrt(terms))
        moved = self._moved(value, error)
        if self.rng.random() < 0.25:
            # In another order, terms that nearly cancel do so exactly, and `sign` can tell.
            moved = np.where(np.abs(value) < error, value.dtype.type(0), moved)
        return self._anything(np.isinf(magnitude), self._any_zero(moved))

    def _factor(self, value):
        """LAPACK's errors are relative to a whole matrix, and grow with its side."""
        matrix = tuple(range(value.ndim))[-2:]
        largest = np.abs(value).max(matrix, keepdims=True, initial=0)
        error = max(value.shape[-2:], default=1) * float(np.finfo(value.dtype).eps) * largest
        # The zeros of a triangle are exact.
        return self._moved(value, error * (value != 0))

    def _product(self, x, dims, value):
        limits = ml_dtypes.finfo(value.dtype)
        sizes = np.where(np.isfinite(x) & (x != 0), np.abs(x), 1).astype(float)
        # In some order of the factors, a partial product leaves the range.
        unsafe = (np.maximum(sizes, 1).prod(dims) > float(limits.max)) | (
            np.minimum(sizes, 1).prod(dims) < float(limits.tiny)
        )
        factors = x.size / max(value.size, 1)
        error = factors * float(limits.eps) * np.abs(value).astype(float)
        return self._anything(unsafe, self._moved(value, error))


def distance(a, b):
    """`|a - b|`: zero between two NaNs, infinite between unlike kinds or unequal integers."""
    with np.errstate(all="ignore"):
        if not is_float(a.dtype):
            return np.where(a == b, 0.0, np.inf)
        a, b = a.astype(float), b.astype(float)
        gap = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
        return np.where(np.isnan(gap), np.inf, gap)


class Spread:
    """The arrays that `run()` gives on `numpy`, and the tolerance of each element."""

    def __init__(self, run, winograd=False):
        self._run, self._winograd = run, winograd
        self.expected = run()
        self._spreads = [np.zeros(x.shape) for x in self.expected]
        self._runs = 0

    def tolerances(self):
        """Ever better estimates, which only grow: a check may stop at the first that it meets."""
        for runs in (0, 4, 16, 64, 400):
            while self._runs < runs:
                self._runs += 1
                with watching(Noise(self._runs, self._winograd)):
                    noisy = self._run()
                gaps = map(distance, noisy, self.expected)
                self._spreads = list(map(np.maximum, self._spreads, gaps))
            yield list(map(_tolerance, self.expected, self._spreads))


def _tolerance(expected, spread):
    if not is_float(expected.dtype):
        return spread
    with np.errstate(all="ignore"):
        chaotic = spread > CHAOTIC * (1 + np.abs(expected.astype(float)))
        # Whether a result underflows to zero is a matter of rounding too.
        underflow = 4 * float(ml_dtypes.finfo(expected.dtype).smallest_subnormal)
        return np.where(chaotic, np.inf, MARGIN * spread + underflow)
