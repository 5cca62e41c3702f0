"""What a kernel's code depends on, so that equal kernels are written once."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from ngraph.schedule.ir import Buffer, Expr, Kernel, Stage, TileLoop


@functools.cache
def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.name != "args"]


def signature(kernel: Kernel) -> Hashable:
    """Equal for kernels that differ only in which memory they use."""
    memories: dict[Buffer, int] = {}
    buffers: dict[Buffer, Hashable] = {}

    def of_buffer(x: Buffer) -> Hashable:
        if x not in buffers:
            memory = x.memory
            number = memories.setdefault(memory, len(memories))
            wholes = [of_buffer(own) for own in (x.step_of, memory) if own and own is not x]
            tile = None if x.tile is None else tuple(x.tile.items())
            buffers[x] = number, x.shape, x.strides, x.dtype, x.is_copy, tile, *wholes
        return buffers[x]

    def of_stage(stage: Stage) -> Hashable:
        numbers: dict[Expr, int] = {}
        parts = []
        for x in stage.expressions:
            numbers[x] = len(numbers)
            parts.append((of_fields(x), *[numbers[own] for own in x.args]))
        roots = [numbers[x] for x in (stage.core, *stage.stores) if x is not None]
        return stage.extents, stage.rank, stage.order, tuple(roots), *parts

    def of_fields(x: Any) -> Hashable:
        kind: Any = type(x)
        return kind, *[of_value(getattr(x, name)) for name in _fields(kind)]

    def of_value(x: Any) -> Hashable:
        if isinstance(x, Buffer):
            return of_buffer(x)
        if isinstance(x, np.ndarray):
            return x.tobytes()
        if isinstance(x, list):
            return tuple(map(of_value, x))
        if isinstance(x, Stage | TileLoop):
            return of_stage(x) if isinstance(x, Stage) else of_fields(x)
        own: Hashable = x
        return own

    return of_fields(kernel)
