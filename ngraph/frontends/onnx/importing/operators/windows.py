"""The geometry of sliding windows, for convolution and pooling."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators.common import in_pairs
from ngraph.frontends.onnx.importing.registry import choice
from ngraph.graph.op import Op


class Window(NamedTuple):
    """Along one axis of `length`."""

    length: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    # The further padding that rounding the number of outputs up calls for.
    overhang: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def margins(self) -> tuple[int, int]:
        return self.before, self.after + self.overhang

    @property
    def outputs(self) -> int:
        return (self.length + sum(self.margins) - self.span) // self.stride + 1

    def with_padding(self, total: int, is_upper: bool) -> "Window":
        """An odd element goes after if `is_upper`."""
        before = total // 2 if is_upper else total - total // 2
        return self._replace(before=before, after=total - before)

    def rounded_up(self) -> "Window":
        overhang = -(self.length + self.before + self.after - self.span) % self.stride
        # No window starts in the padding at the end.
        if (
            self._replace(overhang=overhang).outputs - 1
        ) * self.stride >= self.length + self.before:
            overhang -= self.stride
        return self._replace(overhang=max(overhang, -self.after))


def windows_of(
    x: Op,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[Window]:
    choice("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    rank = x.ndim - 2
    settings = [kernel, strides or [1] * rank, dilations or [1] * rank]
    if any(len(own) != rank or min(own) < 1 for own in settings):
        raise ValueError(f"its kernel, strides and dilations, {settings}, do not fit {x.shape}")
    pairs = in_pairs(pads if pads and auto_pad != "VALID" else [0] * 2 * rank, rank)
    windows = [Window(*own, *pair) for *own, pair in zip(x.shape[2:], *settings, pairs)]
    if auto_pad.startswith("SAME"):
        lacking = [
            max((w.length - 1) // w.stride * w.stride + w.span - w.length, 0) for w in windows
        ]
        return [w.with_padding(n, auto_pad == "SAME_UPPER") for w, n in zip(windows, lacking)]
    return [w.rounded_up() for w in windows] if ceil_mode else windows


def stacked_taps(whole: Op, windows: Sequence[Window]) -> Op:
    """Along a new first axis, what each tap sees of `whole`, which has its padding."""
    parts = [
        [
            slice(start, start + (w.outputs - 1) * w.stride + 1, w.stride)
            for start in range(0, w.span, w.dilation)
        ]
        for w in windows
    ]
    return ng.stack([whole[(..., *items)] for items in itertools.product(*parts)])
