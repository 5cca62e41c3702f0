"""What attention keeps of the tokens so far, while a model generates the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.context import building
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import positional_axes
from ngraph.ir.lengths import Length
from ngraph.ops.alignment import positional_operand
from ngraph.ops.assignment import assign
from ngraph.ops.elementwise.base import cast
from ngraph.tracing.module import Module
from ngraph.transformers.variables import persistent_tensor
from ngraph.util.settable import Settable


class KeyValueCache(Module, Settable):
    """Room for keys and values of `shape`, which ends in the most tokens and the features."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike | None = None) -> None:
        if len(shape) < 2:
            fix = "give a shape such as (batch, heads, tokens, features)"
            raise value_error(f"a cache cannot have the shape {tuple(shape)}", [], fix)
        self.keys, self.values = (persistent_tensor(positional_axes(shape), dtype) for _ in "kv")

    def extended(self, keys: Any, values: Any, position: int) -> tuple[Op, Op]:
        """Store new tokens from `position` on, and give the keys and values of all so far.

        It belongs in a jitted function whose `dynamic` names the argument that gives `position`.
        """
        if building.trace is None or not isinstance(position, int | np.integer | Length):
            fix = 'call it in ng.jit(..., dynamic=["position"]), where that is an integer argument'
            raise value_error("a cache needs a position that is a length of a trace", [], fix)
        keys = self._extended(self.keys, keys, position)
        return keys, self._extended(self.values, values, position)

    @staticmethod
    def _extended(storage: Op, given: Any, position: int) -> Op:
        new, (*outer, room, features) = positional_operand("cache", given), storage.shape
        if new.ndim != storage.ndim or [*new.shape[:-2], new.shape[-1]] != [*outer, features]:
            sides = {"cache": storage, "given": new}
            raise axes_error("cannot cache these", sides, "give shapes that differ only in tokens")
        end = position + new.shape[-2]
        if position < 0 or end > room:
            problem = (
                f"a cache for {room} tokens has no room for those from {position!r} to {end!r}"
            )
            raise axes_error(problem, [storage], "make a longer cache")
        assign(storage[..., position:end, :], new)
        return cast(storage[..., :end, :], new.dtype)
