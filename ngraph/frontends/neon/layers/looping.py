"""Running a step along `REC`, and carrying its state from one call to the next."""

from collections.abc import Callable, Mapping
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.layers.weights import floats
from ngraph.graph.errors import axes_error
from ngraph.graph.rules import identity
from ngraph.util import trees
from ngraph.util.dtypes import DType

States = dict[str, Op]


def as_sequence(in_obj: Op) -> tuple[Op, Axis]:
    """The input of a recurrent layer, and its time axis."""
    x = floats(in_obj)
    time = x.axes.recurrent_axis()
    if time is None:
        raise axes_error("the input has no axis to run along", [x], "name the time axis 'REC'")
    return x, time


def carried(known: dict[str, Op], name: str, axes: Axes, dtype: DType) -> Op:
    """The storage `name` among those `known`. Each size of batch has its own."""
    key, others = name, 0
    while key in known and known[key].axes.lengths != axes.lengths:
        key, others = f"{name}_{others}", others + 1
    if key not in known:
        known[key] = ng.persistent_tensor(axes, dtype, 0, name=name)
    return known[key]


def fitted(state: Op, axes: Axes) -> Op:
    """`state` over `axes`: by name if it has those, else by position."""
    if state.axes.is_equal_set(axes):
        return ng.axes_with_order(state, axes)
    return ng.cast_axes(state, axes)


def run_steps(
    step: Callable[[States, Any], tuple[States, Any]],
    first: Mapping[str, Op],
    xs: Any,
    time: Axis,
    backward: bool,
    return_sequence: bool,
) -> tuple[States, Any]:
    """The last states, and the tree of outputs: of all steps, or of the one computed last."""

    def picked(ys: Op) -> Op:
        rest = ys.axes - time
        if not return_sequence:
            return ng.tensor_slice(ys, [0 if backward else -1, *[slice(None)] * len(rest)])
        return ng.axes_with_order(ys, rest.sample_axes() + time + rest.batch_axis())

    # An op of its own keeps the loop in the graph even where all its arguments are `ng.tensor`s.
    start = {name: identity(ng.value_of(x)) for name, x in first.items()}
    last, outputs = ng.scan(step, start, xs, axis=time, reverse=backward)
    return last, trees.map_leaves(picked, outputs)


def with_writes(outputs: Any, targets: Mapping[str, Op], last: Mapping[str, Op]) -> Any:
    """The tree `outputs`, each of which also writes the `last` states to their `targets`."""
    writes = [
        ng.assign(target, fitted(last[name], target.axes)) for name, target in targets.items()
    ]
    return trees.map_leaves(lambda y: ng.sequential([*writes, y]) if writes else y, outputs)
