"""RNN, GRU and LSTM, each as a `scan` for each direction."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators import functions
from ngraph.frontends.onnx.importing.operators.common import full
from ngraph.frontends.onnx.importing.registry import choice, operator
from ngraph.graph.op import Op

Activation: TypeAlias = Callable[[Op], Op]
# (direction, activations, the step's product with W and its bias, states) -> the next states
Cell: TypeAlias = Callable[[int, Sequence[Activation], Op, list[Op]], list[Op]]

_ACTIVATIONS: dict[str, Callable[..., Op]] = {
    **{
        n.lower(): functions.FUNCTIONS[n]
        for n in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")
    },
    "leakyrelu": functions.leaky_relu,
    "thresholdedrelu": functions.thresholded_relu,
    "hardsigmoid": functions.hard_sigmoid,
    "elu": functions.elu,
}


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Those that have an alpha or a beta take the next one."""
    left, result = {"alpha": list(alphas), "beta": list(betas)}, []
    for name in names:
        choice("an activation", name.lower(), *_ACTIVATIONS)
        function = _ACTIVATIONS[name.lower()]
        own = [key for key in inspect.signature(function).parameters if left.get(key)]
        result.append(functools.partial(function, **{key: left[key].pop(0) for key in own}))
    return list(result)


def _recur(
    cell: Cell,
    usual: Sequence[str],
    x: Op,
    w: Op,
    bias: Op | None,
    lengths: Op | None,
    starts: Sequence[Op | None],
    width: int,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Op]:
    choice("direction", direction, "forward", "reverse", "bidirectional")
    choice("layout", layout, 0, 1)
    if hidden_size not in (None, width) or len(w) != 1 + (direction == "bidirectional"):
        raise ValueError(f"its hidden_size or its direction does not fit weights of {w.shape}")
    every = _activations(activations or [*usual] * len(w), activation_alpha, activation_beta)
    x = x.swapaxes(0, 1) if layout else x
    zeros = full((len(w), x.shape[1], width), 0, x.dtype)
    firsts = [zeros if own is None else own.swapaxes(0, 1) if layout else own for own in starts]

    def step(side: int, states: list[Op], given: tuple[Op, Op]) -> tuple[list[Op], Op]:
        new = cell(side, every[side * len(usual) :][: len(usual)], given[0], states)
        if lengths is None:
            return new, new[0]
        is_live = (given[1] < lengths)[:, None]
        return [ng.where(is_live, *pair) for pair in zip(new, states)], ng.where(is_live, new[0], 0)

    results = []
    for side in range(len(w)):
        inputs = x @ w[side].T if bias is None else x @ w[side].T + bias[side]
        lasts, ys = ng.scan(
            functools.partial(step, side),
            [own[side] for own in firsts],
            (inputs, ng.arange(len(x))),
            reverse=bool(side) or direction == "reverse",
        )
        if lengths is not None:
            lasts = [ng.where(lengths[:, None] > 0, own, 0) for own in lasts]
        results.append([ys, *lasts])
    y, *lasts = (ng.stack(parts, -3) for parts in zip(*results))
    return (
        [y.transpose(2, 0, 1, 3), *(own.swapaxes(0, 1) for own in lasts)] if layout else [y, *lasts]
    )


def _both_biases(bias: Op | None) -> Op | None:
    return None if bias is None else ng.add(*ng.split(bias, 2, -1))


def _clipped(x: Op, limit: float | None) -> Op:
    return x if limit is None else ng.clip(x, -limit, limit)


@operator("RNN", passing_to=_recur)
def rnn(
    x: Op,
    w: Op,
    r: Op,
    bias: Op | None = None,
    lengths: Op | None = None,
    start: Op | None = None,
    *,
    clip: float | None = None,
    **shared: Any,
) -> list[Op]:
    def cell(side: int, activations: Sequence[Activation], x: Op, states: list[Op]) -> list[Op]:
        return [activations[0](_clipped(x + states[0] @ r[side].T, clip))]

    return _recur(cell, ["Tanh"], x, w, _both_biases(bias), lengths, [start], r.shape[2], **shared)


@operator("GRU", passing_to=_recur)
def gru(
    x: Op,
    w: Op,
    r: Op,
    bias: Op | None = None,
    lengths: Op | None = None,
    start: Op | None = None,
    *,
    clip: float | None = None,
    linear_before_reset: int = 0,
    **shared: Any,
) -> list[Op]:
    width = r.shape[2]
    outer, inner = ng.split(full((len(r), 6 * width), 0, x.dtype) if bias is None else bias, 2, -1)

    def cell(side: int, activations: Sequence[Activation], x: Op, states: list[Op]) -> list[Op]:
        def recurrent(h: Op, part: slice) -> Op:
            return h @ r[side, part].T + inner[side, part]

        (f, g), [h], gates, rest = activations, states, slice(2 * width), slice(2 * width, None)
        keep, reset = ng.split(f(_clipped(x[:, gates] + recurrent(h, gates), clip)), 2, -1)
        past = reset * recurrent(h, rest) if linear_before_reset else recurrent(reset * h, rest)
        return [(1 - keep) * g(_clipped(x[:, rest] + past, clip)) + keep * h]

    return _recur(cell, ["Sigmoid", "Tanh"], x, w, outer, lengths, [start], width, **shared)


@operator("LSTM", passing_to=_recur)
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
        (f, g, squash), (h, c) = activations, states
        parts = ng.split(x + h @ r[side].T, 4, -1)

        def gate(n: int, c: Op) -> Op:
            seen = parts[n] if peepholes is None else parts[n] + ng.split(peepholes[side], 3)[n] * c
            return f(_clipped(seen, clip))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(_clipped(parts[3], clip))
        return [gate(1, c) * squash(c), c]

    usual, starts = ["Sigmoid", "Tanh", "Tanh"], [start, start_cell]
    return _recur(cell, usual, x, w, _both_biases(bias), lengths, starts, r.shape[2], **shared)
