"""`x.at[item]`, which makes changed copies of `x`."""

from dataclasses import dataclass
from typing import Any

from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.ops.selection.updates import updated

__all__ = ["Indexer", "Places"]


@dataclass(frozen=True, eq=False)
class Places:
    """The elements `x[item]`. Values broadcast to them, and all count where an index repeats."""

    x: Op
    item: Any

    def get(self) -> Op:
        """`x[item]`."""
        return self.x[self.item]

    def set(self, values: Any) -> Op:
        """`x` with `values` there. Where an index repeats, the last wins."""
        return updated(operand(self.x), self.item, values, "set")

    def add(self, values: Any) -> Op:
        """`x` with `values` added there."""
        return updated(operand(self.x), self.item, values, "add")

    def subtract(self, values: Any) -> Op:
        """`x` with `values` subtracted there."""
        return updated(operand(self.x), self.item, values, "subtract")

    def multiply(self, values: Any) -> Op:
        """`x` multiplied there by `values`."""
        return updated(operand(self.x), self.item, values, "multiply")

    def min(self, values: Any) -> Op:
        """`x` with the least of itself and `values` there."""
        return updated(operand(self.x), self.item, values, "min")

    def max(self, values: Any) -> Op:
        """`x` with the greatest of itself and `values` there."""
        return updated(operand(self.x), self.item, values, "max")


@dataclass(frozen=True, eq=False)
class Indexer:
    """What `x.at` is. It takes the subscripts that `x` does."""

    x: Op

    def __getitem__(self, item: Any) -> Places:
        return Places(self.x, item)
