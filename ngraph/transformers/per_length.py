"""Running a program with open lengths where each call's lengths have to be numbers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ngraph.ir import Program
from ngraph.ir.passes.substitute import at_lengths
from ngraph.transformers.executable import Cell, Executable
from ngraph.util.dtypes import Array

_MOST_KEPT = 64


class PerLength:
    """An executable that calls `compile` for the lengths of each call, and keeps the latest."""

    def __init__(self, program: Program, compile: Callable[[Program], Executable]) -> None:
        self._program, self._compile = program, compile

    def bind(self, state: Sequence[Cell]) -> Callable[..., Sequence[Array]]:
        @functools.lru_cache(_MOST_KEPT)
        def bound(lengths: tuple[int, ...]) -> Callable[..., Sequence[Array]]:
            return self._compile(at_lengths(self._program, lengths)).bind(state)

        return lambda *arguments: bound(arguments[-1])(*arguments[:-1])

    def profile(self, state: Sequence[Cell], arguments: Sequence[Any], repeats: int) -> Any:
        executable = self._compile(at_lengths(self._program, arguments[-1]))
        if not hasattr(executable, "profile"):
            raise NotImplementedError("this back end has no kernels to profile; try `cpu`")
        return executable.profile(state, arguments[:-1], repeats)
