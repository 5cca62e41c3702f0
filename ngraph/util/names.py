"""Names that are unique among living objects, and the scopes that prefix them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

from ngraph.util import forks

__all__ = ["NameScope", "NameableValue", "ScopedNameableValue", "name_scope"]


class _Namespace:
    def __init__(self) -> None:
        self.owners: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._next_suffix: dict[str, int] = {}
        self.lock = forks.lock(forks.NAMES)

    def claim(self, wanted: str, owner: object, previous: str | None) -> str:
        with self.lock:
            if previous is not None and self.owners.get(previous) is owner:
                del self.owners[previous]
            name = wanted
            suffix = self._next_suffix.pop(wanted, 0)
            while name in self.owners:
                name = f"{wanted}_{suffix}"
                suffix = self._next_suffix[wanted] = suffix + 1
            self.owners[name] = owner
            return name


class NameableValue:
    """An object with a name. A name that is taken gets the suffix `_0`, `_1` and so on."""

    _namespace: ClassVar[_Namespace] = _Namespace()
    _name: str | None = None

    def __init__(self, name: str | None = None, docstring: str | None = None) -> None:
        self.name = self._default_name() if name is None else name
        if docstring is not None:
            self.__doc__ = docstring

    def _default_name(self) -> str:
        return type(self).__name__

    def _prefix(self) -> str:
        return ""

    @property
    def name(self) -> str:
        if self._name is None:
            self.name = self._default_name()
        return str(self._name)

    @name.setter
    def name(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"a name must be a string, not {name!r}")
        self._name = self._namespace.claim(self._prefix() + name, self, self._name)

    def named(self, name: str) -> Self:
        """Rename this object and return it."""
        self.name = name
        return self


class NameScope(NameableValue):
    """A prefix for names."""

    _namespace = _Namespace()


def _existing_or_new_scope(name: str) -> NameScope:
    with NameScope._namespace.lock:
        existing: NameScope | None = NameScope._namespace.owners.get(name)
        return existing or NameScope(name)


class _OpenScopes(threading.local):
    # Each open scope, with the scope that stands for the whole path down to it.
    stack: tuple[tuple[NameScope, NameScope], ...] = ()


_open = _OpenScopes()


@contextmanager
def name_scope(name: str | None = None, reuse_scope: bool = False) -> Iterator[NameScope]:
    """Prefix the names given inside with the scope's name and a slash."""
    scope = _existing_or_new_scope(name) if reuse_scope and name is not None else NameScope(name)
    outer = _open.stack
    path = _existing_or_new_scope(f"{outer[-1][1].name}/{scope.name}") if outer else scope
    _open.stack = (*outer, (scope, path))
    try:
        yield scope
    finally:
        _open.stack = outer


class ScopedNameableValue(NameableValue):
    """A `NameableValue` whose name starts with the scope that it was made in."""

    def __init__(self, name: str | None = None, docstring: str | None = None) -> None:
        self._join_scope()
        super().__init__(name, docstring)

    def _join_scope(self) -> None:
        self._scopes = _open.stack

    def _prefix(self) -> str:
        return "" if self.scope is None else self.scope.name + "/"

    @property
    def scope(self) -> NameScope | None:
        return self._scopes[-1][1] if self._scopes else None

    @property
    def unscoped_name(self) -> str:
        return self.name.removeprefix(self._prefix())
