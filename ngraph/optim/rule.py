"""What surrounds every update rule: clipping, weight decay, and updates of some rows only."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, ClassVar

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.errors import value_error
from ngraph.graph.rules import filled
from ngraph.ops.elementwise.base import sharing_scalars, widened
from ngraph.ops.indexing.rows import Rows
from ngraph.ops.reductions.statistics import count
from ngraph.optim.fields import Flag, NonNegative, OptionalPositive
from ngraph.optim.hyper import Hyper, Scalar, clamp, is_known, norm_clip_factor, times
from ngraph.optim.leaves import Leaf, Slots
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.stepping import Call, Outcome
from ngraph.tracing.selectors import checked_selector, selected
from ngraph.util.checks import one_of, optional
from ngraph.util.dtypes import FLOAT64, INT64, computed_in, is_float
from ngraph.util.source import warn


def full(like: Op, value: float = 0.0, axes: Axes | None = None) -> Op:
    """The first value of a slot for the parameter `like`."""
    return filled(value, like.axes if axes is None else axes, computed_in(like.dtype))


@dataclass(frozen=True)
class Step:
    """What a rule knows besides the parameter, its gradient and its slots."""

    hyper: Hyper
    # The number of updates already made, as a float64 scalar.
    n: Op
    path: str
    # Whether weight decay applies to this parameter.
    decays: bool = False
    # The norm clip's factor under `clip_step`, else 1.
    clip_factor: Scalar = 1.0
    # Under the decay mode "inner", the parameter times the weight decay.
    decay: Op | None = None
    # If the rule sees only some rows: those, and a mask of one for each index.
    rows: Rows | None = None
    is_distinct: Op | None = None

    def __getitem__(self, name: str) -> Any:
        return self.hyper[name]

    @property
    def lr(self) -> Any:
        return self.hyper["learning_rate"]

    def bias(self, beta: str) -> Op:
        """`1 - beta ** t`, the share of a running average that is no longer its initial zero."""
        return 1 - ng.power(self.hyper[beta], self.n + 1)

    def decayed(self, direction: Op) -> Op:
        return direction if self.decay is None else direction + self.decay

    def once_each(self, x: Op) -> Op:
        """`x`, with zeros in rows that repeat another."""
        return x if self.is_distinct is None else ng.where(self.is_distinct, x, 0)

    def mean(self, x: Op) -> Op:
        total, size = (ng.sum(self.once_each(y), out_axes=()) for y in (x, ng.ones_like(x)))
        return total / size

    def positions(self, x: Op) -> Op:
        """The row-major position of each element in the whole parameter."""
        result = filled(0, Axes(), INT64)
        for axis in x.axes if self.rows is None else self.rows.axes:
            is_listed = self.rows is not None and axis == self.rows.axis
            own = self.rows.indices if self.rows and is_listed else ng.arange(axis, INT64)
            result = result * count(Axes(axis), INT64) + own
        return result


class Rule(Optimizer):
    """An optimizer that is one formula for one parameter."""

    _: KW_ONLY
    gradient_clip_norm: OptionalPositive = None
    gradient_clip_value: OptionalPositive = None
    clip_step: Flag = False
    weight_decay: NonNegative = 0.0
    decay_mode: Annotated[str, one_of("l2", "decoupled", "unscaled", "inner")] = "l2"
    no_decay: Annotated[Any, optional(checked_selector)] = None
    weight_clip_value: OptionalPositive = None
    sparse: Annotated[str, one_of("exact", "lazy")] = "exact"

    # Slots like the parameter that start at 0. A rule with other slots overrides `_first`.
    _slot_names: ClassVar[tuple[str, ...]] = ()
    _takes_clip_step: ClassVar[bool] = False
    _takes_inner_decay: ClassVar[bool] = False
    _mixes_rows: ClassVar[bool] = False
    # Whether the formula gives the new parameter, rather than what to subtract from it.
    _replaces: ClassVar[bool] = False

    def _validate(self) -> None:
        for name, value, allowed, reason in [
            ("clip_step", True, self._takes_clip_step, "it can only clip the gradient"),
            ("decay_mode", "inner", self._takes_inner_decay, "its formula has no place for that"),
            ("sparse", "lazy", not self._mixes_rows, "it mixes rows, so it has to see them all"),
        ]:
            if self._hyper[name] == value and not allowed:
                raise ValueError(f"{type(self).__name__} does not take {name}={value!r}: {reason}")

    def _first(self, p: Op) -> Slots:
        """The first value of each slot."""
        return {name: full(p) for name in self._slot_names}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        """What to subtract from `p`, and the new slots. All tensors have one dtype."""
        raise NotImplementedError

    def _learning_rate(self, hyper: Hyper, n: Op) -> Any:
        return hyper["learning_rate"]

    def _ignores_zero_gradient(self) -> bool:
        """Whether a zero gradient leaves a parameter and its slots as they are."""
        return False

    def _slots(self, leaf: Leaf) -> Slots:
        if not is_float(leaf.value.dtype):
            problem = f"cannot update {leaf.path!r}, whose dtype is {leaf.value.dtype}"
            raise value_error(problem, [], "give it a float dtype, or leave it out")
        return self._first(leaf.value)

    def _require_overridable(self, name: str, value: Any) -> None:
        super()._require_overridable(name, value)
        wants_momentum = name == "beta1" or (name == "momentum" and not is_known(value, 0))
        if wants_momentum and not self._hyper[name] and "m" not in self._first(ng.zeros((2, 2))):
            raise ValueError(f"{name} cannot be overridden, as this optimizer keeps no momentum")

    def _step(self, call: Call) -> Outcome:
        with sharing_scalars():
            return self._step_each(call)

    def _step_each(self, call: Call) -> Outcome:
        hyper, exempt = call.hyper, set()
        if hyper["no_decay"] is not None:
            exempt = selected(
                "no_decay", hyper["no_decay"], {x.path: x.for_selectors for x in call.leaves}
            )
        leaves = [leaf for leaf in call.leaves if leaf.gradient is not None]
        dense = [x.path for x in leaves if isinstance(x.gradient, Op)]
        if dense and hyper["sparse"] == "lazy" and "sparse" in self._given:
            warn(f"sparse='lazy' does nothing for the dense gradients of {dense}")
        prepared = [self._prepared(call, leaf, leaf.path in exempt) for leaf in leaves]

        factor = call.clip_factor
        if (limit := hyper["gradient_clip_norm"]) is not None and leaves:
            factor = norm_clip_factor([step.once_each(g) for g, step in prepared], limit)
        values, slots = {}, {}
        for leaf, (g, step) in zip(leaves, prepared):
            g = clamp(g, hyper["gradient_clip_value"])
            if not is_known(factor, 1):
                if hyper["clip_step"]:
                    step = replace(step, clip_factor=ng.cast(factor, FLOAT64))
                else:
                    g = times(factor, g)
            values[leaf.path], slots[leaf.path] = self._updated(leaf, g, step)
        return Outcome(values, slots)

    def _prepared(self, call: Call, leaf: Leaf, is_exempt: bool) -> tuple[Op, Step]:
        """The gradient that the formula sees: all of it, or the rows that it lists."""
        hyper = {**call.hyper, "learning_rate": self._learning_rate(call.hyper, call.n)}
        decays = not is_exempt and not is_known(hyper["weight_decay"], 0)
        step, rows = Step(hyper, call.n, leaf.path, decays), leaf.gradient
        if isinstance(rows, Rows):
            lists_fewer_rows = (rows.listed.length or 0) < (rows.axis.length or 1)
            moves_all_rows = decays or hyper["weight_clip_value"] is not None
            others_stay = self._ignores_zero_gradient() and not moves_all_rows
            if hyper["sparse"] == "lazy" or (others_stay and lists_fewer_rows):
                rows, is_distinct = rows.summed()
                return rows.values, replace(step, rows=rows, is_distinct=is_distinct)
        return leaf.dense_gradient, step

    def _updated(self, leaf: Leaf, g: Op, step: Step) -> tuple[Op, Slots]:
        rows = step.rows
        if rows is None:
            return self._moved(widened(leaf.value), g, leaf.slots, step)
        # Rows that repeat an index come out equal, so it does not matter which is stored last.
        slots = {name: rows.read(x) if x.axes else x for name, x in leaf.slots.items()}
        p, new = self._moved(widened(rows.read(leaf.value)), g, slots, step)
        slots = {k: rows.written(leaf.slots[k], x) if x.axes else x for k, x in new.items()}
        return rows.written(leaf.value, p), slots

    def _moved(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        mode, decay = step["decay_mode"] if step.decays else None, step["weight_decay"]
        if mode == "l2":
            g = g + times(decay, p)
        elif mode == "inner":
            step = replace(step, decay=times(decay, p))
        result, slots = self._formula(p, g, slots, step)
        moved = result if self._replaces else p - result
        if mode in ("decoupled", "unscaled"):
            moved = moved - times(decay * (step.lr if mode == "decoupled" else 1), p)
        return clamp(moved, step["weight_clip_value"]), slots
