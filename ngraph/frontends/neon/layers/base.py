"""`Layer`, and the inference mode."""

import functools
import threading
from abc import ABCMeta
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import ngraph.core as ng
from ngraph.frontends.neon.graph import SubGraph
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import value_error
from ngraph.graph.storage import is_saved
from ngraph.util import forks, trees
from ngraph.util.settable import Settable
from ngraph.util.source import warn


class _LayerType(ABCMeta):
    @property
    def inference_mode(cls) -> bool:
        return not building.training

    @inference_mode.setter
    def inference_mode(cls, flag: bool) -> None:
        building.training = None if flag else True


# By the id of a layer, its lock while a thread holds or awaits that. Layers must stay picklable.
_locks: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
_locks_lock = forks.lock(forks.NAMES)


def making_weights(layer: "Layer") -> "threading.RLock":
    """The lock under which `layer` makes its storage, so that it does that once."""
    with _locks_lock:
        return _locks.get(id(layer)) or _locks.setdefault(id(layer), forks.lock(forks.TRACING))


def _own_storage(layer: "Layer") -> dict[Any, str]:
    held = layer._attributes().items()
    return {x: name for name, value in held for x in trees.flatten(value)[0] if is_saved(x)}


def _noting_calls(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: "Layer", /, *args: Any, **kwargs: Any) -> Any:
        # A subclass may go on making weights after `super().__call__` has returned.
        if self._was_called and id(self) not in _locks:
            return method(self, *args, **kwargs)
        with making_weights(self):
            is_ours = not self._was_called and method.__module__.startswith("ngraph.")
            given = _own_storage(self) if is_ours else {}
            result = method(self, *args, **kwargs)
            self._was_called = True
        if given and (lost := given.keys() - _own_storage(self).keys()):
            names = ", ".join(sorted({f"`{given[x]}`" for x in lost}))
            warn(f"the first call of {self.name} has replaced {names}; assign after that call")
        return result

    return wrapper


class Layer(SubGraph, Settable, metaclass=_LayerType):
    """The base class. A layer makes its weights when it is first called, and then reuses them.

    `Layer.inference_mode` is true inside `inference_mode_on`, and while a module runs that `eval`
    was called on.
    """

    metadata: ClassVar[dict[str, Any]] = {}
    _has_storage: ClassVar[bool] = True
    # Whether its constructor hands the `_fixed` settings on to other layers.
    _has_parts: ClassVar[bool] = False
    _was_called = False

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__call__" in cls.__dict__:
            cls.__call__ = _noting_calls(cls.__dict__["__call__"])  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def _is_fixed(self, name: str) -> bool:
        return self._has_parts or bool(_own_storage(self))

    @property
    def initialized(self) -> bool:
        """Whether this has made any op."""
        return bool(self.ops)

    @property
    def inference_mode(self) -> bool:
        """Whether ops are being built for inference."""
        return not building.training

    @staticmethod
    @contextmanager
    def inference_mode_on() -> Iterator[bool]:
        """Build ops for inference, whatever the modes of the modules are."""
        with overriding(training=None), ng.metadata(mode="inference"):
            yield True

    def _require_storage(self, path: str) -> None:
        if not (self._was_called or self.__dict__.get("ops") or (path and not self._has_storage)):
            where = f" at {path!r}" if path else ""
            problem = f"the {type(self).__name__}{where} has not been called, so it has no weights"
            raise value_error(problem, [], "call the model once on an input")
