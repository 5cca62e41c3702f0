"""The functions that transforms return. They bind as methods, and are copied with their module."""

import functools
import operator
import sys
import types
from collections.abc import Callable, ValuesView
from typing import Any, ParamSpec

from ngraph.tracing.module import Module, in_own_mode

P = ParamSpec("P")


class Transformed:
    """Calls `function`. A copy is made by a copy of `recipe`, and so uses copied storage."""

    def __init__(self, function: Callable[..., Any], recipe: Callable[[], Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._recipe = function, recipe

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator, this has taken the name that the function would be pickled by.
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (operator.call, (self._recipe,))

    def __set_name__(self, owner: type, name: str) -> None:
        is_method = isinstance(self._function, types.FunctionType | Transformed)
        if is_method and issubclass(owner, Module):
            self._function = in_own_mode(self._function)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def _copyable(x: Any) -> Any:
    return list(x) if isinstance(x, ValuesView) else x


def transform(make: Callable[P, Callable[..., Any]]) -> Callable[P, Callable[..., Any]]:
    """Decorates a transform that returns a closure, which `deepcopy` would share."""

    @functools.wraps(make)
    def wrapper(*args: Any, **kwargs: Any) -> Transformed:
        keywords = {name: _copyable(x) for name, x in kwargs.items()}
        recipe = functools.partial(wrapper, *map(_copyable, args), **keywords)
        return Transformed(make(*args, **kwargs), recipe)

    return wrapper
