"""A program, scheduled and written as CUDA C++."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from ngraph.ir import Program
from ngraph.schedule.ir import Kernel
from ngraph.schedule.pipeline import make_schedule
from ngraph.schedule.target import Target
from ngraph.transformers import Cell
from ngraph.transformers.arguments import Parameter
from ngraph.transformers.memory import require_memory
from ngraph.transformers.profile import KernelTime, Profile
from ngraph.util.dtypes import Array
from ngraph_cuda.binding import Binding
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work
from ngraph_cuda.foreign import on_device
from ngraph_cuda.generate import Generator
from ngraph_cuda.runner import Options, Runner
from ngraph_cuda.schedule import form_launches


class GPUExecutable:
    def __init__(
        self, program: Program, driver: Driver, target: Target, options: Options, separately: bool
    ) -> None:
        self._driver, self._options, self._separately = driver, options, separately
        self.schedule = own = make_schedule(program, target, form_launches)
        external = [*own.arguments, *own.state, *own.results]
        require_memory(
            own.arena_bytes + sum(x.nbytes for x in external),
            lambda: [x.node for x in (*external, *own.offsets)],
            (driver.name, driver.total_bytes),
        )
        self._generator = Generator(own)

    @property
    def source(self) -> str:
        return self._generator.source

    def coerce(self, parameter: Parameter, value: Any) -> Any:
        return on_device(value, parameter, self._driver) or parameter.coerce(value)

    def bind(
        self, state: Sequence[Cell], watch: Callable[[Kernel, Work], Work] | None = None
    ) -> Callable[..., Sequence[Array]]:
        with self._driver as driver:
            binding = Binding(driver, self.schedule, state, self._separately)
            steps = self.schedule.steps
            return Runner(driver, steps, self._generator, binding, self._options, watch)

    def profile(self, state: Sequence[Cell], arguments: Sequence[Array], repeats: int) -> Profile:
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
            )
            for kernel in self.schedule.kernels
        )
