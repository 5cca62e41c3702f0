"""The GPU back end: generated CUDA kernels and cuBLAS, replayed as a CUDA graph."""

import os

from ngraph.compiler.ir import Program
from ngraph.transformers import Transformer
from ngraph_cuda import nvrtc
from ngraph_cuda.drivers import driver_for
from ngraph_cuda.executable import GPUExecutable
from ngraph_cuda.schedule import TARGET

__all__ = ["GPUTransformer"]


class GPUTransformer(Transformer):
    """`driver`, or NGRAPH_CUDA_DRIVER, is "cuda-bindings" or "pycuda".

    With `tf32`, cuBLAS may round the factors of float32 products to 10 bits, which is faster.
    """

    transformer_name = "gpu"

    def __init__(self, device: int = 0, driver: str | None = None, tf32: bool = False) -> None:
        super().__init__()
        if isinstance(device, bool) or not hasattr(device, "__index__") or device < 0:
            raise ValueError(f"device must be a whole number from 0, not {device!r}")
        if not isinstance(tf32, bool):
            raise ValueError(f"tf32 must be True or False, not {tf32!r}")
        name = driver or os.environ.get("NGRAPH_CUDA_DRIVER") or "cuda-bindings"
        self._driver, self.tf32 = driver_for(name, int(device)), tf32
        nvrtc.require_support(self._driver.capability)
        self.target = TARGET
        # For testing the compiler: each temporary is then an allocation of its own.
        self.guard_pages = False

    def compile(self, program: Program) -> GPUExecutable:
        return GPUExecutable(program, self._driver, self.target, self.tf32, self.guard_pages)


Transformer.registered["cuda"] = GPUTransformer
