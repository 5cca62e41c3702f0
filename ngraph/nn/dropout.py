"""Layers that zero elements or whole channels at random while training."""

from typing import Any

from ngraph.graph.op import Op
from ngraph.nn.layout import channels_first
from ngraph.nn.module import Module, is_training
from ngraph.ops import sampling
from ngraph.ops.elementwise.base import to_float
from ngraph.util import checks

__all__ = ["Dropout", "Dropout1d", "Dropout2d", "Dropout3d"]


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Op:
    """If `training`, zero each element with probability `p`, and scale up the rest."""
    return sampling.dropout(input, p, training)


def _drop_channels(dims: int, input: Any, p: float, training: bool) -> Op:
    layout = channels_first(f"Dropout{dims}d", to_float(input), dims)
    return layout.restored(sampling.dropout_over(layout.x, layout.x.axes[:-dims], p, training))


def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Op:
    """`dropout` of whole channels of `(N, C, L)` or `(C, L)`."""
    return _drop_channels(1, input, p, training)


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Op:
    """`dropout` of whole channels of `(N, C, H, W)`."""
    if to_float(input).ndim == 3:
        # PyTorch takes this for a batch of sequences, and warns that it will be one image.
        raise ValueError("3 axes are ambiguous to Dropout2d: add a batch axis, or use Dropout1d")
    return _drop_channels(2, input, p, training)


def dropout3d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Op:
    """`dropout` of whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."""
    return _drop_channels(3, input, p, training)


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = checks.fraction(f"{type(self).__name__}'s p", p), inplace

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p`, and scales the rest."""

    def forward(self, input: Any) -> Op:
        return dropout(input, self.p, is_training())


class Dropout1d(_Dropout):
    """`Dropout` of whole channels of `(N, C, L)` or `(C, L)`."""

    def forward(self, input: Any) -> Op:
        return dropout1d(input, self.p, is_training())


class Dropout2d(_Dropout):
    """`Dropout` of whole channels of `(N, C, H, W)`."""

    def forward(self, input: Any) -> Op:
        return dropout2d(input, self.p, is_training())


class Dropout3d(_Dropout):
    """`Dropout` of whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."""

    def forward(self, input: Any) -> Op:
        return dropout3d(input, self.p, is_training())
