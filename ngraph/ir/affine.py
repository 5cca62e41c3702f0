"""Affine index expressions, shared by the tensor IR's views and the kernel IR's accesses."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ngraph.ir.lengths import Length, at_most


class Affine(NamedTuple):
    """`offset + sum(step * index[dim] for dim, step in terms)`. Terms are sorted and nonzero."""

    terms: tuple[tuple[int, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(dim: int, step: int = 1, offset: int = 0) -> Affine:
        return Affine(((dim, step),) if step else (), offset)

    @staticmethod
    def combine(parts: Iterable[tuple[Affine, int]], offset: int = 0) -> Affine:
        """The weighted sum of `parts`."""
        steps: dict[int, int] = {}
        for part, weight in parts:
            offset += weight * part.offset
            for dim, step in part.terms:
                steps[dim] = steps.get(dim, 0) + weight * step
        return Affine(tuple(sorted(term for term in steps.items() if term[1])), offset)

    def at(self, index: Sequence[Affine]) -> Affine:
        """This expression with `index[dim]` in place of each dim."""
        if (dim := self.plain_dim) is not None:
            return index[dim]
        return Affine.combine(((index[dim], step) for dim, step in self.terms), self.offset)

    def step(self, dim: int) -> int:
        for own, step in self.terms:
            if own == dim:
                return step
        return 0

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple([dim for dim, _ in self.terms])

    @property
    def plain_dim(self) -> int | None:
        """The dim, if the expression is nothing more than that."""
        # Asked whether it is 0, an open offset would leave a guard.
        is_at_zero = not isinstance(self.offset, Length) and not self.offset
        if len(self.terms) == 1 and self.terms[0][1] == 1 and is_at_zero:
            return self.terms[0][0]
        return None

    def bounds(self, extents: Sequence[int]) -> tuple[int, int]:
        """The least and the greatest value."""
        low = high = self.offset
        for dim, step in self.terms:
            if step > 0:
                high += step * max(extents[dim] - 1, 0)
            else:
                low += step * max(extents[dim] - 1, 0)
        return low, high

    def stays_within(self, length: int, extents: Sequence[int]) -> bool:
        """With open lengths, whether that is sure."""
        low, high = self.bounds(extents)
        return at_most(0, low) and at_most(high + 1, length)

    def typically_within(self, length: int, extents: Sequence[int]) -> bool:
        """For verifiers, which do not know the guards that keep open lengths in range."""
        low, high = self.bounds(extents)
        return low >= 0 and high < length

    def __repr__(self) -> str:
        parts = [f"i{dim}" if step == 1 else f"{step!r}*i{dim}" for dim, step in self.terms]
        return "+".join([*parts, repr(self.offset)] if self.offset or not parts else parts)


Index = tuple[Affine, ...]


def identity_index(shape: Sequence[int]) -> Index:
    """Each dim itself. A dim of length 1 is written as 0, so that equal indices compare equal."""
    return _identity_index(tuple([length == 1 for length in shape]))


@functools.cache
def _identity_index(units: tuple[bool, ...]) -> Index:
    return tuple(Affine() if is_unit else Affine.of(dim) for dim, is_unit in enumerate(units))


def compose(index: Index, inner: Sequence[Affine]) -> Index:
    return tuple([coordinate.at(inner) for coordinate in index])


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [], 1
    for length in reversed(shape):
        strides.append(stride)
        stride *= length
    return tuple(reversed(strides))
