"""Recurrent cells, which make one step. The recurrent layers run the same steps."""

from collections.abc import Sequence
from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.nn import init
from ngraph.nn.layout import BATCH, CHANNELS
from ngraph.nn.linear import linear
from ngraph.nn.module import Module, new_weight, weight_dtype
from ngraph.nn.sequences import Tokens
from ngraph.ops.nn.recurrent import gru_step, lstm_step, rnn_step
from ngraph.util import checks

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]

_GATES = {"tanh": 1, "relu": 1, "LSTM": 4, "GRU": 3}
checked_nonlinearity = checks.one_of("tanh", "relu")


class Recurrence(Module):
    """Weights for steps of a `mode`. A cell has one set, and a layer has one for each suffix."""

    _fixed = (
        "input_size",
        "hidden_size",
        "proj_size",
        "num_layers",
        "bidirectional",
        "nonlinearity",
    )
    mode: str
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self.input_size = checks.count(f"{type(self).__name__}'s input_size", input_size)
        name = f"{type(self).__name__}'s hidden_size"
        self.hidden_size, self.bias = checks.positive_count(name, hidden_size), bool(bias)

    def _add_weights(self, suffix: str, inputs: int, dtype: Any) -> None:
        rows, outputs = _GATES[self.mode] * self.hidden_size, self.proj_size or self.hidden_size
        shapes = {"weight_ih": [rows, inputs], "weight_hh": [rows, outputs]}
        if self.bias:
            shapes |= {"bias_ih": [rows], "bias_hh": [rows]}
        if self.proj_size:
            shapes["weight_hr"] = [self.proj_size, self.hidden_size]
        for name, shape in shapes.items():
            setattr(self, name + suffix, self._new_weight(shape, dtype))

    def _new_weight(self, shape: Sequence[int], dtype: Any) -> Op:
        return new_weight(shape, dtype)

    def reset_parameters(self) -> None:
        """Draw the weights anew."""
        for weight in self.parameters():
            init.uniform_(weight, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _first_states(self, tokens: Tokens, hx: Any, outer: Axes) -> list[Op]:
        """`h`, and for an LSTM `c`, on the axes `outer` and the features."""
        widths = {"h": self.proj_size or self.hidden_size}
        if self.mode == "LSTM":
            widths["c"] = self.hidden_size
            if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
                raise value_error("an LSTM has two states", [], "give hx=(h, c)")
        elif isinstance(hx, tuple):
            raise value_error(f"{type(self).__name__} has one state", [], "give hx=h, not a tuple")
        axes, dtype = (
            {name: outer + Axis(n, CHANNELS) for name, n in widths.items()},
            tokens.x.dtype,
        )
        if hx is None:
            return [ng.zeros(own, dtype) for own in axes.values()]
        given = zip(axes, hx if self.mode == "LSTM" else [hx])
        return [
            ng.cast(tokens.fitted(f"a state {name}", x, axes[name]), dtype) for name, x in given
        ]

    def _by_gate(self, x: Op, weight: Op, bias: Op | None) -> Op:
        """`linear`, with the features split into gates."""
        gates = Axis(_GATES[self.mode], "gate") + Axis(self.hidden_size, "unit")
        weight = ng.cast_axes(weight.reshape(*gates.lengths, -1), gates + x.axes[-1])
        y = ng.dot(x, weight, over=CHANNELS)
        if bias is not None:
            y = y + ng.cast_axes(bias.reshape(gates.lengths), gates)
        return ng.rename(y, {"unit": CHANNELS})

    def _driven(self, suffix: str, x: Op) -> Op:
        """The input's share of the gates. It has both biases, unless a gate scales the second."""
        bias = getattr(self, f"bias_ih{suffix}") if self.bias else None
        if self.bias and self.mode != "GRU":
            bias = bias + getattr(self, f"bias_hh{suffix}")
        return self._by_gate(x, getattr(self, f"weight_ih{suffix}"), bias)

    def _step(self, suffix: str, driven: Op, states: Sequence[Op]) -> list[Op]:
        def gates(x: Op) -> list[Op]:
            return [ng.slice_along_axis(x, gate, n) for n in range(len(gate))]

        [gate], h = driven.axes.find_by_name("gate"), states[0]
        bias = getattr(self, f"bias_hh{suffix}") if self.bias and self.mode == "GRU" else None
        recurrent = self._by_gate(h, getattr(self, f"weight_hh{suffix}"), bias)
        if self.mode == "LSTM":
            h, c = lstm_step(gates(driven + recurrent), states[1])
            return [linear(h, getattr(self, f"weight_hr{suffix}")) if self.proj_size else h, c]
        if self.mode == "GRU":
            *past, last = gates(recurrent)
            return [gru_step(gates(driven), past, lambda reset: reset * last, h)]
        activation = ng.relu if self.mode == "relu" else ng.tanh
        return [rnn_step(gates(driven)[0], gates(recurrent)[0], activation)]


class _Cell(Recurrence):
    weight_ih: Op
    bias_ih = bias_hh = None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", self.input_size, weight_dtype(type(self).__name__, device, dtype))
        self.reset_parameters()

    def forward(self, input: Any, hx: Any = None) -> Any:
        width = "input_size", self.input_size
        tokens = Tokens(type(self).__name__, input, [BATCH], width, self.weight_ih.dtype)
        states = self._first_states(tokens, hx, tokens.batch)
        new = tuple(map(tokens.restored, self._step("", self._driven("", tokens.x), states)))
        return new if self.mode == "LSTM" else new[0]


class RNNCell(_Cell):
    """One step of `RNN`: `h = cell(input, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.mode = self.nonlinearity = checked_nonlinearity("RNNCell's nonlinearity", nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """One step of `LSTM`: `h, c = cell(input, (h, c))`."""

    mode = "LSTM"


class GRUCell(_Cell):
    """One step of `GRU`: `h = cell(input, h)`."""

    mode = "GRU"
