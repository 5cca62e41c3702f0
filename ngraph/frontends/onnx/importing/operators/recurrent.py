"""RNN, GRU and LSTM, each as a `scan` for each direction."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators.unary import UNARY
from ngraph.frontends.onnx.importing.registry import choice, operator
from ngraph.graph.op import Op
from ngraph.ops.nn.recurrent import Activation, gru_step, lstm_step, rnn_step, unless_ended
from ngraph.ops.numpy_style import full

# (direction, activations, the step's product with W and its bias, states) -> the next states
Cell: TypeAlias = Callable[[int, Sequence[Activation], Op, list[Op]], list[Op]]

_NAMES = "Relu Tanh Sigmoid Softsign Softplus LeakyRelu ThresholdedRelu HardSigmoid Elu"
_ACTIVATIONS = {name.lower(): UNARY[name] for name in _NAMES.split()}


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Those that have an alpha or a beta take the next one."""
    left, result = {"alpha": list(alphas), "beta": list(betas)}, []
    for name in names:
        choice("an activation", name.lower(), *_ACTIVATIONS)
        function = _ACTIVATIONS[name.lower()]
        keys = [key for key in inspect.signature(function).parameters if left.get(key)]
        result.append(functools.partial(function, **{key: left[key].pop(0) for key in keys}))
    return list(result)


def _recur(
    cell: Cell,
    defaults: Sequence[str],
    x: Op,
    w: Op,
    bias: Op | None,
    width: int,
    lengths: Op | None = None,
    *starts: Op | None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Op]:
    choice("direction", direction, "forward", "reverse", "bidirectional")
    choice("layout", layout, 0, 1)
    if hidden_size not in (None, width) or len(w) != (2 if direction == "bidirectional" else 1):
        raise ValueError(f"its hidden_size or its direction does not fit weights of {w.shape}")
    functions = _activations(activations or [*defaults] * len(w), activation_alpha, activation_beta)

    def in_layout(x: Op) -> Op:
        return x.swapaxes(0, 1) if layout else x

    x = in_layout(x)
    zeros = full((len(w), x.shape[1], width), 0, x.dtype)
    firsts = [zeros if start is None else in_layout(start) for start in starts or [None]]

    def step(side: int, states: list[Op], given: tuple[Op, Op]) -> tuple[list[Op], Op]:
        new = cell(side, functions[side * len(defaults) :][: len(defaults)], given[0], states)
        if lengths is None:
            return new, new[0]
        return unless_ended((given[1] < lengths)[:, None], new, states)

    results = []
    for side in range(len(w)):
        inputs = x @ w[side].T if bias is None else x @ w[side].T + bias[side]
        lasts, ys = ng.scan(
            functools.partial(step, side),
            [first[side] for first in firsts],
            (inputs, ng.arange(x.shape[0])),
            reverse=bool(side) or direction == "reverse",
        )
        if lengths is not None:
            lasts = [ng.where(lengths[:, None] > 0, last, 0) for last in lasts]
        results.append([ys, *lasts])
    y, *lasts = (ng.stack(parts, -3) for parts in zip(*results))
    return [y.transpose(2, 0, 1, 3) if layout else y, *map(in_layout, lasts)]


def _both_biases(bias: Op | None) -> Op | None:
    return None if bias is None else ng.add(*ng.split(bias, 2, -1))


def _clipping(activation: Activation, limit: float | None) -> Activation:
    return activation if limit is None else lambda x: activation(ng.clip(x, -limit, limit))


@operator("RNN", passing_to=[_recur])
def rnn(
    x: Op,
    w: Op,
    r: Op,
    bias: Op | None = None,
    *lengths_and_start: Op | None,
    clip: float | None = None,
    **shared: Any,
) -> list[Op]:
    def cell(side: int, activations: Sequence[Activation], x: Op, states: list[Op]) -> list[Op]:
        return [rnn_step(x, states[0] @ r[side].T, _clipping(activations[0], clip))]

    bias = _both_biases(bias)
    return _recur(cell, ["Tanh"], x, w, bias, r.shape[2], *lengths_and_start, **shared)


@operator("GRU", passing_to=[_recur])
def gru(
    x: Op,
    w: Op,
    r: Op,
    bias: Op | None = None,
    *lengths_and_start: Op | None,
    clip: float | None = None,
    linear_before_reset: int = 0,
    **shared: Any,
) -> list[Op]:
    width = r.shape[2]
    outer, inner = ng.split(full((len(r), 6 * width), 0, x.dtype) if bias is None else bias, 2, -1)

    def cell(side: int, activations: Sequence[Activation], x: Op, states: list[Op]) -> list[Op]:
        def recurrent(h: Op, part: slice) -> Op:
            return h @ r[side, part].T + inner[side, part]

        def recalled(reset: Op) -> Op:
            return reset * recurrent(h, rest) if linear_before_reset else recurrent(reset * h, rest)

        [h], gates, rest = states, slice(2 * width), slice(2 * width, None)
        f, g = (_clipping(activation, clip) for activation in activations)
        # ONNX has the update gate before the reset gate.
        update, reset, new = ng.split(x, 3, -1)
        past = ng.split(recurrent(h, gates), 2, -1)[::-1]
        return [gru_step([reset, update, new], past, recalled, h, f, g)]

    return _recur(cell, ["Sigmoid", "Tanh"], x, w, outer, width, *lengths_and_start, **shared)


@operator("LSTM", passing_to=[_recur])
def lstm(
    x: Op,
    w: Op,
    r: Op,
    bias: Op | None = None,
    lengths: Op | None = None,
    start: Op | None = None,
    start_cell: Op | None = None,
    peepholes: Op | None = None,
    *,
    clip: float | None = None,
    input_forget: int = 0,
    **shared: Any,
) -> list[Op]:
    def cell(side: int, activations: Sequence[Activation], x: Op, states: list[Op]) -> list[Op]:
        (gate, candidate, output), (h, c) = activations, states
        i, o, f, g = ng.split(x + h @ r[side].T, 4, -1)
        peeps = (
            None if peepholes is None else [peepholes[side].reshape(3, -1)[n] for n in (0, 2, 1)]
        )
        functions = _clipping(gate, clip), _clipping(candidate, clip), output
        return list(lstm_step([i, f, g, o], c, *functions, peeps, bool(input_forget)))

    defaults, starts = ["Sigmoid", "Tanh", "Tanh"], [start, start_cell]
    return _recur(cell, defaults, x, w, _both_biases(bias), r.shape[2], lengths, *starts, **shared)
