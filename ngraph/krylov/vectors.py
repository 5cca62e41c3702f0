"""Several tensors as one vector. Scalars are float64, whatever the tensors are."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Self

import ngraph.core as ng
from ngraph.core import Op
from ngraph.util import trees
from ngraph.util.dtypes import FLOAT64


def scalar(value: Any) -> Op:
    return ng.cast(value, FLOAT64)


def ratio(x: Any, y: Any) -> Op:
    """`x / y`, or 0 where `y` is 0."""
    return ng.where(y, scalar(x) / y, 0)


class Vector(trees.Branching):
    def __init__(self, parts: Iterable[Op]) -> None:
        self.parts = list(parts)

    def _children(self) -> tuple[dict[str, Any], Any]:
        return {"parts": self.parts}, None

    @classmethod
    def _from_children(cls, children: dict[str, Any], extra: Any) -> Self:
        return cls(children["parts"])

    def map(self, function: Callable[..., Op], *others: Vector) -> Vector:
        return Vector(map(function, self.parts, *(other.parts for other in others)))

    def __add__(self, other: Vector) -> Vector:
        return self.map(ng.add, other)

    def __sub__(self, other: Vector) -> Vector:
        return self.map(ng.subtract, other)

    def __mul__(self, factor: Any) -> Vector:
        return self.map(lambda x: x * ng.cast(factor, x.dtype))

    def plus(self, other: Vector, factor: Op) -> Vector:
        """`self + other * factor`, where a factor of 0 holds back infinities too."""
        return self.map(lambda x, y: ng.where(factor, y, x), self + other * factor)

    def zeros(self) -> Vector:
        return self.map(ng.zeros_like)

    def dot(self, other: Vector) -> Op:
        products = [scalar(x) * scalar(y) for x, y in zip(self.parts, other.parts)]
        return sum((ng.sum(product, out_axes=()) for product in products), scalar(0.0))

    def norm(self) -> Op:
        return ng.sqrt(self.dot(self))

    def largest(self) -> Op:
        """The greatest magnitude, or NaN if there is one."""
        each = (scalar(ng.max(abs(x), out_axes=())) for x in self.parts if 0 not in x.axes.lengths)
        return functools.reduce(ng.maximum, each, scalar(0.0))
