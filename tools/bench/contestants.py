"""Who takes part, and the environment that each runs in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

OURS = ("ngraph", "ngraph-nn", "ngraph-layers", "ngraph-written", "ngraph-backend")


@dataclass(frozen=True)
class Contestant:
    library: str
    # These are imported before the clock starts.
    modules: tuple[str, ...]
    # Keywords for the workload's function.
    options: Mapping[str, bool] = field(default_factory=dict)
    pytensor_flags: str = ""


CONTESTANTS = {
    "ngraph": Contestant("ngraph", ("ngraph", "ngraph.optim")),
    "ngraph-nn": Contestant("nn", ("ngraph", "ngraph.nn", "ngraph.optim")),
    "ngraph-layers": Contestant("layers", ("ngraph", "ngraph.frontends.neon")),
    "ngraph-written": Contestant("written", ("ngraph", "ngraph.optim")),
    "ngraph-backend": Contestant("backend", ("ngraph", "torch._dynamo")),
    "jax": Contestant("jax", ("jax", "optax")),
    # An optimizer imports torch._dynamo when it is first made.
    "torch": Contestant("torch", ("torch", "torch._dynamo"), {"compiled": False}),
    "torch.compile": Contestant("torch", ("torch", "torch._dynamo"), {"compiled": True}),
    # Either of PyTensor's two code generators can be the faster.
    "pytensor": Contestant("pytensor", ("pytensor", "numba"), pytensor_flags="linker=numba"),
    "pytensor-c": Contestant("pytensor", ("pytensor",), pytensor_flags="linker=cvm_nogc"),
    "onnxruntime": Contestant("onnxruntime", ("onnxruntime",)),
}


def environment(name: str, backend: str, cache: Path, precision: str = "float32") -> dict[str, str]:
    """The variables of a contestant's process. All its compiled code goes to `cache`."""
    flags = ["floatX=float32", f"base_compiledir={cache}", CONTESTANTS[name].pytensor_flags]
    device = "cuda" if backend in ("gpu", "cuda") else "cpu"
    # OpenBLAS should pick its own kernels, and the verifier is for tests.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NGRAPH_VERIFY")
    return {key: value for key, value in os.environ.items() if key not in unset} | {
        # Otherwise glibc maps and unmaps large arrays on every step.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
        "NGRAPH_BACKEND": backend,
        "NGRAPH_CACHE_DIR": str(cache),
        "BENCH_DEVICE": device,
        "BENCH_PRECISION": precision,
        "JAX_PLATFORMS": device,
        # On a GPU, JAX's default for float32 factors is TF32.
        "JAX_DEFAULT_MATMUL_PRECISION": "highest" if precision == "float32" else "default",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
        "NUMBA_CACHE_DIR": str(cache),
        "PYTENSOR_FLAGS": ",".join(filter(None, flags)),
    }
