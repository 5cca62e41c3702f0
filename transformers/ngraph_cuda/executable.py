"""A program, scheduled and written as CUDA C++."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from cachetools import LRUCache

from ngraph.ir import Program
from ngraph.schedule.ir import Kernel
from ngraph.schedule.pipeline import make_schedule
from ngraph.schedule.target import Target
from ngraph.transformers import Cell
from ngraph.transformers.arguments import Parameter
from ngraph.transformers.memory import require_memory
from ngraph.transformers.profile import KernelTime, Profile
from ngraph.util.dtypes import Array
from ngraph_cuda.binding import Binding, resident
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work
from ngraph_cuda.foreign import on_device
from ngraph_cuda.generate import Generator
from ngraph_cuda.nvrtc import cached_cubin
from ngraph_cuda.runner import Options, Runner
from ngraph_cuda.schedule import form_launches
from ngraph_cuda.workspace import Workspace

# The calls of different lengths that a computation keeps a CUDA graph for.
_MOST_RUNNERS = 128


class GPUExecutable:
    def __init__(
        self,
        program: Program,
        driver: Driver,
        target: Target,
        options: Options,
        workspace: Workspace,
        separately: bool,
    ) -> None:
        self._driver, self._options, self._separately = driver, options, separately
        self._workspace, self._symbols, self._target = workspace, program.symbols, target
        self.schedule = own = make_schedule(program, target, form_launches)
        external = [*own.arguments, *own.state, *own.results]
        if not program.symbols:
            require_memory(
                own.arena_bytes + sum(x.nbytes for x in external),
                lambda: [x.node for x in (*external, *own.offsets)],
                (driver.name, driver.total_bytes),
            )
        self._generator = Generator(own, program.symbols, False, target)
        self._modules: dict[bool, tuple[Generator, Any]] = {}

    @property
    def source(self) -> str:
        return self._generator.source

    def coerce(self, parameter: Parameter, value: Any) -> Any:
        return on_device(value, parameter, self._driver) or parameter.coerce(value)

    def _loaded(self, is_wide: bool) -> tuple[Generator, Any]:
        if is_wide not in self._modules:
            own = self._generator
            if is_wide:
                own = Generator(self.schedule, self._symbols, True, self._target)
            cubin = own.launches and cached_cubin(own.source, self._driver.capability)
            self._modules[is_wide] = own, self._driver.load(cubin) if cubin else None
        return self._modules[is_wide]

    def bind(
        self, state: Sequence[Cell], watch: Callable[[Kernel, Work], Work] | None = None
    ) -> Callable[..., Sequence[Array]]:
        workspace, schedule = self._workspace, self.schedule
        runners: LRUCache[Sequence[int], Runner] = LRUCache(_MOST_RUNNERS)
        with self._driver as driver:
            arrays = resident(driver, schedule, state)
            self._loaded(False)

        def runner_for(lengths: Sequence[int]) -> Runner:
            if (runner := runners.get(lengths)) is None or runner.moves != workspace.moves:
                with driver:
                    binding = Binding(
                        driver, schedule, arrays, workspace, lengths, self._separately
                    )
                    code = self._loaded(not self._generator.suits(lengths))
                    runner = Runner(driver, schedule.steps, *code, binding, self._options, watch)
                runners[lengths] = runner
            return runner

        def call(*arguments: Any) -> Sequence[Array]:
            if workspace.is_busy:
                workspace.clear_cache()
            runner = runner_for(arguments[-1] if self._symbols else ())
            # The name keeps the memory alive, should a call from inside the step replace it.
            _memory, workspace.is_busy = workspace.device, True
            try:
                return runner(*arguments[: len(schedule.arguments)])
            finally:
                workspace.is_busy = False

        if not self._symbols:
            runner_for(())
        return call

    def profile(self, state: Sequence[Cell], arguments: Sequence[Any], repeats: int) -> Profile:
        """Each kernel is timed alone, with the delay of its launch."""
        runs: list[dict[Kernel, list[float]]] = []
        run = self.bind(
            state, lambda kernel, work: lambda: runs[-1][kernel].append(self._driver.seconds(work))
        )
        for _ in range(repeats + 1):
            runs.append({kernel: [] for kernel in self.schedule.kernels})
            run(*arguments)
        # The first step loads the kernels.
        return Profile(
            KernelTime.of(
                kernel,
                *(statistics.median_low(f(own[kernel]) for own in runs[1:]) for f in (len, sum)),
                lengths=arguments[-1] if self._symbols else (),
            )
            for kernel in self.schedule.kernels
        )
