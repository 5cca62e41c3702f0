"""The memory of a compiled step, and the Python function that calls it."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.transformers import Cell
from ngraph.util.alignment import ALIGNMENT, aligned_bytes
from ngraph.util.dtypes import Array
from ngraph_cpu import runtime
from ngraph_cpu.allocation import address_of, allocate_guarded, as_tensor, tensor_at
from ngraph_cpu.machine import Library
from ngraph_cpu.plan import Plan, Tensor

# Up to this size, copying an argument or a result is quicker than finding its address.
_SMALL_BYTES = 2**14


def _carry_out(
    plan: Plan, bound: Sequence[ir.Primitive], table: Array, rows: Array | None, number: int
) -> None:
    position, *groups = plan.host_steps[number]
    if rows is not None and isinstance(collective := bound[position], ir.Collective):
        from ngraph_cpu.collectives import refuse

        # Native code asks only when the ranks disagree.
        refuse(collective, rows[number])
    inputs, outputs = ([tensor_at(int(table[x.slot]), x) for x in group] for group in groups)
    if isinstance(primitive := bound[position], ir.CheckIndices):
        primitive.enforce(*inputs)
        return
    assert isinstance(primitive, ir.CallOut)
    for output, value in zip(outputs, primitive.function(*map(np.copy, inputs)), strict=True):
        output[...] = value


class Placements:
    """Counts how often a transformer's state has moved, which makes tables out of date."""

    moves = 0


class Binding:
    """`table` points into the memory. `bound` holds the primitives that the plan refers to."""

    def __init__(
        self,
        plan: Plan,
        bound: Sequence[ir.Primitive],
        state: Sequence[Cell],
        placements: Placements,
        guard_pages: bool = False,
    ) -> None:
        self._plan, self._placements, self._guard_pages = plan, placements, guard_pages
        self._library = Library(plan.code, ["step"], runtime.runtime().symbols)
        self._allocate = allocate_guarded if guard_pages else aligned_bytes
        self.table = table = np.zeros(plan.slot_count, np.uint64)
        self._state = [(cell, x) for cell, x in zip(state, plan.state) if x.slot is not None]
        self._held: dict[int, Array] = {}

        rows = None
        if any(isinstance(primitive, ir.Collective) for primitive in bound):
            from ngraph_cpu.collectives import rows_for

            rows = rows_for([bound[position] for position, *_ in plan.host_steps])
            table[runtime.COLLECTIVES_SLOT] = address_of(rows)
        self._host = functools.partial(_carry_out, plan, bound, table, rows)
        self._scratch = self._allocate(plan.scratch_pitch * plan.threads)
        table[runtime.HOST_SLOT] = id(self._host)
        table[runtime.SCRATCH_SLOT] = address_of(self._scratch)
        table[runtime.SCRATCH_PITCH_SLOT] = plan.scratch_pitch
        arena = aligned_bytes(plan.arena_bytes)
        for x, offset in plan.temporaries:
            self._place(x, self._fresh(x) if guard_pages else arena[offset:])
        for x, values in plan.constants:
            data = bytes.fromhex(values) if isinstance(values, str) else bound[values].data  # type: ignore[attr-defined]
            self._place(x, self._fresh(x))[...] = np.frombuffer(data, x.dtype).reshape(x.shape)

    def _fresh(self, x: Tensor) -> Array:
        return as_tensor(self._allocate(x.nbytes), x)

    def _place(self, x: Tensor, array: Array) -> Array:
        if x.slot is not None:
            self._held[x.slot] = array
            self.table[x.slot] = address_of(array)
        return array

    def _refresh(self) -> None:
        """Find the state, converting what another computation has left in another layout."""
        for cell, x in self._state:
            array = cell.array
            strides = zip(array.strides, x.strides, x.shape)
            suits = all(have == want * array.itemsize or n < 2 for have, want, n in strides)
            if self._guard_pages or not suits or address_of(array) % ALIGNMENT:
                moved = self._fresh(x)
                moved[...] = array
                self._placements.moves += 1
                cell.array = moved
            self._place(x, cell.array)
        runtime.runtime().grow_pool(self._plan.threads)

    def generate_call(self) -> Callable[..., Sequence[Array]]:
        """Straight-line Python, since a small step takes less time than a loop over arguments."""
        plan = self._plan
        step = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(self._library.address("step"))
        scope: dict[str, Any] = {
            "np": np,
            "table": self.table,
            "address": ctypes.c_void_p(address_of(self.table)),
            "step": step,
            "pool": runtime.runtime(),
            "refresh": self._refresh,
            "placements": self._placements,
            "seen": [None],
            "raise_pending": runtime.raise_pending,
        }
        before, returned = [], []
        for n, x in enumerate(plan.arguments):
            if x.slot is None:
                continue
            if self._is_small(x):
                scope[f"in{n}"] = self._place(x, self._fresh(x))
                before.append(f"in{n}[...] = x{n}")
            else:
                before.append(
                    f"if not (x{n}.flags.c_contiguous and x{n}.flags.aligned): x{n} = x{n}.copy()"
                )
                before.append(f"table[{x.slot}] = x{n}.ctypes.data")
        for n, x in enumerate(plan.results):
            if self._is_small(x):
                scope[f"out{n}"] = self._place(x, self._fresh(x))
                returned.append(f"out{n}.copy()")
            else:
                scope[f"dtype{n}"] = x.dtype
                before.append(f"y{n} = np.empty({tuple(map(int, x.shape))}, dtype{n})")
                before.append(f"table[{x.slot}] = y{n}.ctypes.data")
                returned.append(f"y{n}")
        lines = [
            f"def call({', '.join(f'x{n}' for n in range(len(plan.arguments)))}):",
            f"if seen[0] != placements.moves or pool.threads < {plan.threads}:",
            " refresh(); seen[0] = placements.moves",
            *before,
            "if step(address): raise_pending(table)",
            f"return [{', '.join(returned)}]",
        ]
        exec("\n ".join(lines), scope)
        call: Callable[..., Sequence[Array]] = scope.pop("call")
        return call

    def _is_small(self, x: Tensor) -> bool:
        return x.nbytes <= _SMALL_BYTES or self._guard_pages
