"""Layers that only hold the settings of a function."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

from ngraph.nn.module import Module


@dataclass_transform(eq_default=False)
class Stateless(Module):
    """A subclass names its `function`, and declares its keyword arguments as fields."""

    _function: ClassVar[Callable[..., Any]]
    _settings: ClassVar[list[str]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A user's subclass keeps the settings of its base, whatever it annotates.
        if cls.__module__.startswith(f"{__package__}."):
            declared: Any = dataclasses.dataclass(cls, eq=False, repr=False)
            cls._settings = [field.name for field in dataclasses.fields(declared)]
        if function is not None:
            cls._function = function

    def forward(self, input: Any) -> Any:
        """The function of `input`, with this layer's settings."""
        return self._applied(input)

    def _applied(self, *inputs: Any) -> Any:
        return type(self)._function(*inputs, **{key: getattr(self, key) for key in self._settings})
