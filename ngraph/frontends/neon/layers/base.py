"""`Layer`, and the inference mode."""

import functools
from abc import ABCMeta
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import ngraph.core as ng
from ngraph.frontends.neon.graph import SubGraph
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import value_error


class _LayerType(ABCMeta):
    @property
    def inference_mode(cls) -> bool:
        return not building.training

    @inference_mode.setter
    def inference_mode(cls, flag: bool) -> None:
        building.training = None if flag else True


def _noting_calls(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: "Layer", /, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        self._was_called = True
        return result

    return wrapper


class Layer(SubGraph, metaclass=_LayerType):
    """The base class. A layer makes its weights when it is first called, and then reuses them.

    `Layer.inference_mode` is true inside `inference_mode_on`, and while a module runs that `eval`
    was called on.
    """

    metadata: ClassVar[dict[str, Any]] = {}
    _has_storage: ClassVar[bool] = True
    _was_called = False

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__call__" in cls.__dict__:
            cls.__call__ = _noting_calls(cls.__dict__["__call__"])  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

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
