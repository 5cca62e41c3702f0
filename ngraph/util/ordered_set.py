"""A read-only set that remembers the order of its members."""

from collections.abc import Iterable, Iterator, Set
from typing import Any, TypeVar

T = TypeVar("T")


class OrderedSet(Set[T]):
    def __init__(self, members: Iterable[T] = ()) -> None:
        self._members = dict.fromkeys(members)

    def __contains__(self, member: object) -> bool:
        return member in self._members

    def __iter__(self) -> Iterator[T]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, position: int) -> T:
        return list(self._members)[position]

    def __and__(self, other: Set[Any]) -> "OrderedSet[T]":
        # The inherited method would follow the order of `other`, which a set does not fix.
        return OrderedSet(member for member in self if member in other)

    __rand__ = __and__

    def __repr__(self) -> str:
        return f"OrderedSet({list(self)})"
