"""A program, compiled or found in a cache. The compiler proper is imported only to compile."""

from __future__ import annotations

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import ngraph.schedule
from ngraph.ir import Contract, Program
from ngraph.ir.fingerprint import Fingerprint
from ngraph.schedule.target import Target
from ngraph.transformers import Cell, cache
from ngraph.transformers.memory import require_memory
from ngraph.transformers.profile import KernelTime, Profile
from ngraph.util.dtypes import Array
from ngraph.util.forks import cached_property
from ngraph_cpu import runtime
from ngraph_cpu.allocation import address_of
from ngraph_cpu.binding import Binding, Call, has_layout
from ngraph_cpu.linker import cached_code, object_code
from ngraph_cpu.machine import Machine
from ngraph_cpu.plan import Plan
from ngraph_cpu.workspace import Layouts, Order, Workspace, order_of

if TYPE_CHECKING:
    from ngraph.schedule.ir import Schedule
    from ngraph_cpu.generate import Generator

# State of fewer bytes than this is quicker to convert than to compile for.
_CONVERTED_BYTES = 2**16


@functools.cache
def _compiler_version() -> str:
    """Changes with any edit to the source that turns a program into code."""
    roots = [os.path.dirname(__file__)]
    roots += [*ngraph.ir.__path__, *ngraph.schedule.__path__, *ngraph.util.__path__]
    paths = sorted(
        os.path.join(at, name) for root in roots for at, _, names in os.walk(root) for name in names
    )
    stats = [os.stat(path) for path in paths if path.endswith((".py", ".ll"))]
    return cache.key_of(ngraph.__version__, [(x.st_size, x.st_mtime_ns) for x in stats])


class CPUExecutable:
    def __init__(
        self,
        program: Program,
        machine: Machine,
        target: Target,
        guard_pages: bool,
        workspace: Workspace,
    ) -> None:
        self._program, self._machine, self._target = program, machine, target
        self._guard_pages, self._workspace = guard_pages, workspace
        self._fingerprint = Fingerprint(program)
        key = machine, target, _compiler_version(), self._fingerprint.digest
        self._plan = Plan.from_bytes(cached_code(key, lambda: self._compiled().to_bytes()))
        self._require_memory(self._plan)
        # It is large, and is made again for whoever asks.
        vars(self).pop("schedule", None)
        self._layouts: Callable[[], Sequence[Order | None]] = tuple

    @cached_property
    def schedule(self) -> Schedule:
        """The kernel IR."""
        from ngraph.schedule.pipeline import make_schedule

        return make_schedule(self._program, self._target)

    @property
    def llvm_ir(self) -> str:
        """The code that is generated from `schedule`."""
        return self._generator().text(self._machine.function_attributes)

    def _generator(self, is_timed: bool = False) -> Generator:
        from ngraph_cpu.generate import Generator

        return Generator(self.schedule, self._target, self._machine.has_fma, is_timed)

    def _require_memory(self, plan: Plan) -> None:
        def buffers() -> list[ngraph.ir.Node]:
            own = self.schedule
            return [x.node for x in (*own.arguments, *own.state, *own.results, *own.offsets)]

        # With open lengths, each call has to see for itself.
        if not self._program.symbols:
            require_memory(plan.arena_bytes + plan.nbytes, buffers)

    def _compiled(self, is_timed: bool = False) -> Plan:
        generator = self._generator(is_timed)
        plan = Plan.of(self.schedule, generator, self._fingerprint, self._target.threads)
        self._require_memory(plan)
        code = object_code(self._machine, generator.text(self._machine.function_attributes))
        return dataclasses.replace(plan, code=code)

    def share_layouts(self, layouts: Layouts, state: Sequence[Any]) -> None:
        """Only products care much about layouts, so only they choose them for others."""
        self._layouts = functools.partial(layouts.of, state)
        if any(isinstance(x.primitive, Contract) for x in self._program.function.nested_nodes()):
            layouts.claim(state, self._plan.state)

    def _adapted_to(self, state: Sequence[Cell]) -> Call | None:
        """Compile once more, rather than convert large state that another has laid out."""
        orders = tuple(self._layouts())
        if not any(
            x.slot is not None
            and x.nbytes >= _CONVERTED_BYTES
            and not has_layout(cell.array, x)
            and order == order_of(cell.array.strides) != given
            for cell, x, order, given in zip(state, self._plan.state, orders, self._program.layouts)
        ):
            return None
        program = dataclasses.replace(self._program, layouts=orders)
        settings = self._machine, self._target, self._guard_pages, self._workspace
        return CPUExecutable(program, *settings).bind(state)

    def bind(self, state: Sequence[Cell]) -> Call:
        # The call alone must not keep the program alive, which is far larger than its code.
        adapt, replacement = weakref.WeakMethod(self._adapted_to), None

        def adapted() -> Call | None:
            nonlocal replacement
            if replacement is None and (method := adapt()):
                replacement = method(state)
            return replacement

        bound, symbols = self._fingerprint.bound, self._program.symbols
        return Binding(
            self._plan, bound, state, self._workspace, symbols, self._guard_pages, adapted
        ).generate_call()

    def profile(self, state: Sequence[Cell], arguments: Sequence[Array], repeats: int) -> Profile:
        symbols = self._program.symbols
        binding = Binding(
            self._compiled(True), self._fingerprint.bound, state, Workspace(), symbols
        )
        lengths: Any = arguments[-1] if symbols else ()
        kernels = self.schedule.kernels
        call, counters = binding.generate_call(), np.zeros((repeats + 1, len(kernels), 2), np.int64)
        for own in counters:
            binding.table[runtime.COUNTERS_SLOT] = address_of(own)
            call(*arguments)
        # The first step warms the caches.
        typical = np.quantile(counters[1:], 0.5, axis=0, method="lower").tolist()
        return Profile(
            KernelTime.of(kernel, calls, nanoseconds / 1e9, lengths=lengths)
            for kernel, (nanoseconds, calls) in zip(kernels, typical)
        )
