"""Placing boxes in rows so that arrows point down and seldom cross (Sugiyama et al., 1981)."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ngraph.util.walk import postorder

_GAP, _LANE_GAP, _ROW_GAP, _MARGIN = 14, 7, 26, 8
_WIDEST_ROW = 900
_SWEEPS = 6


@dataclass(eq=False)
class Spot:
    """A box, or with no width, where arrows pass through a row. `x` is the centre, `y` the top."""

    row: int
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    above: list["Spot"] = field(default_factory=list)
    below: list["Spot"] = field(default_factory=list)


@dataclass
class Layout:
    boxes: list[Spot]
    # For each arrow, the spots that it joins from the top down, and whether it points up.
    routes: list[tuple[list[Spot], bool]]
    width: float
    height: float


def _row_numbers(widths: Sequence[float], arrows: Sequence[tuple[int, int]]) -> list[int]:
    count = len(widths)
    sources: list[list[int]] = [[] for _ in range(count)]
    for start, end in arrows:
        sources[end].append(start)
    # Groups of ops can form cycles. An arrow that closes one has no say in the rows.
    order = postorder(reversed(range(count)), lambda n: sources[n])
    place = {n: position for position, n in enumerate(order)}
    above: list[list[int]] = [[] for _ in range(count)]
    below: list[list[int]] = [[] for _ in range(count)]
    for arrow in arrows:
        upper, lower = sorted(arrow, key=place.__getitem__)
        above[lower].append(upper)
        below[upper].append(lower)
    rows, filled = [0] * count, Counter[int]()

    def settle(n: int, row: int, step: int) -> None:
        while filled[row] and filled[row] + widths[n] > _WIDEST_ROW:
            row += step
        rows[n] = row
        filled[row] += int(widths[n])

    for n in order:
        if above[n]:
            settle(n, 1 + max(rows[x] for x in above[n]), 1)
    # What has fewer arrows in than out moves down to its first user, which shortens the arrows.
    for n in reversed(order):
        if below[n] and len(above[n]) <= len(below[n]):
            filled[rows[n]] -= int(widths[n]) * bool(above[n])
            settle(n, min(rows[x] for x in below[n]) - 1, -1)
    for n in range(count):
        if not above[n] and not below[n]:
            settle(n, 0, 1)
    used = {row: n for n, row in enumerate(sorted(set(rows)))}
    return [used[row] for row in rows]


def _spread(row: Sequence[Spot], wanted: Sequence[float]) -> None:
    """The positions nearest to `wanted` that keep the order and the gaps: isotonic regression."""
    offsets = [0.0]
    for left, right in itertools.pairwise(row):
        gap = _GAP if left.width and right.width else _LANE_GAP
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + gap)
    pools: list[tuple[float, int]] = []
    for x, offset in zip(wanted, offsets):
        total, size = x - offset, 1
        while pools and pools[-1][0] / pools[-1][1] > total / size:
            earlier, more = pools.pop()
            total, size = total + earlier, size + more
        pools.append((total, size))
    starts = [total / size for total, size in pools for _ in range(size)]
    for spot, start, offset in zip(row, starts, offsets):
        spot.x = start + offset


def _arrange(rows: list[list[Spot]]) -> None:
    """Move each spot towards its neighbours: first by reordering, and then in a fixed order."""
    for row in rows:
        _spread(row, [0] * len(row))
    for sweep in range(2 * _SWEEPS):
        for row in rows[:: -1 if sweep % 2 else 1]:
            wanted = {}
            for spot in row:
                near = spot.below if sweep % 2 else spot.above
                near = near if sweep < _SWEEPS and near else spot.above + spot.below
                wanted[spot] = fmean([x.x for x in near or [spot]])
            if sweep < _SWEEPS:
                row.sort(key=wanted.__getitem__)
            _spread(row, [wanted[spot] for spot in row])


def lay_out(sizes: Sequence[tuple[float, float]], arrows: Sequence[tuple[int, int]]) -> Layout:
    """For boxes of these widths and heights, and arrows between their positions in `sizes`."""
    numbers = _row_numbers([width for width, _ in sizes], arrows)
    boxes = [Spot(row, *size) for row, size in zip(numbers, sizes)]
    # Long arrows from one box share a lane.
    lanes: dict[tuple[Spot, int], Spot] = {}
    routes = []
    for start, end in arrows:
        upper, lower = sorted((boxes[start], boxes[end]), key=lambda spot: spot.row)
        between = range(upper.row + 1, lower.row)
        route = [upper, *(lanes.setdefault((boxes[start], n), Spot(n)) for n in between), lower]
        for first, second in itertools.pairwise(route):
            if second not in first.below:
                first.below.append(second)
                second.above.append(first)
        routes.append((route, upper is boxes[end]))
    spots = [*boxes, *lanes.values()]
    rows: list[list[Spot]] = [[] for _ in set(numbers)]
    for spot in spots:
        rows[spot.row].append(spot)
    _arrange(rows)
    left = min((spot.x - spot.width / 2 for spot in spots), default=0) - _MARGIN
    top: float = _MARGIN
    for row in rows:
        height = max(spot.height for spot in row)
        for spot in row:
            spot.x, spot.y, spot.height = spot.x - left, top, height
        top += height + _ROW_GAP
    width = max((spot.x + spot.width / 2 for spot in spots), default=0) + _MARGIN
    return Layout(boxes, routes, width, max(top - _ROW_GAP, 0) + _MARGIN)
