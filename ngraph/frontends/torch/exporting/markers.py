"""Operators of our own, which stand in an exported graph for what it would otherwise lose."""

from collections.abc import Callable
from typing import Any

import torch

from ngraph.frontends.torch.tensors import Tensor


def _marker(schema: str) -> Callable[[Callable[..., Any]], Any]:
    """The function gives the shapes of the results. A marker never runs on real tensors."""

    def define(shapes: Callable[..., Any]) -> Any:
        name = f"ngraph::{shapes.__name__}"
        marker = torch.library.custom_op(name, shapes, mutates_args=(), schema=schema)
        marker.register_fake(shapes)
        return getattr(torch.ops.ngraph, shapes.__name__).default

    return define


@_marker("(Tensor y) -> Tensor")
def cotangent(y: Tensor) -> Tensor:
    """What will flow back to `y`."""
    return y.new_empty(y.shape)


@_marker("(Tensor[] ys, Tensor[] cotangents, Tensor[] xs, Tensor[] gradients) -> Tensor[]")
def with_gradients(ys: list[Tensor], *_: list[Tensor]) -> list[Tensor]:
    """`ys`, whose `cotangents` give `xs` these `gradients`."""
    return [torch.empty_like(y) for y in ys]


@_marker("(Tensor value, Tensor source) -> Tensor")
def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """`value`, with the derivative of `source`."""
    return torch.empty_like(value)


@_marker(
    "(str mode, Tensor x, Tensor[] states, Tensor[] weights, bool has_biases, int layers,"
    " float dropout, bool bidirectional, bool batch_first) -> Tensor[]"
)
def recurrent(mode: str, x: Tensor, states: list[Tensor], *settings: Any) -> list[Tensor]:
    """The outputs and last states of a layer. PyTorch's own is unrolled, which fixes its length."""
    *_, bidirectional, _ = settings
    outputs = x.new_empty(*x.shape[:2], states[0].shape[2] * (1 + bidirectional))
    return [outputs, *(state.new_empty(state.shape) for state in states)]


@_marker(
    "(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank,"
    " str reduction, bool zero_infinity) -> Tensor"
)
def ctc_loss(log_probs: Tensor, *settings: Any) -> Tensor:
    """PyTorch's own keeps a table whose shape depends on the values of the lengths."""
    *_, reduction, _ = settings
    return log_probs.new_empty(log_probs.shape[1:-1] if reduction == "none" else ())
