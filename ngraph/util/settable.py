"""Warnings for assignments that an object cannot heed."""

import functools
import inspect
import sys
from collections.abc import Collection
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar

from ngraph.util.sameness import is_same
from ngraph.util.source import is_library, warn


def assigner() -> FrameType:
    """From within `__setattr__`, the frame that has the assignment."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_name == "__setattr__":
        frame = frame.f_back
    return frame


@functools.lru_cache(256)
def _unkept_candidates(cls: type) -> frozenset[str]:
    """The arguments of the nearest constructor of ours, less the attributes of the class."""
    for base in cls.__mro__:
        if base.__module__.startswith("ngraph") and "__init__" in vars(base):
            names = inspect.signature(vars(base)["__init__"]).parameters
            return frozenset(name for name in names if not hasattr(cls, name))
    return frozenset()


class Settable:
    """Warns of an assignment to a `_fixed` attribute, or to an argument that is not kept as one.

    The value is stored all the same, for a program that reads it back.
    """

    # Attributes that have had their effect by the end of the constructor.
    _fixed: ClassVar[Collection[str]] = ()

    def _is_fixed(self, name: str) -> bool:
        """Whether it is too late for this one of `_fixed`."""
        return True

    def _advice(self, name: str) -> str:
        return f"make a new {type(self).__name__}"

    def _is_ignored(self, name: str, value: Any, caller: FrameType) -> bool:
        if is_library(caller.f_code.co_filename):
            return False
        # A subclass may use the name for a purpose of its own.
        is_own = caller.f_locals.get("self") is self
        if name not in vars(self):
            return not is_own
        if name not in self._fixed or (is_own and caller.f_code.co_name == "__init__"):
            return False
        return not is_same(vars(self)[name], value) and self._is_fixed(name)

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            is_doubtful = name in type(self)._fixed or name in _unkept_candidates(type(self))
            if is_doubtful and self._is_ignored(name, value, assigner()):
                kind = type(self).__name__
                warn(f"{kind} cannot follow this assignment to `{name}`; {self._advice(name)}")
            super().__setattr__(name, value)
