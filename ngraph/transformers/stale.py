"""Computations that were compiled before a change which they cannot follow."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from ngraph.graph.outdated import Outdated

# Those that programs hold. `jit` compiles its own again.
held: WeakSet[Any] = WeakSet()


def mark(label: str, is_affected: Callable[[Any], bool]) -> None:
    """Make these computations warn at their next call."""
    for computation in filter(is_affected, list(held)):
        computation._stale = label
        Outdated.changes += 1
