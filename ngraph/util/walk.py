"""Graph traversal without recursion."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def postorder(
    roots: Iterable[T],
    dependencies: Callable[[T], Iterable[T]],
    on_cycle: Callable[[list[T]], None] | None = None,
) -> list[T]:
    """All that `roots` reach, leftmost first, each after its dependencies.

    An edge that closes a cycle is skipped, after `on_cycle` has seen the cycle's members.
    """
    order: list[T] = []
    finished: dict[T, bool] = {}
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            state = finished.get(item)
            if state is None:
                finished[item] = False
                path.append(item)
                pending.append(iter(dependencies(item)))
                break
            if not state and on_cycle is not None:
                on_cycle(path[path.index(item) :])
        else:
            pending.pop()
            if path:
                finished[path[-1]] = True
                order.append(path.pop())
    return order
