"""A program, scheduled and written as CUDA C++."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from ngraph.ir import Program
from ngraph.schedule.ir import Kernel, Step
from ngraph.schedule.pipeline import make_schedule
from ngraph.schedule.target import Target
from ngraph.transformers import Cell
from ngraph.transformers.arguments import Parameter
from ngraph.transformers.memory import require_memory
from ngraph.transformers.profile import KernelTime, Profile
from ngraph_cuda.backlog import Backlog
from ngraph_cuda.binding import Binding, resident
from ngraph_cuda.calls import BoundStep
from ngraph_cuda.capacity import Needs
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work
from ngraph_cuda.foreign import on_device
from ngraph_cuda.generate import Generator
from ngraph_cuda.nvrtc import cached_cubin
from ngraph_cuda.runner import Options, Runner
from ngraph_cuda.schedule import form_launches
from ngraph_cuda.workspace import Workspace


class GPUExecutable:
    def __init__(
        self,
        program: Program,
        driver: Driver,
        target: Target,
        options: Options,
        workspace: Workspace,
        backlog: Backlog,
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
        self._needs = Needs(own, self._generator, target)
        self._backlog, self._early_culprits = backlog, program.early_culprits()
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
    ) -> BoundStep:
        driver, schedule = self._driver, self.schedule
        launched: set[Step] = set()

        def make_runner(binding: Binding, is_wide: bool) -> Runner:
            code = self._loaded(is_wide)
            return Runner(driver, schedule.steps, *code, binding, self._options, launched, watch)

        with driver:
            arrays = resident(driver, schedule, state, self._backlog)
            self._loaded(False)
            step = BoundStep(
                driver,
                schedule,
                arrays,
                self._workspace,
                self._backlog,
                self._needs,
                make_runner,
                self._early_culprits,
                self._separately,
            )
            if not self._symbols:
                step.reserve()
        return step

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
