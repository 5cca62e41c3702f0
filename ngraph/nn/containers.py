"""Modules that hold other modules or variables, by position or by name."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import ngraph.core as ng
from ngraph.graph.context import call_part
from ngraph.graph.storage import is_state
from ngraph.nn.module import Module, Parameter
from ngraph.tracing.module import watch

__all__ = ["ModuleDict", "ModuleList", "ParameterList", "Sequential"]


class _Container(Module):
    """Each item is an attribute, so that changing one makes traces stale as it does elsewhere."""

    def _is_item(self, value: Any) -> bool:
        return isinstance(value, ng.Module)

    def _checked(self, item: Any) -> Any:
        if not self._is_item(item):
            raise TypeError(f"{type(self).__name__} holds modules, and {item!r} is not one")
        return item

    def _items(self) -> dict[str, Any]:
        watch(self)
        return {name: value for name, value in vars(self).items() if self._is_item(value)}

    def _put(self, items: Mapping[str, Any]) -> None:
        """Add or replace all of `items`, or raise and change nothing."""
        items, held = {name: self._checked(x) for name, x in items.items()}, self._items()
        for name in items:
            if not isinstance(name, str) or not name or "." in name or "/" in name:
                raise KeyError(f"a name must be a string with no '.' or '/', not {name!r}")
            if name not in held and hasattr(self, name):
                raise KeyError(f"{name!r} is taken by an attribute of {type(self).__name__}")
        for name, item in items.items():
            setattr(self, name, item)

    def __setattr__(self, name: str, value: Any) -> None:
        # An item that was replaced by anything else would drop out unnoticed.
        is_held = self._is_item(vars(self).get(name))
        super().__setattr__(name, self._checked(value) if is_held else value)

    def __len__(self) -> int:
        return len(self._items())


class _List(_Container):
    def _name_at(self, index: int) -> str:
        names = list(self._items())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"{type(self).__name__} has {len(names)} items, so none at {index}")
        return names[index]

    def _renumber(self, items: Iterable[Any]) -> None:
        checked = list(map(self._checked, items))
        for name in self._items():
            delattr(self, name)
        self.extend(checked)

    def _sliced(self, part: slice) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._sliced(index)
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, item: Any) -> None:
        self._put({self._name_at(index): item})

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def append(self, item: Any, /) -> Self:
        """Add an item at the end. Returns this container."""
        return self.extend([item])

    def extend(self, items: Iterable[Any], /) -> Self:
        """Add items at the end. Returns this container."""
        # A slice of a `Sequential` keeps its names, so its numbers need not start at 0.
        start = max([len(self), *(int(name) + 1 for name in self._items() if name.isdecimal())])
        self._put({str(number): item for number, item in enumerate(items, start)})
        return self

    def insert(self, index: int, item: Any, /) -> Self:
        """Add an item before the one at `index`, and number all anew. Returns this container."""
        items = list(self)
        items.insert(index, item)
        self._renumber(items)
        return self

    def pop(self, index: int | slice = -1, /) -> Any:
        """Remove and return an item, and number the rest anew."""
        item = self[index]
        del self[index]
        return item


class Sequential(_List):
    """Applies modules in turn. They are numbered, or named if given as one dict."""

    def __init__(self, *args: Any) -> None:
        if len(args) == 1 and isinstance(args[0], Mapping):
            self._put(args[0])
        else:
            self.extend(args)

    def _sliced(self, part: slice) -> "Sequential":
        return Sequential(dict(list(self._items().items())[part]))

    def forward(self, input: Any) -> Any:
        for module in self:
            input = call_part(module, input)
        return input


class ModuleList(_List):
    """A list of modules."""

    def __init__(self, modules: Iterable[ng.Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _sliced(self, part: slice) -> "ModuleList":
        return ModuleList(list(self)[part])


class ParameterList(_List):
    """A list of variables. An array becomes a `Parameter`."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.extend(() if values is None else values)

    def _is_item(self, value: Any) -> bool:
        return is_state(value)

    def _checked(self, item: Any) -> Any:
        return item if is_state(item) else Parameter(item)

    def _sliced(self, part: slice) -> "ParameterList":
        return ParameterList(list(self)[part])

    def extra_repr(self) -> str:
        return ", ".join(x.signature for x in self)


class ModuleDict(_Container):
    """A dict of modules, in the order in which they were added."""

    def __init__(self, modules: Any = None) -> None:
        self.update(() if modules is None else modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, module: ng.Module) -> None:
        self._put({key: module})

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        """The modules."""
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Pairs of a name and a module."""
        return self._items().items()

    def update(self, modules: Any) -> None:
        """Add or replace modules, from a dict or from pairs."""
        self._put(dict(modules))

    def pop(self, key: str) -> Any:
        """Remove and return a module."""
        module = self[key]
        delattr(self, key)
        return module
