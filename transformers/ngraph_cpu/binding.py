"""The memory of a compiled step, and the Python function that calls it."""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.ir.lengths import is_open, value_of
from ngraph.ir.polynomials import Symbol
from ngraph.transformers import Cell
from ngraph.transformers.memory import require_memory
from ngraph.util.alignment import ALIGNMENT, aligned, aligned_bytes
from ngraph.util.arena import placed
from ngraph.util.dtypes import Array
from ngraph_cpu import runtime
from ngraph_cpu.allocation import address_of, allocate_guarded, as_tensor, tensor_at
from ngraph_cpu.linker import Library
from ngraph_cpu.plan import Plan, Tensor
from ngraph_cpu.workspace import Workspace

# Up to this size, copying an argument or a result is quicker than finding its address.
_SMALL_BYTES = 2**14


# Layouts of the arena that a binding keeps, and the leading bits of a size that tell them apart.
_MOST_LAYOUTS, _SIZE_BITS = 256, 5

Call = Callable[..., Sequence[Array]]


def _carry_out(
    plan: Plan,
    bound: Sequence[ir.Primitive],
    table: Array,
    given: Array,
    rows: Array | None,
    number: int,
) -> None:
    position, *groups = plan.host_steps[number]
    if rows is not None and isinstance(collective := bound[position], ir.Collective):
        from ngraph_cpu.collectives import refuse

        # Native code asks only when the ranks disagree.
        refuse(collective, rows[number])
    lengths = given.tolist()
    inputs, outputs = (
        [tensor_at(int(table[x.slot]), x.at(lengths)) for x in group] for group in groups
    )
    if isinstance(primitive := bound[position], ir.CheckIndices):
        dataclasses.replace(primitive, length=value_of(primitive.length, lengths)).enforce(*inputs)
        return
    assert isinstance(primitive, ir.CallOut)
    if isinstance(primitive, ir.Routine):
        values = primitive.function(*inputs, threads=plan.threads)
    else:
        values = primitive.function(*map(np.copy, inputs))
    for output, value in zip(outputs, values, strict=True):
        output[...] = value


def _rounded(nbytes: int) -> int:
    """A little more, so that calls of nearly equal lengths share a layout of the arena."""
    spare = max(nbytes.bit_length() - _SIZE_BITS, 0)
    return aligned(-(-nbytes >> spare) << spare)


class Binding:
    """`table` points into the memory. `bound` holds the primitives that the plan refers to.

    `adapted` may give another call to use from then on, which suits the state as it is.
    """

    def __init__(
        self,
        plan: Plan,
        bound: Sequence[ir.Primitive],
        state: Sequence[Cell],
        workspace: Workspace,
        symbols: Sequence[Symbol] = (),
        guard_pages: bool = False,
        adapted: Callable[[], Call | None] = lambda: None,
    ) -> None:
        self._plan, self._workspace, self._guard_pages = plan, workspace, guard_pages
        self._adapted = adapted
        self._library = Library(plan.code, ["step"], runtime.runtime().symbols)
        self._allocate = allocate_guarded if guard_pages else aligned_bytes
        self.table = table = np.zeros(plan.slot_count, np.uint64)
        self._state = [(cell, x) for cell, x in zip(state, plan.state) if x.slot is not None]
        self._held: dict[int, Array] = {}
        self._lengths = np.zeros(max((x.position + 1 for x in symbols), default=0), np.int64)
        table[runtime.LENGTHS_SLOT] = address_of(self._lengths)
        self._used = [n for n, x in enumerate(plan.temporaries) if x.slot is not None]
        self._slots = np.array([plan.temporaries[n].slot for n in self._used], np.intp)
        self._sizes = list(dict.fromkeys(x.nbytes for x in plan.temporaries))
        self._layouts: dict[tuple[int, ...], tuple[Array, int]] = {}
        self._shapes: list[tuple[int, ...]] = []

        rows = None
        if any(isinstance(primitive, ir.Collective) for primitive in bound):
            from ngraph_cpu.collectives import rows_for

            rows = rows_for([bound[position] for position, *_ in plan.host_steps])
            table[runtime.COLLECTIVES_SLOT] = address_of(rows)
        self._host = functools.partial(_carry_out, plan, bound, table, self._lengths, rows)
        table[runtime.HOST_SLOT] = id(self._host)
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

    def _arena_for(self, lengths: Sequence[int]) -> tuple[Array, int]:
        """The offsets of the temporaries, and the size of the arena."""
        plan, exact = self._plan, (value_of(n, lengths) for n in self._sizes)
        key = tuple(map(_rounded if lengths else aligned, exact))
        if key not in self._layouts:
            sizes = dict(zip(self._sizes, key))
            offsets, size = placed([sizes[x.nbytes] for x in plan.temporaries], plan.events)
            if lengths:
                tensors = (*plan.arguments, *plan.state, *plan.results, *plan.temporaries)
                require_memory(
                    size + value_of(plan.nbytes, lengths), lambda: _nodes(tensors, lengths)
                )
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            self._layouts[key] = np.array([offsets[n] for n in self._used], np.uint64), size
        return self._layouts[key]

    def _prepare(self, lengths: Sequence[int], seen: list[Any]) -> Call | None:
        """Point the table at the memory for a call, unless another call is to be made instead."""
        plan, workspace, table = self._plan, self._workspace, self.table
        if workspace.is_busy:
            workspace.clear_cache()
        if seen[0] != workspace.moves:
            if other := self._adapted():
                return other
            self._find_state()
        runtime.runtime().grow_pool(plan.threads)
        offsets, size = self._arena_for(lengths)
        pitch = aligned(max((value_of(n, lengths) for n in plan.scratch_sizes), default=0))
        workspace.reserve(size, pitch, plan.threads, self._guard_pages)
        arena, scratch = workspace.memory
        table[self._slots] = offsets + np.uint64(address_of(arena))
        table[runtime.SCRATCH_SLOT] = address_of(scratch)
        table[runtime.SCRATCH_PITCH_SLOT] = workspace.pitch
        self._lengths[:] = lengths[: len(self._lengths)]
        self._shapes[:] = [x.at(lengths).shape for x in plan.results]
        if self._guard_pages:
            for x in (*plan.temporaries, *plan.arguments, *plan.results):
                self._place(x, self._fresh(x.at(lengths)))
        seen[:] = workspace.moves, lengths
        return None

    def _find_state(self) -> None:
        """Convert what is not yet in this computation's layout."""
        for cell, x in self._state:
            array = cell.array
            if self._guard_pages or not has_layout(array, x) or address_of(array) % ALIGNMENT:
                moved = self._fresh(x)
                moved[...] = array
                self._workspace.moves += 1
                cell.array = moved
            self._place(x, cell.array)

    def generate_call(self) -> Call:
        """Straight-line Python, since a small step takes less time than a loop over arguments."""
        plan = self._plan
        step = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(self._library.address("step"))
        scope: dict[str, Any] = {
            "np": np,
            "table": self.table,
            "address": ctypes.c_void_p(address_of(self.table)),
            "step": step,
            "pool": runtime.runtime(),
            "prepare": self._prepare,
            "workspace": self._workspace,
            "seen": [None, None],
            "shapes": self._shapes,
            "held": self._held,
            "raise_pending": runtime.raise_pending,
        }
        before, returned = [], []
        for n, x in enumerate(plan.arguments):
            if x.slot is None:
                continue
            if self._guard_pages:
                before.append(f"held[{x.slot}][...] = x{n}")
            elif _is_small(x):
                scope[f"in{n}"] = self._place(x, self._fresh(x))
                before.append(f"in{n}[...] = x{n}")
            else:
                before.append(
                    f"if not (x{n}.flags.c_contiguous and x{n}.flags.aligned): x{n} = x{n}.copy()"
                )
                before.append(f"table[{x.slot}] = x{n}.ctypes.data")
        for n, x in enumerate(plan.results):
            if self._guard_pages and x.slot is not None:
                returned.append(f"held[{x.slot}].copy()")
            elif _is_small(x):
                scope[f"out{n}"] = self._place(x, self._fresh(x))
                returned.append(f"out{n}.copy()")
            else:
                scope[f"dtype{n}"] = x.dtype
                before.append(f"y{n} = np.empty(shapes[{n}], dtype{n})")
                before += [f"table[{x.slot}] = y{n}.ctypes.data"] * (x.slot is not None)
                returned.append(f"y{n}")
        has_lengths = bool(len(self._lengths))
        names = ", ".join(
            [*(f"x{n}" for n in range(len(plan.arguments))), *["lengths"] * has_lengths]
        )
        stale = f"seen[0] != workspace.moves or workspace.is_busy or pool.threads < {plan.threads}"
        lines = [
            f"def call({names}):",
            f"if {stale} or seen[1] != lengths:" if has_lengths else f"if {stale}:",
            f" other = prepare({'lengths' if has_lengths else '()'}, seen)",
            f" if other: return other({names})",
            *before,
            # The name keeps the memory alive, should a call from inside the step replace it.
            "memory, workspace.is_busy = workspace.memory, True",
            "has_raised, workspace.is_busy = step(address), False",
            "if has_raised: raise_pending(table)",
            f"return [{', '.join(returned)}]",
        ]
        exec("\n ".join(lines), scope)
        call: Call = scope.pop("call")
        return call


def _is_small(x: Tensor) -> bool:
    return not is_open(*x.shape) and x.nbytes <= _SMALL_BYTES


def has_layout(array: Array, x: Tensor) -> bool:
    strides = zip(array.strides, x.strides, x.shape)
    return all(have == want * array.itemsize or n < 2 for have, want, n in strides)


def _nodes(tensors: Sequence[Tensor], lengths: Sequence[int]) -> list[ir.Node]:
    return [ir.Node(ir.Input(), (), x.at(lengths).shape, x.dtype, None) for x in tensors]
