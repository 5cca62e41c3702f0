"""Weight normalization, as an optimizer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.errors import value_error
from ngraph.graph.positions import positional_axes
from ngraph.ops.elementwise.base import widened
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.reductions.statistics import wide_norm
from ngraph.ops.views import regroup
from ngraph.optim.fields import NonNegative
from ngraph.optim.hyper import AxisChoice, chosen_axis, is_known, plus, times
from ngraph.optim.leaves import Leaf, Slots
from ngraph.optim.stepping import Call, Outcome
from ngraph.optim.wrappers import Wrapped, Wrapper
from ngraph.util import trees
from ngraph.util.dtypes import is_float


class _Columns:
    """Values with one element for each output of a parameter."""

    def __init__(self, p: Op, choice: Any) -> None:
        self._out = chosen_axis(p, choice)
        self.rest = p.axes - self._out
        self._shape = positional_axes(len(a) if a == self._out else 1 for a in p.axes)

    def sum(self, x: Op) -> Op:
        return reduce_over(SUM, x, self.rest)

    def norm(self, x: Op) -> Op:
        return ng.cast(wide_norm(x, self.rest), x.dtype)

    def kept(self, x: Op) -> Op:
        """With the parameter's number of axes, as slots and the wrapped optimizer see it."""
        return regroup(x, x.axes, self._shape)

    def bare(self, x: Op) -> Op:
        return regroup(x, x.axes, Axes(self._out))


def _over(x: Op, y: Op) -> Op:
    """A column of zeros has no direction. It stays zeros, rather than turning into NaN."""
    return ng.where(y, x / y, 0)


class WeightNorm(Wrapper):
    """Weight normalization (Salimans and Kingma, 2016), with no change to the model.

    For each position of `out_axis`, `inner` trains a `<path>/direction` and a `<path>/scale`, and
    the slot `mult` relates them to the parameter. `wn_decay` decays the direction. A parameter with
    at most one element for each output passes through.
    """

    inner: Wrapped
    wn_decay: NonNegative = 0.0
    wn_eps: NonNegative = 1e-8
    out_axis: AxisChoice = -1

    def _columns(self, leaf: Leaf) -> _Columns | None:
        if leaf.value.ndim < 2 or leaf.is_idle or not is_float(leaf.value.dtype):
            return None
        columns = _Columns(leaf.value, self._hyper["out_axis"])
        return columns if columns.rest.size > 1 else None

    def _slots(self, leaf: Leaf) -> Slots:
        columns = self._columns(leaf)
        return {} if columns is None else {"mult": columns.kept(columns.norm(widened(leaf.value)))}

    def _split(self, leaf: Leaf, slots: Slots, decay: Any) -> Any:
        if (columns := self._columns(leaf)) is None:
            return leaf
        p, mult = widened(leaf.value), columns.bare(slots["mult"])
        direction = ng.broadcast(_over(p, mult), p.axes)
        values = {"direction": direction, "scale": columns.kept(ng.sign(mult) * columns.norm(p))}
        gradients = {}
        if leaf.gradient is not None:
            g, unit = leaf.dense_gradient, _over(direction, columns.norm(direction))
            along = columns.sum(g * unit)
            across = mult * (g - along * unit) + times(decay, direction)
            gradients = {"direction": ng.broadcast(across, p.axes), "scale": columns.kept(along)}
        return {
            name: replace(
                leaf,
                path=trees.join(leaf.path, name),
                suffix=f"{leaf.suffix}/{name}",
                value=value,
                gradient=gradients.get(name),
            )
            for name, value in values.items()
        }

    def _inner_trees(self, tree: Any) -> Sequence[Any]:
        return [trees.map_leaves(lambda leaf: self._split(leaf, self._slots(leaf), 0), tree)]

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        parts = {path: trees.flatten(x)[0] for path, x in self._inner_trees(tree)[0].items()}
        inner = self.inner._scalers({x.path: x for own in parts.values() for x in own})
        found = {}
        for path, own in parts.items():
            found[path], *others = {inner.get(x.path, ()) for x in own}
            if others:
                problem = f"the direction and the scale of {path!r} have different loss scales"
                raise value_error(problem, [], "put one LossScale around the WeightNorm")
        return found

    def _step(self, call: Call) -> Outcome:
        if not is_known(call.hyper["wn_decay"], 0):
            reason = "WeightNorm adds wn_decay to true gradients"
            self._refuse_loss_scale(reason, "put the LossScale outside")
        parts = [self._split(leaf, leaf.slots, call.hyper["wn_decay"]) for leaf in call.leaves]
        values, inner = self._inner_step(call, parts)
        slots = {}
        for leaf in call.leaves:
            if (columns := self._columns(leaf)) and leaf.gradient is not None:
                direction, scale = (
                    values[trees.join(leaf.path, x)] for x in ("direction", "scale")
                )
                mult = _over(
                    columns.bare(scale), plus(call.hyper["wn_eps"], columns.norm(direction))
                )
                values[leaf.path], slots[leaf.path] = mult * direction, {"mult": columns.kept(mult)}
        return Outcome(values, slots, (inner,))
