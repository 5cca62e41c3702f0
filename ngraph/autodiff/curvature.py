"""Products with Jacobians, Hessians and Fisher matrices. None builds the matrix."""

from collections.abc import Sequence
from typing import Any

from ngraph.autodiff import derivatives
from ngraph.autodiff.control.scan import loop
from ngraph.autodiff.derivatives import Backward, deriv, zero_derivative
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import require_real, value_error
from ngraph.graph.op import Op, ancestors
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import filled
from ngraph.graph.storage import operand
from ngraph.ops.alignment import axes_at
from ngraph.ops.elementwise.arithmetic import square
from ngraph.ops.elementwise.base import cast, chain, needing, widened
from ngraph.ops.elementwise.logic import equal
from ngraph.ops.indexing.gather import arange
from ngraph.ops.nn.normalization import normalized
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.reductions.statistics import average, count
from ngraph.ops.rules import total
from ngraph.ops.views import broadcast, find_axes, regroup
from ngraph.util import trees
from ngraph.util.dtypes import INT64
from ngraph.util.ordered_set import OrderedSet

__all__ = ["Lop", "Rop", "fisher_diag", "fvp", "gnvp", "hvp", "jvp", "vjp"]


def _independents(wrt: Any) -> tuple[list[Op], trees.Structure]:
    xs, structure = trees.flatten(list(wrt) if isinstance(wrt, OrderedSet) else wrt)
    for x in xs:
        derivatives.require_tensor(x)
    return xs, structure


def _dependents(y: Any) -> tuple[list[Op], trees.Structure]:
    ys, structure = trees.flatten(y)
    return [operand(x) for x in ys], structure


def _seeds(ops: Sequence[Op], structure: trees.Structure, given: Any, role: str) -> dict[Op, Any]:
    seeds: dict[Op, Any] = {}
    for x, value, label in zip(
        ops, structure.leaves_of(given, role), trees.labelled(role, structure)
    ):
        seeds[x] = total([seeds.get(x), derivatives.as_seed(value, x, label)])
    return seeds


def jvp(y: Any, wrt: Any, v: Any) -> Any:
    """The Jacobian of `y` by `wrt` times `v`. All may be trees; `v` is shaped like `wrt`."""
    (ys, shape), (xs, structure) = _dependents(y), _independents(wrt)
    used = set(ancestors(ys))
    for x in xs:
        if x not in used:
            derivatives.warn_if_unconnected(x, ys)
    xs = [derivatives.as_independent(x, used.__contains__) for x in xs]
    seeds = _seeds(xs, structure, v, "the tangent")
    return shape.build(
        needing(zero_derivative(x) if tangent is None else broadcast(tangent, x.axes), x)
        for x, tangent in zip(ys, derivatives.push_forward(ys, seeds))
    )


def vjp(y: Any, wrt: Any, u: Any) -> Any:
    """The transposed Jacobian of `y` by `wrt` times `u`, which is shaped like `y`."""
    (ys, shape), (xs, structure) = _dependents(y), _independents(wrt)
    backward = Backward(_seeds(ys, shape, u, "the error"), by=set(xs))
    gradients = []
    for x in xs:
        gradient = backward.cotangent_of(derivatives.as_independent(x, backward.reaches))
        if gradient is None:
            derivatives.warn_if_unconnected(x, ys)
        gradients.append(needing(zero_derivative(x) if gradient is None else gradient, *ys))
    return structure.build(gradients)


Rop, Lop = jvp, vjp


def hvp(cost: Any, wrt: Any, v: Any) -> Any:
    """The Hessian of the scalar `cost` by `wrt` times `v`."""
    cost, (xs, structure) = operand(cost), _independents(wrt)
    return jvp(structure.build(deriv(cost, x) for x in xs), structure.build(xs), v)


def gnvp(cost: Any, y: Any, wrt: Any, v: Any) -> Any:
    """The Gauss-Newton matrix times `v`: `J' H J v`, where `H` is the Hessian of `cost` by `y`."""
    return vjp(y, wrt, hvp(cost, y, jvp(y, wrt, v)))


class _Metric:
    """The Fisher matrix of the distributions that `y` holds, by `y` itself.

    It is the sum over the elements `i` of `weight[i] * d d'`, where `d = centred(unit vector i)`.
    """

    KINDS = ("categorical", "logits", "bernoulli", "gaussian", "energy")

    def __init__(self, y: Op, kind: str, axis: int | Axis | str, tiny: float) -> None:
        if kind not in self.KINDS:
            raise value_error(f"there is no kind {kind!r}", [], f"give one of {self.KINDS}")
        require_real("the Fisher matrix", y)
        y, self._kind = widened(y), kind
        if kind == "energy":
            self._along = y.axes
        else:
            find = axes_at if hasattr(axis, "__index__") else find_axes
            self._along = find("take the Fisher", y, axis)
        weight = filled(1, Axes(), y.dtype)
        if kind == "logits":
            weight = self._q = normalized(y, self._along)
        elif kind == "categorical":
            weight = 1 / (y + tiny)
        elif kind == "bernoulli":
            weight = 1 / (y * (1 - y) + tiny)
        self.weight = weight / count(y.axes if kind == "energy" else y.axes - self._along, y.dtype)

    def times(self, u: Op) -> Op:
        u = widened(u)
        if self._kind == "logits":
            u = u - reduce_over(SUM, self._q * u, self._along)
        elif self._kind == "energy":
            u = u - average(u, self._along)
        return chain(u, self.weight)

    def centred(self, unit: Op) -> Op:
        if self._kind == "logits":
            return unit - self._q * reduce_over(SUM, unit, self._along)
        return unit - average(unit, self._along) if self._kind == "energy" else unit


def fvp(
    y: Any, wrt: Any, v: Any, kind: str = "categorical", axis: Any = -1, tiny: float = 1e-8
) -> Any:
    """The mean Fisher matrix of the distributions along `axis` of `y`, times `v`.

    `y` holds probabilities for "categorical" and "bernoulli", "logits", the means of a unit
    "gaussian", or the "energy" of each sample from the model.
    """
    y = operand(y)
    return vjp(y, wrt, _Metric(y, kind, axis, tiny).times(jvp(y, wrt, v)))


def fisher_diag(
    y: Any, wrt: Any, kind: str = "categorical", axis: Any = -1, tiny: float = 1e-8
) -> Any:
    """The exact diagonal of `fvp`'s matrix. It takes a backward pass for each element of `y`."""
    y, (xs, structure) = operand(y), _independents(wrt)
    require_real("fisher_diag", *xs)
    metric = _Metric(y, kind, axis, tiny)
    flat = InternalAxis(y.axes.flatten(force=True))
    positions = regroup(arange(flat, INT64), flat, y.axes)
    weights = regroup(broadcast(metric.weight, y.axes), y.axes, flat)

    def step(*carried: Op) -> list[Op]:
        *sums, position, weight = carried
        direction = metric.centred(equal(positions, position, dtype=weight.dtype))
        rows = [widened(row) for row in vjp(y, xs, direction)]
        return [so_far + chain(square(row), weight) for so_far, row in zip(sums, rows)]

    zeros = [widened(zero_derivative(x)) for x in xs]
    sums = loop(step, zeros, [arange(flat, INT64), weights], flat)
    return structure.build(needing(cast(s, zero_derivative(x).dtype), y) for s, x in zip(sums, xs))
