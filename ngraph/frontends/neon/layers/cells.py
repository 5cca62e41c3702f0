"""Recurrent cells, which make one step, and `unroll`, which runs one along `REC`."""

from collections.abc import Mapping
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.activation import Identity
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.layers import looping
from ngraph.frontends.neon.layers.base import Layer, making_weights
from ngraph.frontends.neon.layers.dense import Affine, Linear, Transform
from ngraph.frontends.neon.layers.looping import States, as_sequence, fitted
from ngraph.graph.errors import axes_error
from ngraph.ops.nn.recurrent import rnn_step
from ngraph.util import checks
from ngraph.util.dtypes import DType, computed_in


class BaseRNNCell(Layer):
    """The base class of cells. `cell(inputs, states)` gives the output and the next states."""

    # The axes of each state, other than the batch. A subclass sets this, or makes it a property.
    feature_axes: Axes

    @property
    def state_info(self) -> list[dict[str, str]]:
        """A dict for each state, with its `state_name`."""
        return [{"state_name": "h"}]

    def initialize_states(self, batch_axis: Axis | None, reset_cells: bool = True) -> States:
        """Zeros for each state: constants, or without `reset_cells`, new persistent tensors."""
        axes = ng.make_axes(self.feature_axes) + batch_axis
        names = [info["state_name"] for info in self.state_info]
        if reset_cells:
            return {name: ng.constant(0, axes, name=name) for name in names}
        return {name: ng.persistent_tensor(axes, initial_value=0, name=name) for name in names}

    def _carried_states(self, axes: Axes, dtype: DType) -> States:
        known = self.__dict__.setdefault("carried_states", {})
        names = [info["state_name"] for info in self.state_info]
        # Recording these would make the cell `initialized` before it has made its weights.
        with making_weights(self), ng.name_scope(self.name, reuse_scope=True):
            return {name: looping.carried(known, name, axes, dtype) for name in names}


class RNNCell(BaseRNNCell):
    """`h = activation(i2h(inputs) + h2h(h))`, where `i2h` is an `Affine` and `h2h` a `Linear`."""

    _fixed, _has_parts = ("nout", "feature_axes", "reset_cells"), True

    def __init__(
        self,
        nout: int,
        init: Any,
        init_h2h: Any = None,
        bias_init: Any = None,
        activation: Transform | None = None,
        batch_norm: Any = False,
        reset_cells: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.nout, self.reset_cells = nout, reset_cells
        self.activation: Transform = Identity() if activation is None else activation
        self.h2h = Linear(init if init_h2h is None else init_h2h, nout)
        self.feature_axes = self.h2h.axes
        self.i2h = Affine(init, None, bias_init, None, batch_norm, self.feature_axes)

    @SubGraph.scope_op_creation
    def _projected(self, inputs: Op) -> Op:
        return self.i2h(inputs)

    @SubGraph.scope_op_creation
    def _step(self, projected: Op, states: Mapping[str, Op] | None) -> tuple[Op, States]:
        if states is None:
            states = self.initialize_states(projected.axes.batch_axis())
        before = ng.cast(fitted(states["h"], projected.axes), projected.dtype)
        h = rnn_step(projected, self.h2h(before), self.activation)
        return h, {"h": h}

    @SubGraph.scope_op_creation
    def __call__(
        self, inputs: Op, states: Mapping[str, Op] | None = None, **kwargs: Any
    ) -> tuple[Op, States]:
        return self._step(self._projected(inputs), states)


def unroll(
    cell: BaseRNNCell,
    num_steps: int,
    inputs: Op,
    init_states: Mapping[str, Op] | None = None,
    reset_cells: bool = True,
    return_sequence: bool = True,
    reverse_mode: bool = False,
) -> Any:
    """Runs `cell` for `num_steps` along `REC`, as one loop, and gives its outputs in time order.

    The axes of `init_states` are matched by position. Without `reset_cells` the last states are
    written to them, or if there are none, to storage that the cell keeps.
    """
    x, time = as_sequence(inputs)
    num_steps = checks.positive_count("num_steps", num_steps)
    if time.length is not None and num_steps > time.length:
        raise axes_error(f"cannot make {num_steps} steps along {time}", [x], "ask for fewer")
    if num_steps != time.length:
        taken = slice(-num_steps, None) if reverse_mode else slice(num_steps)
        x, time = as_sequence(x[tuple(taken if a == time else slice(None) for a in x.axes)])

    batch = x.axes.batch_axis()
    axes = ng.make_axes(cell.feature_axes) + batch
    if init_states is None and reset_cells:
        init_states = cell.initialize_states(batch)
    elif init_states is None:
        init_states = cell._carried_states(axes, computed_in(x.dtype))

    advance: Any = cell
    # Batch norm takes the statistics of each step apart, so it has to stay in the loop.
    if type(cell) is RNNCell and cell.i2h.batch_norm_layer is None:
        x, advance = cell._projected(x), cell._step

    def step(states: States, x: Op) -> tuple[States, Any]:
        output, new = advance(x, dict(states))
        return {k: ng.cast(fitted(new[k], axes), old.dtype) for k, old in states.items()}, output

    first = {name: ng.cast(fitted(state, axes), x.dtype) for name, state in init_states.items()}
    last, outputs = looping.run_steps(step, first, x, time, reverse_mode, return_sequence)
    return looping.with_writes(outputs, {} if reset_cells else init_states, last)
