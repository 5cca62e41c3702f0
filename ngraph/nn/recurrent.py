"""Recurrent layers. Each projects its whole input at once, and then loops with `ng.scan`."""

import functools
from collections.abc import Sequence
from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axis, DerivedAxis
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.nn.cells import Recurrence, checked_nonlinearity
from ngraph.nn.layout import CHANNELS, TIME
from ngraph.nn.module import weight_dtype
from ngraph.nn.sequences import Tokens, sequence_roles
from ngraph.ops.indexing.gather import checked
from ngraph.ops.nn.recurrent import unless_ended
from ngraph.util import checks
from ngraph.util.dtypes import BOOL, INT64, is_integer

__all__ = ["GRU", "LSTM", "RNN"]


class _Recurrent(Recurrence):
    weight_ih_l0: Op

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        name = type(self).__name__
        self.num_layers = checks.positive_count(f"{name}'s num_layers", num_layers)
        self.dropout = checks.fraction(f"{name}'s dropout", dropout)
        self.batch_first, self.bidirectional = bool(batch_first), bool(bidirectional)
        dtype, inputs = weight_dtype(name, device, dtype), self.input_size
        for layer in range(self.num_layers):
            for suffix in (suffixes := self._suffixes(layer)):
                self._add_weights(suffix, inputs, dtype)
            inputs = len(suffixes) * (self.proj_size or self.hidden_size)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def forward(self, input: Any, hx: Any = None, *, lengths: Any = None) -> tuple[Op, Any]:
        """The outputs of the last layer at each step, and the last states of all layers.

        Beyond its entry in `lengths`, a sequence is padding: its outputs there are zeros.
        """
        if hasattr(input, "batch_sizes"):
            raise value_error("a PackedSequence is not supported", [], "pad it, and give lengths=")
        roles, width = sequence_roles(self.batch_first), ("input_size", self.input_size)
        tokens = Tokens(type(self).__name__, input, roles, width, self.weight_ih_l0.dtype)
        layers = Axis(self.num_layers * (1 + self.bidirectional), "layer")
        firsts = self._first_states(tokens, hx, layers + tokens.batch)
        is_live = None if lengths is None else self._live_steps(tokens, lengths)
        # Not even a NaN in the padding may reach the gradients.
        x = tokens.x if is_live is None else ng.where(is_live, tokens.x, 0)
        lasts: list[list[Op]] = []
        for layer in range(self.num_layers):
            x, outputs = ng.dropout(x, self.dropout if layer else 0), []
            for side, suffix in enumerate(self._suffixes(layer)):
                states = [ng.slice_along_axis(first, layers, len(lasts)) for first in firsts]
                step, steps = functools.partial(self._advance, suffix), self._driven(suffix, x)
                states, y = ng.scan(step, states, (steps, is_live), axis=TIME, reverse=bool(side))
                lasts.append(states)
                outputs.append(y)
            x = ng.concatenate(outputs, CHANNELS) if self.bidirectional else outputs[0]
        hx = tuple(tokens.labelled(ng.stack(own, layers)) for own in zip(*lasts))
        return tokens.restored(x), hx if self.mode == "LSTM" else hx[0]

    def _advance(self, suffix: str, states: list[Op], step: Any) -> tuple[list[Op], Op]:
        driven, is_live = step
        new = self._step(suffix, driven, states)
        return (new, new[0]) if is_live is None else unless_ended(is_live, new, states)

    def _live_steps(self, tokens: Tokens, given: Any) -> Op:
        given = ng.cast(given, INT64) if isinstance(given, int) else given
        lengths, layer = tokens.fitted("lengths", given, tokens.batch), type(self).__name__
        if not is_integer(lengths.dtype):
            raise value_error(f"the lengths of {layer} must be integers", [lengths], "cast them")
        [time] = tokens.x.axes.find_by_name(TIME)
        possible = DerivedAxis("possible_lengths", [time], lambda steps: steps + 1)
        return ng.less(ng.arange(time, INT64), checked(lengths, possible, layer), dtype=BOOL)

    def flatten_parameters(self) -> None:
        """Does nothing, as the compiler chooses the layouts of weights."""


class Borrowing(_Recurrent):
    """A layer of any `mode` on the caller's `weights`, which are in the order of `parameters()`.

    `settings` are the arguments of `GRU` from `num_layers` to `bidirectional`.
    """

    def __init__(self, mode: str, weights: Sequence[Op], hidden_size: int, *settings: Any) -> None:
        self.mode, self._unplaced = mode, iter(weights)
        outputs = int(weights[1].shape[1])
        self.proj_size = 0 if outputs == hidden_size else outputs
        super().__init__(int(weights[0].shape[1]), hidden_size, *settings)

    def _new_weight(self, shape: Sequence[int], dtype: Any) -> Op:
        return next(self._unplaced)

    def reset_parameters(self) -> None:
        """Does nothing, as the weights are the caller's."""


class RNN(_Recurrent):
    """`h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)`, called as `output, h = rnn(input, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.mode = self.nonlinearity = checked_nonlinearity("RNN's nonlinearity", nonlinearity)
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device, dtype)


class LSTM(_Recurrent):
    """Long short-term memory, called as `output, (h, c) = lstm(input, (h, c), lengths=None)`."""

    mode = "LSTM"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.proj_size = checks.count("LSTM's proj_size", proj_size)
        if self.proj_size >= checks.positive_count("LSTM's hidden_size", hidden_size):
            raise ValueError(
                f"LSTM's proj_size={proj_size} must be below hidden_size={hidden_size}"
            )
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device, dtype)


class GRU(_Recurrent):
    """Gated recurrent units, called as `output, h = gru(input, h, lengths=None)`."""

    mode = "GRU"
