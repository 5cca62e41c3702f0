"""Contractions as MatMul or Conv, and maxima over windows as MaxPool."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ngraph import ir
from ngraph.frontends.onnx.exporting.builder import Builder, Value
from ngraph.ir import Node, build
from ngraph.ir.affine import Affine
from ngraph.ir.lengths import Positions, at_most, is_open
from ngraph.util.dtypes import FLOAT32

Expand = Callable[[Node], Value]


class _Window(NamedTuple):
    """How a view reads its source's dim `along`. `out` and `tap` are dims of the view."""

    along: int
    out: int
    tap: int
    stride: int
    # Negative if the taps run backwards.
    dilation: int
    covered: Positions
    pads: tuple[int, int]


def _covered(
    coordinate: Affine, shape: ir.Shape, length: int, out: int
) -> tuple[Positions, tuple[int, int]] | None:
    """What windows read of a dim of `length`, and their pads, unless those vary by call."""
    low, high = coordinate.bounds(shape)
    stride, start = coordinate.step(out), max(low, 0)
    reach = high - low - stride * (shape[out] - 1)
    if is_open(low, reach, stride):
        return None
    if at_most(high + 1, length):
        stop, after = high + 1, 0
    elif not is_open(high + 1 - length):
        stop, after = length, high + 1 - length
    else:
        # Whether the last window reaches the padding depends on a remainder.
        pads = range(reach + stride)
        fitting = [n for n in pads if (length + n - low - reach - 1) // stride + 1 == shape[out]]
        if not fitting:
            return None
        stop, after = length, fitting[0]
    return (Positions(start, stop - start), (start - low, after)) if stop > start else None


def _windows(x: Node, free: Collection[int], reduced: Sequence[int], fill: float) -> list[_Window]:
    # ONNX Runtime has neither operator for other dtypes.
    if not isinstance(x.primitive, ir.View) or x.dtype != FLOAT32:
        return []
    if any(build.uniform_value(outside) != fill for outside in x.inputs[1:]):
        return []
    index = x.primitive.index
    uses = Counter(dim for coordinate in index for dim in coordinate.dims)
    sliding, plain = list[_Window](), list[_Window]()
    for along, coordinate in enumerate(index):
        outs = [term for term in coordinate.terms if term[0] in free and term[1] > 0]
        taps = [term for term in coordinate.terms if term[0] in reduced]
        is_simple = len(outs) == 1 and len(taps) <= 1 and len(outs + taps) == len(coordinate.terms)
        if is_simple and all(uses[dim] == 1 for dim in coordinate.dims):
            [(out, stride)], [(tap, dilation)] = outs, taps or [(-1, 1)]
            found = _covered(coordinate, x.shape, x.inputs[0].shape[along], out)
            if found and not (taps and is_open(x.shape[tap], dilation)):
                window = _Window(along, out, tap, stride, dilation, *found)
                (sliding if taps else plain).append(window)
    # A window of one tap leaves no trace in the index, but its dim is still there.
    units = [dim for dim in reduced if x.shape[dim] == 1][: max(2 - len(sliding), 0)]
    sliding += [window._replace(tap=tap) for window, tap in zip(plain[:0:-1], units)]
    return sorted(sliding) if len(sliding) <= 3 else []


def _image(x: Node, leading: Sequence[int], windows: Sequence[_Window]) -> Node:
    """The view `x` with the dims `leading`, and then what each window slides over."""
    assert isinstance(x.primitive, ir.View)
    new = [Affine.of(leading.index(d)) if d in leading else Affine() for d in range(len(x.shape))]
    index = [coordinate.at(new) for coordinate in x.primitive.index]
    for dim, window in enumerate(windows, len(leading)):
        index[window.along] = Affine.of(dim, 1, window.covered.start)
    shape = (*(x.shape[dim] for dim in leading), *(window.covered.length for window in windows))
    return build.view(x.inputs[0], shape, index, *x.inputs[1:])


def _geometry(x: Node, windows: Sequence[_Window]) -> dict[str, Any]:
    return {
        "kernel_shape": [x.shape[window.tap] for window in windows],
        "strides": [window.stride for window in windows],
        "dilations": [abs(window.dilation) for window in windows],
        "pads": [window.pads[side] for side in (0, 1) for window in windows],
    }


def _each(labels: Sequence[int]) -> list[list[int]]:
    return [[label] for label in labels]


class _Contraction:
    def __init__(self, b: Builder, node: Node, expand: Expand, first: int) -> None:
        assert isinstance(node.primitive, ir.Contract)
        self._b, self._expand, self._rank = b, expand, len(node.shape)
        sides = list(zip(node.inputs, (node.primitive.left, node.primitive.right)))
        (self._x, self._left), (self._y, self._right) = sides[first], sides[1 - first]
        self._lengths = dict(zip(self._left + self._right, self._x.shape + self._y.shape))
        self._summed = [label for label in self._left if label >= self._rank]
        self._shared = [n for n in range(self._rank) if n in self._left and n in self._right]
        self._rows = [n for n in range(self._rank) if n not in self._right]
        self._columns = [n for n in range(self._rank) if n not in self._left]

    def _sizes(self, groups: Sequence[Sequence[int]]) -> tuple[int, ...]:
        return tuple(math.prod(self._lengths[label] for label in group) for group in groups)

    def _grouped(self, x: Node, labels: Sequence[int], groups: list[list[int]]) -> str:
        ordered = build.permute(x, [labels.index(label) for group in groups for label in group])
        return self._b.reshape(self._expand(ordered), self._sizes(groups)).name

    def _ungrouped(self, name: str, groups: list[list[int]]) -> Value:
        labels = [label for group in groups for label in group]
        split = self._b.reshape(Value(name, self._sizes(groups)), self._sizes(_each(labels)))
        return self._b.arrange(split, labels, range(self._rank))

    def as_matmul(self) -> Value:
        shared = _each(self._shared)
        rows = [self._rows] if shared or not self._rows else _each(self._rows)
        x = self._grouped(self._x, self._left, [*shared, *rows, self._summed])
        y = self._grouped(self._y, self._right, [*shared, self._summed, self._columns])
        return self._ungrouped(self._b("MatMul", x, y), [*shared, *rows, self._columns])

    def as_conv(self) -> Value | None:
        x, w, left, right = self._x, self._y, self._left, self._right
        free, reduced = (list(map(left.index, labels)) for labels in (self._rows, self._summed))
        if not (windows := _windows(x, free, reduced, 0)):
            return None
        outs, taps = [left[each.out] for each in windows], [left[each.tap] for each in windows]
        batch = [label for label in self._rows if label not in outs]
        channels = [label for label in self._summed if label not in taps]
        image = self._expand(
            _image(x, [*map(left.index, batch + self._shared + channels)], windows)
        )
        leading = self._sizes([batch, self._shared + channels])
        image = self._b.reshape(image, (*leading, *image.shape[-len(windows) :]))
        for window, tap in zip(windows, taps):
            if window.dilation < 0:
                w = build.narrow(w, right.index(tap), range(self._lengths[tap])[::-1])
        filters = self._grouped(w, right, [self._shared + self._columns, channels, *_each(taps)])
        [group] = self._sizes([self._shared])
        name = self._b("Conv", image.name, filters, group=group, **_geometry(x, windows))
        return self._ungrouped(name, [batch, self._shared + self._columns, *_each(outs)])


def contraction(b: Builder, node: Node, expand: Expand, is_weight: Callable[[Node], bool]) -> Value:
    """Weights go second, where runtimes pack them ahead of time."""
    ways = [_Contraction(b, node, expand, first) for first in (0, 1)]
    if is_weight(node.inputs[0]):
        ways.reverse()
    return ways[0].as_conv() or ways[1].as_conv() or ways[0].as_matmul()


def max_pool(b: Builder, x: Node, reduced: Sequence[int], expand: Expand) -> Value | None:
    kept = [dim for dim in range(len(x.shape)) if dim not in reduced]
    windows = _windows(x, kept, reduced, -math.inf)
    taps, outs = {window.tap for window in windows}, [window.out for window in windows]
    reduces_only_taps = all(dim in taps or x.shape[dim] == 1 for dim in reduced)
    fits = all(max(w.pads) < x.shape[w.tap] and abs(w.dilation) == 1 for w in windows)
    if not (windows and reduces_only_taps and fits):
        return None
    leading = [dim for dim in kept if dim not in outs]
    lengths = [x.shape[dim] for dim in leading + outs]
    image = expand(_image(x, leading, windows))
    outer, space = lengths[: len(leading)], lengths[len(leading) :]
    batch, channels = math.prod(outer[:1]), math.prod(outer[1:])
    image = b.reshape(image, (batch, channels, *image.shape[len(leading) :]))
    pooled = Value(b("MaxPool", image.name, **_geometry(x, windows)), (batch, channels, *space))
    return b.arrange(b.reshape(pooled, lengths), leading + outs, kept)
