"""The parameters of one update, each with its path, gradient and slots."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.indexing.rows import Rows
from ngraph.tracing.agreement import matched
from ngraph.util.dtypes import computed_in

# Each slot is an op or a list of them.
Slots: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Leaf:
    """These are values, never storage."""

    path: str
    value: Op
    # None leaves the parameter as it is.
    gradient: Op | Rows | None = None
    slots: Slots = field(default_factory=dict)
    # In the graph style: the variable, and what a wrapper has added to its path.
    variable: Op | None = None
    suffix: str = ""

    @property
    def name(self) -> str:
        """In the graph style, its variable's name with the suffix."""
        assert self.variable is not None
        return self.variable.name + self.suffix

    @property
    def is_idle(self) -> bool:
        """Whether it is only there for selectors to match, and has no slots."""
        return self.variable is not None and self.gradient is None

    @property
    def dense_gradient(self) -> Op:
        assert self.gradient is not None
        return self.gradient.dense() if isinstance(self.gradient, Rows) else self.gradient

    @property
    def for_selectors(self) -> Op:
        return self.value if self.variable is None else self.variable


def on_values(function: Callable[[Op], Op], gradient: Any) -> Any:
    """`function` of a gradient, or of its rows."""
    if isinstance(gradient, Rows):
        return gradient.with_values(function(gradient.values))
    return None if gradient is None else function(gradient)


def as_gradient(given: Any, value: Op, path: str) -> Op | Rows | None:
    role = f"the gradient of {path!r}" if path else "the gradient"
    if given is None:
        return None
    if isinstance(given, ng.IndexedSlices):
        given = given._rows(value.axes, role)
    elif not isinstance(given, Rows):
        given = matched(given, value, role)
    gradient: Op | Rows = on_values(lambda x: ng.cast(x, computed_in(value.dtype)), given)
    return gradient


def shown(slot: Op, leaf: Leaf) -> Op:
    """A slot as users see it: with names only if they are its parameter's."""
    is_named = not leaf.value.is_positional and slot.axes.is_sub_set(leaf.value.axes)
    return slot if is_named else ng.positional(slot)
