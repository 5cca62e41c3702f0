"""Axes that users do not name: the positional axes of plain arrays, and our own scratch axes.

Core ops know only names. A positional axis is named by its distance from the last one, so that
broadcasting by name is NumPy's alignment on the right.
"""

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis

_serials = itertools.count()


class PositionalAxis(Axis):
    def __init__(self, length: int | None, position: int) -> None:
        super().__init__(length, f"<{position}>")
        self.position = position

    def __repr__(self) -> str:
        return repr(self.length)

    def __reduce__(self) -> tuple[Any, ...]:
        return PositionalAxis, (self.length, self.position)


class InternalAxis(DerivedAxis):
    """An axis with a fresh name that mixes with named and positional axes alike."""

    def __init__(self, *lengths: int | Axis, rule: Callable[..., int] = operator.pos) -> None:
        sources = [length if isinstance(length, Axis) else Axis(length, "") for length in lengths]
        super().__init__(f"<axis {next(_serials)}>", sources, rule)


def positional_axes(shape: Iterable[int]) -> Axes:
    lengths = list(shape)
    return Axes([PositionalAxis(n, dim - len(lengths)) for dim, n in enumerate(lengths)])


def has_named(axes: Axes) -> bool:
    return any(not isinstance(axis, PositionalAxis | InternalAxis) for axis in axes)


def has_positional(axes: Axes) -> bool:
    return any(isinstance(axis, PositionalAxis) for axis in axes)


def in_positional_order(axes: Axes) -> Axes:
    last = sorted((a for a in axes if isinstance(a, PositionalAxis)), key=lambda a: a.position)
    ordered = [*(axis for axis in axes if not isinstance(axis, PositionalAxis)), *last]
    return axes if all(map(operator.is_, axes, ordered)) else Axes(ordered)
