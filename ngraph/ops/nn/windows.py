"""Windows that slide along axes: what convolution and pooling share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named
from ngraph.graph.rules import shape_of
from ngraph.ir import Node, build
from ngraph.ir.affine import Affine
from ngraph.ir.lengths import Positions


def _whole(role: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise value_error(f"the {role} is {value!r}", [], f"give a whole number from {least} up")
    return int(value)


def padding_of(padding: Any) -> tuple[int, int] | None:
    """The counts before and after, or None for as much as keeps the length."""
    if isinstance(padding, str):
        if padding.lower() not in ("same", "valid"):
            fix = "give a count, a pair of counts, 'same' or 'valid'"
            raise value_error(f"the padding is {padding!r}", [], fix)
        return None if padding.lower() == "same" else (0, 0)
    pair = (
        padding if isinstance(padding, tuple | list) and len(padding) == 2 else (padding, padding)
    )
    return _whole("padding", pair[0], 0), _whole("padding", pair[1], 0)


class Window:
    """Output `i` sees, through tap `j`, position `i * stride + j * dilation - before`.

    The three axes `source`, `tap` and `out` have fresh names.
    """

    def __init__(
        self, along: Axis, taps: Axis | int, stride: Any, padding: Any, dilation: Any
    ) -> None:
        self._along = along
        self.stride, self.dilation = _whole("stride", stride, 1), _whole("dilation", dilation, 1)
        self._padding = padding_of(padding)
        self.source = InternalAxis(along)
        self.tap = InternalAxis(taps if isinstance(taps, Axis) else _whole("window", taps, 1))
        self.out = InternalAxis(self.source, self.tap, rule=self._outputs)
        if self.out.length is not None:
            self.require_room()

    def _span(self, taps: int) -> int:
        return self.dilation * (taps - 1) + 1

    def _margins(self, length: int, taps: int) -> tuple[int, int]:
        if self._padding is not None:
            return self._padding
        lacking = max((length - 1) // self.stride * self.stride + self._span(taps) - length, 0)
        return lacking // 2, lacking - lacking // 2

    def _outputs(self, length: int, taps: int) -> int:
        room = length + sum(self._margins(length, taps)) - self._span(taps)
        return max(room // self.stride + 1, 0)

    @property
    def may_pad(self) -> bool:
        return self._padding != (0, 0)

    @property
    def margins(self) -> tuple[int, int]:
        return self._margins(length_of(self.source), len(self.tap))

    def require_room(self) -> None:
        span, room = self._span(len(self.tap)), length_of(self.source) + sum(self.margins)
        if length_of(self.source) and span > room:
            along = (
                self._along if has_named(Axes(self._along)) else f"of length {self._along.length}"
            )
            problem = f"a window that spans {span} does not fit the axis {along}, padded to {room}"
            raise axes_error(problem, [], "use a smaller window or more padding")


@dataclass(frozen=True)
class Labelled:
    """A node with a label for each dim."""

    node: Node
    labels: tuple[Hashable, ...]

    def reindexed(
        self,
        lengths: Mapping[Hashable, int],
        rules: Mapping[Hashable, tuple[Mapping[Hashable, int], int]],
        fill: Any = 0,
    ) -> Labelled:
        """A view with the new dims `lengths`. `rules` gives old dims as steps and an offset."""
        shape = {a: n for a, n in zip(self.labels, self.node.shape) if a not in rules}
        shape |= lengths
        dims = {label: Affine.of(dim) for dim, label in enumerate(shape)}
        index = []
        for label in self.labels:
            steps, offset = rules.get(label, ({label: 1}, 0))
            index.append(Affine.combine(((dims[a], step) for a, step in steps.items()), offset))
        outside = build.full(fill, (), self.node.dtype)
        return Labelled(build.view(self.node, tuple(shape.values()), index, outside), tuple(shape))

    def arranged(self, labels: Sequence[Hashable]) -> Node:
        return build.permute(self.node, [self.labels.index(label) for label in labels])


def unfolded(x: Labelled, windows: Sequence[Window], op: Op, fill: Any = 0) -> Labelled:
    """`x` with each window's `out` and `tap` in place of its `source`."""
    new = Axes([axis for window in windows for axis in (window.out, window.tap)])
    lengths: dict[Hashable, int] = dict(zip(new.names, shape_of(op, new)))
    rules: dict[Hashable, tuple[Mapping[Hashable, int], int]] = {}
    for w in windows:
        w.require_room()
        rules[w.source.name] = {w.out.name: w.stride, w.tap.name: w.dilation}, -w.margins[0]
    return x.reindexed(lengths, rules, fill)


class Phase(NamedTuple):
    """Some of a window's taps, as `lane + turn * period`, for a transpose.

    The taps of one lane reach the same positions, `step * stride + lane * dilation - before`, so
    summing over turns gathers all that each position gets, and no zeros from between strides.
    """

    window: Window
    period: int
    lanes: range
    turns: int
    steps: Positions

    @property
    def lane(self) -> Hashable:
        return self.window.tap.name, "lane"

    @property
    def turn(self) -> Hashable:
        return self.window.tap.name, "turn"

    def position(self, step: int, lane: int) -> int:
        return step * self.window.stride + lane * self.window.dilation - self.window.margins[0]


def _phases(w: Window) -> list[Phase]:
    period = w.stride // math.gcd(w.stride, w.dilation)
    turns, longer = divmod(len(w.tap), period)
    phases = []
    for lanes, count in ((range(longer), turns + 1), (range(longer, period), turns)):
        if lanes and count:
            before, lag = w.margins[0], period * w.dilation // w.stride
            first = max(-((lanes[-1] * w.dilation - before) // w.stride), 0)
            last = (length_of(w.source) - 1 + before - lanes[0] * w.dilation) // w.stride
            steps = Positions.between(first, min(last + 1, length_of(w.out) + (count - 1) * lag))
            phases.append(Phase(w, period, lanes, count, steps))
    return [phase for phase in phases if phase.steps.length]


def in_phases(x: Labelled, phases: Sequence[Phase]) -> Labelled:
    """`x` with steps, lanes and turns in place of `out` and `tap`. Steps go by `source`."""
    lengths: dict[Hashable, int] = {}
    rules: dict[Hashable, tuple[Mapping[Hashable, int], int]] = {}
    for p in phases:
        w = p.window
        if w.out.name in x.labels:
            lag = p.period * w.dilation // w.stride
            lengths |= {w.source.name: p.steps.length, p.turn: p.turns}
            rules[w.out.name] = {w.source.name: 1, p.turn: -lag}, p.steps.start
        if w.tap.name in x.labels:
            lengths |= {p.lane: len(p.lanes), p.turn: p.turns}
            rules[w.tap.name] = {p.lane: 1, p.turn: p.period}, p.lanes.start
    return x.reindexed(lengths, rules)


def folded_back(
    op: Op, windows: Sequence[Window], summed: Callable[[Sequence[Phase], list[Hashable]], Node]
) -> Node:
    """The transpose of `unfolded`. `summed(phases, labels)` sums over turns, leaving `labels`."""
    shape, names = shape_of(op), op.axes.names
    choices = [_phases(window) for window in windows]
    # Some lanes reach into the padding, so the result is cut out of something larger.
    starts, whole = [0] * len(shape), list(shape)
    for p in itertools.chain(*choices):
        dim = names.index(p.window.source.name)
        starts[dim] = min(starts[dim], p.position(p.steps.start, p.lanes[0]))
        whole[dim] = max(whole[dim], p.position(p.steps.last, p.lanes[-1]) + 1)
    result = build.full(0, tuple(end - start for start, end in zip(starts, whole)), op.dtype)
    for phases in itertools.product(*choices):
        place = [Affine.of(dim) for dim in range(len(shape))]
        for lane, p in enumerate(phases, len(shape)):
            dim = names.index(p.window.source.name)
            offset = p.position(p.steps.start, p.lanes[0]) - starts[dim]
            place[dim] = Affine(((dim, p.window.stride), (lane, p.window.dilation)), offset)
        part = summed(phases, [*names, *(p.lane for p in phases)])
        result = build.update_slice(result, part, place)
    return build.view(
        result, shape, [Affine.of(dim, 1, -start) for dim, start in enumerate(starts)]
    )
