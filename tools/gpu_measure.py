"""The stages of gpu_check.py that are not tests. Each prints one JSON object."""

import ctypes
import importlib.metadata
import json
import platform
import shutil
import subprocess
import sys
from typing import Any

import numpy as np

import ngraph as ng
from ngraph_cuda import GPUTransformer, cublas, nvrtc
from ngraph_cuda.drivers import driver_for
from tools.bench.networks import jitted_step

WANTED_SHARE = 0.8


def device() -> dict[str, Any]:
    GPUTransformer()
    driver = driver_for("cuda-bindings", 0)
    # The first on the path is the one in use.
    packages = {x.name: x.version for x in reversed(list(importlib.metadata.distributions()))}
    git = ["git", "describe", "--always", "--dirty"]
    return {
        "summary": f"{driver.name}, sm_{driver.capability}, {driver.total_bytes >> 30} GiB",
        "is_emulated": hasattr(ctypes.CDLL("libcuda.so.1"), "emulated_count"),
        "commit": subprocess.run(git, capture_output=True, text=True).stdout.strip()
        if shutil.which("git")
        else "",
        "python": platform.python_version(),
        "nvrtc": nvrtc.version(),
        "cublas": cublas.library_path(),
        "packages": {
            name: version
            for name, version in packages.items()
            if name.startswith(("cuda", "nvidia", "numpy", "llvmlite", "torch", "jax", "pycuda"))
        },
    }


def _guarded(tf32: bool = False) -> GPUTransformer:
    """With an allocation for each temporary, an overrun cannot hide in the arena."""
    gpu = GPUTransformer(tf32=tf32)
    gpu.guard_pages = True
    return gpu


def _losses_of_a_mixed_step() -> list[float]:
    gpu, rng = _guarded(), np.random.default_rng(0)

    def weight(**axes: int) -> ng.Op:
        return ng.variable(axes, initial_value=rng.normal(size=tuple(axes.values())) / 9)

    ids = ng.placeholder({"N": 7, "T": 37}, np.int32)
    h = ng.layer_norm(ng.take(weight(V=50, C=68), "V", ids))
    h = ng.max_pool(
        ng.conv(h, weight(R=3, C=68, K=19), over="C", window={"T": "R"}, padding=1), {"T": 2}
    )
    h = ng.softmax(ng.dot(ng.tanh(ng.dot(h, weight(K=19, M=601))), weight(M=601, Y=70)), over="Y")
    loss = ng.sum(ng.square(h), out_axes=())
    step = gpu.computation([loss, ng.optim.SGD(0.1, gradient_clip_norm=1)(loss)], ids)
    batch = rng.integers(50, size=(7, 37))
    return [float(step(batch)[0]) for _ in range(3)]


def _losses_on_tensor_cores(network: str, dtype: str, **sizes: Any) -> list[float]:
    with _guarded(tf32=True).as_default(), ng.autocast(dtype):
        step, batch = jitted_step(network, "tiny", **sizes)
        return [float(step(*batch)) for _ in range(3)]


def _check_scans_and_transposes() -> None:
    x = np.random.default_rng(0).integers(9, size=(70, 99)).astype(np.float32)
    with _guarded().as_default():
        sums, turned = ng.jit(lambda x: (ng.cumsum(x.reshape(-1), 0), x.T + 1))(x)
    np.testing.assert_array_equal(sums, x.cumsum())
    np.testing.assert_array_equal(turned, x.T + 1)


def sample() -> dict[str, Any]:
    """Small steps with every family of kernels, for compute-sanitizer."""
    _check_scans_and_transposes()
    losses = {
        "mixed": _losses_of_a_mixed_step(),
        "gpt": _losses_on_tensor_cores("gpt", "bfloat16", batch=1, tokens=300, layers=1, width=64),
        "resnet": _losses_on_tensor_cores("resnet", "float32", side=10, widths=(40,)),
    }
    assert all(a > b > c for a, b, c in losses.values()), losses
    return {"summary": "the losses fall", "losses": losses}


def bandwidth() -> dict[str, Any]:
    """Bytes a second in fused kernels, as a share of what a plain copy moves."""
    gpu, driver = GPUTransformer(), driver_for("cuda-bindings", 0)
    rows = min(2**16, driver.total_bytes >> 22)
    x, y, z = (ng.variable({"N": rows, "F": 1024}, initial_value=1) for _ in range(3))
    nbytes = 4 * rows * 1024
    # Each with the tensors of that size that it has to read and write.
    cases = {
        "gelu": (ng.assign(z, ng.gelu(x) + y), 3),
        "adam": (ng.optim.Adam().apply_gradients([(x, y)]), 7),
        "softmax": (ng.assign(z, ng.softmax(x)), 2),
        "layer norm": (ng.assign(z, ng.layer_norm(x)), 2),
        "sum": (ng.sum(x * y, out_axes=()), 2),
    }
    with driver:
        a, b = driver.allocate(nbytes), driver.allocate(nbytes)
        copy = (
            min(driver.seconds(lambda: driver.copy(a.address, b.address, nbytes)) for _ in range(9))
            / 2
        )
    shares = {
        name: count * copy / gpu.computation(op).profile(repeats=5).seconds
        for name, (op, count) in cases.items()
    }
    listed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    return {
        "summary": f"{listed}; the target is {WANTED_SHARE:.0%}",
        "misses_goal": min(shares.values()) < WANTED_SHARE,
        "copy GB/s": nbytes / copy / 1e9,
        **shares,
    }


if __name__ == "__main__":
    print(json.dumps({f.__name__: f for f in (device, sample, bandwidth)}[sys.argv[1]]()))
