"""The GPU back end: generated CUDA kernels and cuBLAS, replayed as a CUDA graph."""

import os
from typing import Self
from weakref import WeakSet

from ngraph.ir import Program
from ngraph.schedule.listing import Listing
from ngraph.schedule.pipeline import make_schedule, passes_for
from ngraph.schedule.target import Target
from ngraph.transformers import Transformer
from ngraph.transformers.explanation import after_each
from ngraph_cuda import nvrtc
from ngraph_cuda.backlog import Backlog
from ngraph_cuda.drivers import driver_for
from ngraph_cuda.executable import GPUExecutable
from ngraph_cuda.generate import Generator
from ngraph_cuda.runner import Options
from ngraph_cuda.schedule import form_launches, multiply_adds
from ngraph_cuda.target import TARGET, target_for, with_tf32
from ngraph_cuda.workspace import Workspace

__all__ = ["GPUTransformer"]


class GPUTransformer(Transformer):
    """`driver`, or NGRAPH_CUDA_DRIVER, is "cuda-bindings" or "pycuda".

    `device` is 0 by default, and under MPI the ranks of a machine take its devices in turn.
    With `tf32`, tensor cores may round the factors of float32 products to 10 bits, which is faster.
    `nccl` requires or forbids NCCL, which by default is used if each rank has its own device.
    """

    transformer_name = "gpu"
    takes_open_lengths = True
    target, tf32 = TARGET, False
    _settings = *Transformer._settings, "guard_pages", "nccl", "target", "tf32"

    def __init__(
        self,
        device: int | None = None,
        driver: str | None = None,
        tf32: bool = False,
        nccl: bool | None = None,
        check_finite: bool = False,
    ) -> None:
        super().__init__(check_finite)
        if device is not None:
            if isinstance(device, bool) or not hasattr(device, "__index__") or device < 0:
                raise ValueError(f"device must be a whole number from 0, not {device!r}")
            device = int(device)
        if not isinstance(tf32, bool):
            raise ValueError(f"tf32 must be True or False, not {tf32!r}")
        if not isinstance(nccl, bool | None):
            raise ValueError(f"nccl must be True, False or None, not {nccl!r}")
        name = driver or os.environ.get("NGRAPH_CUDA_DRIVER") or "cuda-bindings"
        self._driver, self.tf32, self.nccl = driver_for(name, device), tf32, nccl
        nvrtc.require_support(self._driver.capability)
        self.target = target_for(self._driver.capability, self._driver.multiprocessors)
        # For testing the compiler: each temporary is then an allocation of its own.
        self.guard_pages = False
        # It goes with the last computation that uses it.
        self._workspaces: WeakSet[Workspace] = WeakSet()
        self._backlog = Backlog(self._driver)

    def _own_target(self) -> Target:
        return with_tf32(self.target) if self.tf32 else self.target

    def compile(self, program: Program) -> GPUExecutable:
        options = Options(self.tf32, self.nccl)
        workspace = next(iter(self._workspaces), None) or Workspace(self._driver, self._lock)
        self._workspaces.add(workspace)
        target = self._own_target()
        return GPUExecutable(
            program, self._driver, target, options, workspace, self._backlog, self.guard_pages
        )

    def describe(self, program: Program) -> list[tuple[str, str]]:
        schedule = make_schedule(program, target := self._own_target(), form_launches)
        counts = multiply_adds(schedule, target)
        return [
            *after_each(passes_for(target), program)[0],
            *Listing(schedule).sections(),
            *[("Multiply-adds", "\n".join(f"{n:>18,}  {x}" for x, n in counts.items()))]
            * bool(counts),
            ("CUDA C++", Generator(schedule, program.symbols, False, target).source),
        ]

    @classmethod
    def without_device(cls) -> Self:
        transformer = cls.__new__(cls)
        Transformer.__init__(transformer)
        return transformer


Transformer.registered["cuda"] = GPUTransformer
