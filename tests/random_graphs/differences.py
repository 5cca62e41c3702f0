"""The check of derivatives against float64 finite differences.

Along a short line through the inputs, the change of a cost is the integral of its slope. Simpson's
rule gives that integral from three gradients, which also show how much the slope bends. A line on
which any comparison or rounding op changes its answer crosses a kink, and a shorter one is tried.
"""

import numpy as np

import ngraph as ng
from ngraph import ir
from ngraph.util.dtypes import is_float
from tests.random_graphs import backends
from tests.random_graphs.inputs import argument, placeholders_of, state_of
from tests.random_graphs.rounding import Spread, is_from_host, watching

STEPS = (1e-5, 1e-6, 1e-7)
# A line says nothing if rounding and bending exceed this share of the change.
BLURRED = 1e-4
STAIRCASES = {"floor", "ceil", "round", "sign", "floordiv"}


class WrongDerivative(AssertionError):
    pass


def _is_discrete(node):
    """Whether `node` gives integers, or rounds float64 to fewer digits."""
    if (isinstance(node.primitive, ir.Map) or is_from_host(node)) and not is_float(node.dtype):
        return True
    is_cast = node.primitive == ir.Map("cast")
    return is_cast and node.inputs[0].dtype == np.float64 and node.dtype != np.float64


class Cost:
    """A weighted sum of some results, and its gradient for each float64 placeholder."""

    def __init__(self, results, rng):
        results = [y for y in results if y.dtype == np.float64]
        self.weights = [rng.normal(size=y.axes.lengths) for y in results]
        cost = sum(
            ng.sum(y * ng.constant(weight, y.axes, y.dtype), out_axes=())
            for y, weight in zip(results, self.weights)
        )
        self.point = {x: argument(x) for x in placeholders_of(results)}
        self.inputs = [x for x in self.point if x.dtype == np.float64]
        gradients = [ng.deriv(cost, x) for x in self.inputs]
        self._transformer = backends.reference()
        self._computation = self._transformer.computation(results + gradients, *self.point)
        self._initial = {w: self._transformer.get(w) for w in state_of(results)}

    def __call__(self, changes=None):
        """The results, then the gradients."""
        ng.seed(0)
        for storage, value in self._initial.items():
            self._transformer.set(storage, value)
        return self._computation(feed_dict=self.point | (changes or {}))

    def traced(self, changes=None):
        """The same, with every discrete choice that was made on the way."""
        choices = []

        def record(node, inputs, value):
            function = node.primitive.function if isinstance(node.primitive, ir.Map) else None
            if function == "mod":
                choices.append(np.floor_divide(*inputs))
            elif function in STAIRCASES or _is_discrete(node):
                choices.append(value)
            return value

        with watching(record):
            return self(changes), [np.asarray(choice).tobytes() for choice in choices]


def _check_line(cost, spread, x, offset):
    """Whether the line from `x - offset` to `x + offset` confirms the gradient for `x`."""
    ends = [cost.point[x] - offset, cost.point[x] + offset]
    (low, low_choices), (high, high_choices) = (cost.traced({x: end}) for end in ends)
    middle, choices = cost.traced()
    count = len(cost.weights)
    finite = all(np.isfinite(y).all() for values in (low, middle, high) for y in values[:count])
    if not (finite and low_choices == choices == high_choices):
        return False
    at, line = count + cost.inputs.index(x), ends[1] - ends[0]
    change = sum(np.sum(w * (b - a)) for w, a, b in zip(cost.weights, low, high))
    bend = (low[at] - 2 * middle[at] + high[at]) * line
    integral = np.sum(middle[at] * line + bend / 6)
    if not np.isfinite(integral):
        raise WrongDerivative(f"the derivative by {x.signature} is not finite")
    scale = abs(change) + np.linalg.norm(middle[at] * line)
    for tolerances in spread.tolerances():
        blur = np.abs(bend).sum() + np.sum(tolerances[at] * np.abs(line))
        blur += 2 * sum(np.sum(np.abs(w) * t) for w, t in zip(cost.weights, tolerances))
        # The sums above round as well.
        blur += 1e-10 * scale
        if not blur <= BLURRED * scale + 1e-7 * np.abs(line).max(initial=0):
            return False
        if abs(change - integral) <= blur:
            return True
    raise WrongDerivative(
        f"along a line in {x.signature} the cost changes by {change:.12g}, but its derivative "
        f"gives {integral:.12g} within {blur:.2g}"
    )


def check_derivatives(results):
    """Raise if a derivative is wrong. Returns for each input whether it could be confirmed."""
    rng = np.random.default_rng(0)
    cost = Cost(results, rng)
    spread = Spread(cost)
    directions = {x: rng.normal(size=x.axes.lengths) for x in cost.inputs}
    with np.errstate(all="ignore"):
        return [
            any(_check_line(cost, spread, x, step * direction) for step in STEPS)
            for x, direction in directions.items()
        ]
