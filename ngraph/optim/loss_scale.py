"""Loss scaling, which keeps small float16 gradients from vanishing."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.rules import filled
from ngraph.ops.elementwise.base import to_float, widened
from ngraph.ops.indexing.rows import Rows
from ngraph.ops.sparse import is_slices
from ngraph.optim.fields import Flag, PositiveCount
from ngraph.optim.leaves import Leaf, on_values
from ngraph.optim.stepping import Call, Outcome
from ngraph.optim.wrappers import Wrapped, Wrapper, own_state
from ngraph.tracing.running import run
from ngraph.tracing.values import as_traced
from ngraph.util import checks, trees
from ngraph.util.dtypes import BOOL, FLOAT32, INT64


def _a_scale(name: str, value: Any) -> float:
    scale: float = checks.positive(name, value)
    if not float(np.finfo(FLOAT32).tiny) <= scale <= float(np.finfo(FLOAT32).max):
        raise ValueError(f"{name} must fit in float32, and {value!r} does not")
    return scale


def _wide(x: Any) -> Op:
    return widened(to_float(as_traced(x)))


def _divided(x: Any, scale: Any) -> Op:
    x = _wide(x)
    return ng.divide(x, ng.cast(scale, x.dtype))


def _is_finite(gradient: Op | Rows) -> Op:
    x = gradient.summed()[0].values if isinstance(gradient, Rows) else gradient
    return ng.cast(ng.min(ng.isfinite(x), out_axes=()), BOOL)


class LossScale(Wrapper):
    """Takes the gradients of `scale_loss(cost)`, and gives `inner` them unscaled.

    A step with a gradient that is not finite is skipped. If `dynamic`, that halves the scale, and
    `growth_steps` good steps in a row double it. `opt(cost)` scales the cost itself.
    """

    inner: Wrapped
    initial_scale: Annotated[float, _a_scale] = 2**15
    dynamic: Flag = True
    growth_steps: PositiveCount = 2000

    _scales_loss = True

    def _shared(self) -> dict[str, Op]:
        scale = {"scale": filled(self._hyper["initial_scale"], Axes(), FLOAT32)}
        return scale | {"good_steps": filled(0, Axes(), INT64)} if self._hyper["dynamic"] else scale

    def _with_scale(self, function: Any, tree: Any, state: Any) -> Any:
        if state is None:
            return run(lambda tree: function(tree, self._stored.shared["scale"]), tree)
        if "scale" not in (shared := own_state(state).shared):
            raise ValueError(
                "this is not the state of a LossScale; a wrapped one's is in `state.inner`"
            )
        return run(function, tree, shared["scale"])

    def scale_loss(self, cost: Any, state: Any = None) -> Any:
        """`cost` times the scale, in float32 at least. `state` is for the functional style."""

        def scaled(cost: Any, scale: Op) -> Op:
            cost = _wide(cost)
            return ng.multiply(cost, ng.cast(scale, cost.dtype))

        return self._with_scale(scaled, cost, state)

    def unscale(self, grads: Any, state: Any = None) -> Any:
        """A tree of gradients over the scale, in float32 at least. Sparse ones stay sparse."""

        def unscaled(grads: Any, scale: Op) -> Any:
            leaves, structure = trees.flatten(grads, is_slices)
            return structure.build(
                x._with_values(_divided(x.values, scale)) if is_slices(x) else _divided(x, scale)
                for x in leaves
            )

        return self._with_scale(unscaled, grads, state)

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        inner = self.inner._scalers(tree)
        return {path: (self, *inner.get(path, ())) for path in tree}

    def _step(self, call: Call) -> Outcome:
        scale = call.state.shared["scale"]
        unscaled = functools.partial(_divided, scale=scale)
        gradients = [leaf.gradient for leaf in call.leaves if leaf.gradient is not None]
        flags = [_is_finite(on_values(unscaled, gradient)) for gradient in gradients]
        is_good = functools.reduce(ng.logical_and, flags, filled(True, Axes(), BOOL))
        if self._data_parallel is not None:
            is_good = self._data_parallel._agreed(is_good)
        values, inner = self._inner_step_if(is_good, call, call.leaves, unscaled)
        if not call.hyper["dynamic"]:
            return Outcome(values, {}, (inner,))
        streak = ng.where(is_good, call.state.shared["good_steps"] + 1, 0)
        grows = streak >= call.hyper["growth_steps"]
        kept = ng.where(ng.logical_and(grows, ng.isfinite(2 * scale)), 2 * scale, scale)
        shared = {
            "scale": ng.where(is_good, kept, ng.maximum(scale / 2, 1)),
            "good_steps": ng.where(grows, 0, streak),
        }
        return Outcome(values, {}, (inner,), shared)
