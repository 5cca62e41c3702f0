"""The native back end: vector code through LLVM, run by a thread pool, one call a step."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

from ngraph.ir import Program
from ngraph.transformers import Transformer
from ngraph.transformers.executable import Executable
from ngraph.transformers.explanation import after_each
from ngraph.util import checks, launch
from ngraph_cpu.executable import CPUExecutable
from ngraph_cpu.linker import LLVM_LOCK
from ngraph_cpu.machine import Machine
from ngraph_cpu.runtime import MOST_THREADS
from ngraph_cpu.workspace import Layouts, Workspace

__all__ = ["CPUTransformer"]


def _thread_count(threads: int | None) -> int:
    role, given = (
        ("threads", threads)
        if threads is not None
        else ("NGRAPH_THREADS", os.environ.get("NGRAPH_THREADS"))
    )
    if given is None or given == "":
        launch.warn_of_idle_cores()
        return min(launch.fair_cores(), MOST_THREADS)
    if not (str(given).strip().isdecimal() and 1 <= int(given) <= MOST_THREADS):
        raise ValueError(f"{role} must be a whole number from 1 to {MOST_THREADS}, not {given!r}")
    return int(given)


class CPUTransformer(Transformer):
    """`threads` defaults to NGRAPH_THREADS, or else to the cores that the process may use.

    `isa`, or NGRAPH_CPU_ISA, limits the code to "avx512", "avx2", "sse2", "neon-bf16" or "neon".
    With `winograd=False`, or NGRAPH_WINOGRAD=0, every convolution is summed directly.
    """

    transformer_name = "cpu"
    takes_open_lengths = True
    _settings = *Transformer._settings, "guard_pages", "machine", "target"

    def __init__(
        self,
        threads: int | None = None,
        isa: str | None = None,
        check_finite: bool = False,
        winograd: bool | None = None,
    ) -> None:
        super().__init__(check_finite)
        with LLVM_LOCK:
            self.machine = Machine.host(isa or os.environ.get("NGRAPH_CPU_ISA") or None)
        if winograd is None:
            setting = os.environ.get("NGRAPH_WINOGRAD") or "1"
            winograd = checks.one_of("0", "1")("NGRAPH_WINOGRAD", setting) == "1"
        self.target = self.machine.target(_thread_count(threads), checks.flag("winograd", winograd))
        # For testing the compiler: any access beyond a buffer then crashes the process.
        self.guard_pages = False
        self._layouts = Layouts()
        # It goes with the last computation that uses it.
        self._workspaces: WeakSet[Workspace] = WeakSet()

    @property
    def threads(self) -> int:
        return self.target.threads

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self.target = dataclasses.replace(self.target, threads=_thread_count(threads))

    def compile(self, program: Program) -> CPUExecutable:
        workspace = next(iter(self._workspaces), None) or Workspace(self._lock)
        self._workspaces.add(workspace)
        return CPUExecutable(program, self.machine, self.target, self.guard_pages, workspace)

    def _executable(self, program: Program, state: Sequence[Any], is_variant: bool) -> Executable:
        orders = self._layouts.of(state)
        if is_variant:
            # Else the bits could depend on which lengths came first.
            orders = tuple(own or tuple(range(x.ndim)) for own, x in zip(orders, state))
        executable = self.compile(dataclasses.replace(program, layouts=orders))
        if isinstance(executable, CPUExecutable):
            executable.share_layouts(self._layouts, state)
        return executable

    def describe(self, program: Program) -> list[tuple[str, str]]:
        from ngraph.schedule.listing import Listing
        from ngraph.schedule.pipeline import make_schedule, passes_for
        from ngraph_cpu.generate import Generator

        schedule = make_schedule(program, self.target)
        generator = Generator(schedule, self.target, self.machine.has_fma, False)
        return [
            *after_each(passes_for(self.target), program)[0],
            *Listing(schedule).sections(),
            ("LLVM IR", generator.text(self.machine.function_attributes)),
        ]
