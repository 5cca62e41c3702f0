"""Recurrent layers. Each projects its whole input at once, and then loops with `ng.scan`."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.activation import Identity, Logistic, Tanh
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.layers import looping, weights
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.dense import Transform
from ngraph.frontends.neon.layers.looping import States
from ngraph.frontends.neon.layers.normalization import batch_norm_for
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.storage import is_state
from ngraph.ops.nn.recurrent import gru_step, lstm_step, rnn_step
from ngraph.util import checks
from ngraph.util.dtypes import computed_in


class Recurrent(Layer):
    """`h = activation(W_input . x + W_recur . h + b)` along `REC`, as `(H, REC, N)`.

    Without `return_sequence` the result is the step computed last. Without `reset_cells` each call
    starts from the last state of the one before. `batch_norm` normalises `W_input . x`.
    """

    _fixed = ("nout", "init", "init_inner")
    _states: ClassVar[tuple[str, ...]] = ("h",)
    _uncopied = ("_first",)

    def __init__(
        self,
        nout: int,
        init: Any,
        init_inner: Any = None,
        activation: Transform | None = None,
        batch_norm: Any = False,
        reset_cells: bool = True,
        return_sequence: bool = True,
        backward: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.nout = checks.positive_count("nout", nout)
        self.init, self.init_inner = init, init if init_inner is None else init_inner
        self.activation: Transform = Identity() if activation is None else activation
        self.reset_cells, self.return_sequence = reset_cells, return_sequence
        self.backward = backward
        self.W_input: Any = None
        self.W_recur: Any = None
        self.b: Any = None
        self.batch_norm: Any = batch_norm_for(batch_norm)
        self._hidden: Axis | None = None
        self._carried: States = {}
        self._first: States | None = None

    @property
    def h_init(self) -> Op | None:
        """The first state of the latest call."""
        return (self._first or {}).get("h", self._carried.get("h_init"))

    def _attributes(self) -> Mapping[str, Any]:
        own = {name: x for name, x in super()._attributes().items() if name != "_carried"}
        return own | self._carried

    def _make_weights(self, x: Op, hidden: Axis) -> None:
        self.W_input = weights.new_matrix("W_in", hidden, self.init, x)
        self.W_recur = weights.new_matrix("W_re", hidden, self.init_inner, x, Axes(hidden))
        self.b = weights.new_weight("bias", hidden, 0, x, "bias")

    def _inputs(self, x: Op) -> Any:
        """The input's share of every step."""
        return _driven(x, self.W_input, self.b, self.batch_norm)

    def _step(self, inputs: Any, states: States) -> States:
        return {
            "h": rnn_step(inputs, weights.projected(self.W_recur, states["h"]), self.activation)
        }

    def _state_axis(self, state: Op) -> Axis:
        features = weights.named(state).axes.feature_axes()
        if len(features) != 1 or features[0].length not in (None, self.nout):
            fix = f"give it one feature axis, of length {self.nout}"
            raise axes_error(f"init_state does not fit {self.name}", [state], fix)
        return features[0]

    def _run(self, in_obj: Op, given: Sequence[Op | None], wanted: Sequence[str]) -> list[Op]:
        """The results for the `wanted` states, from those `given` at first."""
        x, time = looping.as_sequence(in_obj)
        shown = next((self._state_axis(state) for state in given if state is not None), None)
        if self._hidden is None:
            features = x.axes.feature_axes()
            like = shown or (features[0] if len(features) == 1 else Axis())
            hidden = Axis(self.nout, like.name)
            self._make_weights(x, hidden)
            self._hidden = hidden
        hidden, axes = self._hidden, self._hidden + x.axes.batch_axis()

        def relabelled(y: Op, new: Axis) -> Op:
            old = y.axes.feature_axes()[0]
            return y if old == new else ng.rename(y, {old: new})

        first: States = {}
        for name, state in zip(self._states, given):
            if state is not None:
                self._state_axis(state)
            elif self.reset_cells:
                state = ng.constant(0, axes, x.dtype, name=f"{name}_init")
            else:
                state = looping.carried(self._carried, f"{name}_init", axes, computed_in(x.dtype))
            first[name] = state
        # Not through `setattr`, for which other storage here would make earlier traces stale.
        self.__dict__["_first"] = first

        def step(states: States, inputs: Any) -> tuple[States, list[Op]]:
            new = {k: ng.axes_with_order(y, axes) for k, y in self._step(inputs, states).items()}
            return new, [new[name] for name in wanted] if self.return_sequence else []

        start = {
            name: ng.broadcast(ng.cast(relabelled(state, hidden), x.dtype), axes)
            for name, state in first.items()
        }
        last, ys = looping.run_steps(step, start, self._inputs(x), time, self.backward, True)
        ys = ys or [ng.value_of(last[name]) for name in wanted]
        targets = {k: s for k, s in first.items() if not self.reset_cells and is_state(s)}
        last = {k: relabelled(last[k], s.axes.feature_axes()[0]) for k, s in targets.items()}
        ys = [relabelled(y, shown or hidden) for y in ys]
        results: list[Op] = looping.with_writes(ys, targets, last)
        return results

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, init_state: Any = None, **kwargs: Any) -> Any:
        return self._run(in_obj, [init_state], ["h"])[0]


def _driven(x: Op, matrix: Op, bias: Op, batch_norm: Layer | None) -> Op:
    y = weights.projected(matrix, x)
    return weights.shifted(batch_norm(y) if batch_norm else y, bias)


class _Gated(Recurrent):
    """Its weights and `batch_norm` are dicts by gate."""

    # What stands for an `activation` and a `gate_activation` of None.
    _default_activations: ClassVar[tuple[Transform | None, Transform | None]] = None, None

    def __init__(
        self,
        nout: int,
        init: Any,
        init_inner: Any = None,
        activation: Transform | None = None,
        gate_activation: Transform | None = None,
        batch_norm: Any = False,
        reset_cells: bool = True,
        return_sequence: bool = True,
        backward: bool = False,
        name: str | None = None,
    ) -> None:
        activation = activation or self._default_activations[0]
        flags = reset_cells, return_sequence, backward
        super().__init__(nout, init, init_inner, activation, False, *flags, name)
        self.gate_activation = gate_activation or self._default_activations[1] or self.activation
        if batch_norm:
            gates = self.metadata["gates"]
            self.batch_norm = {gate: batch_norm_for(copy.deepcopy(batch_norm)) for gate in gates}

    def _make_weights(self, x: Op, hidden: Axis) -> None:
        gates, inner = self.metadata["gates"], self.init_inner
        self.W_input = {k: weights.new_matrix(f"W_in_{k}", hidden, self.init, x) for k in gates}
        self.W_recur = {
            k: weights.new_matrix(f"W_re_{k}", hidden, inner, x, Axes(hidden)) for k in gates
        }
        self.b = {k: weights.new_weight(f"bias_{k}", hidden, 0, x, "bias") for k in gates}

    def _inputs(self, x: Op) -> Any:
        norms = self.batch_norm or {}
        return {k: _driven(x, w, self.b[k], norms.get(k)) for k, w in self.W_input.items()}


class LSTM(_Gated):
    """`Recurrent` with the gates `i`, `f`, `o` and `g`, whose weights are in dicts.

        c = f * c + i * g
        h = o * activation(c)

    `g` uses `activation`, and the others `gate_activation`, which defaults to it. The usual
    choices are `Tanh()` and `Logistic()`.
    """

    metadata = {"gates": ["i", "f", "o", "g"]}
    _states = ("h", "c")

    @property
    def c_init(self) -> Op | None:
        """The first cell state of the latest call."""
        return (self._first or {}).get("c", self._carried.get("c_init"))

    def _step(self, inputs: Any, states: States) -> States:
        sums = {k: inputs[k] + weights.projected(w, states["h"]) for k, w in self.W_recur.items()}
        functions = self.gate_activation, self.activation, self.activation
        h, c = lstm_step([sums[gate] for gate in "ifgo"], states["c"], *functions)
        return {"h": h, "c": c}

    @SubGraph.scope_op_creation
    def __call__(
        self, in_obj: Op, init_state: Any = None, return_cell_state: bool = False, **kwargs: Any
    ) -> Any:
        if init_state is not None and not _is_pair(init_state):
            raise value_error("an LSTM has two states", [], "give init_state=(h, c)")
        results = self._run(in_obj, init_state or (None, None), "hc" if return_cell_state else "h")
        return tuple(results) if return_cell_state else results[0]


class GRU(_Gated):
    """`Recurrent` with the gates `r`, `z` and `n`, whose weights are in dicts.

        n = activation(W_input[n] . x + b[n] + r * (W_recur[n] . h + b_recur))
        h = (1 - z) * n + z * h

    `activation` defaults to `Tanh()`. `gate_activation`, for `r` and `z`, defaults to `Logistic()`.
    """

    metadata = {"gates": ["r", "z", "n"]}
    _default_activations = Tanh(), Logistic()
    b_recur: Any = None

    def _make_weights(self, x: Op, hidden: Axis) -> None:
        super()._make_weights(x, hidden)
        self.b_recur = weights.new_weight("bias_re_n", hidden, 0, x, "bias")

    def _step(self, inputs: Any, states: States) -> States:
        h = states["h"]
        inner = {gate: weights.projected(w, h) for gate, w in self.W_recur.items()}
        past = weights.suited(self.b_recur, h) + inner["n"]
        shares = [inputs[gate] for gate in "rzn"], [inner[gate] for gate in "rz"]
        return {
            "h": gru_step(*shares, lambda r: r * past, h, self.gate_activation, self.activation)
        }


def _is_pair(x: Any) -> bool:
    return isinstance(x, tuple | list) and len(x) == 2


def _for_both_ways(role: str, given: Any) -> Sequence[Any]:
    if not isinstance(given, tuple | list):
        return given, given
    if not _is_pair(given):
        raise ValueError(f"{role} must be one op or a pair, not {len(given)} of them")
    if not any(x is None for x in given) and given[0].axes.is_not_equal_set(given[1].axes):
        raise axes_error(f"the halves of {role} differ", given, "give both the same axes")
    return given


class BiRNN(Layer):
    """The `Recurrent` layers `fwd_rnn` and `bwd_rnn`. The input and `init_state` may be pairs.

    The result is a pair, its sum with `sum_out`, or its concatenation with `concat_out`.
    """

    _fixed, _has_parts = ("nout",), True

    def __init__(
        self,
        nout: int,
        init: Any,
        init_inner: Any = None,
        activation: Transform | None = None,
        batch_norm: Any = False,
        reset_cells: bool = False,
        return_sequence: bool = True,
        sum_out: bool = False,
        concat_out: bool = False,
        name: str | None = None,
    ) -> None:
        if sum_out and concat_out:
            raise ValueError("sum_out and concat_out cannot both be set")
        super().__init__(name)
        self.nout, self.sum_out, self.concat_out = nout, sum_out, concat_out
        shared, flags = (nout, init, init_inner, activation), (reset_cells, return_sequence)
        self.fwd_rnn = Recurrent(*shared, batch_norm, *flags)
        self.bwd_rnn = Recurrent(*shared, copy.deepcopy(batch_norm), *flags, backward=True)

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Any, init_state: Any = None, **kwargs: Any) -> Any:
        xs, states = _for_both_ways("the input", in_obj), _for_both_ways("init_state", init_state)
        forward = self.fwd_rnn(xs[0], states[0])
        backward = ng.cast_axes(self.bwd_rnn(xs[1], states[1]), forward.axes)
        if self.concat_out:
            return ng.concat_along_axis([forward, backward], forward.axes[0])
        return forward + backward if self.sum_out else (forward, backward)
