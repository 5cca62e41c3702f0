"""Compiling CUDA C++ with NVRTC, which needs neither a GPU nor its driver."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

from ngraph.transformers import cache
from ngraph.util.extras import install_hint
from ngraph_cuda.errors import DeviceError, cannot_start, needing_extra

# Fusing a multiply and an add in only some places would give one node different bits.
_OPTIONS = ("--std=c++17", "--fmad=false", "--no-cache", "--ptxas-options=--verbose")


class Compiled(NamedTuple):
    cubin: bytes
    # The compiler's report, with the registers and spills of each kernel.
    log: str


@functools.cache
def _library() -> Any:
    with needing_extra("NVRTC", "cuda"):
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    return nvrtc


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_library(), name)(*arguments)
    if status:
        raise DeviceError(f"{name} failed: {status.name}")
    return results[0] if len(results) == 1 else results


def version() -> tuple[int, ...]:
    return tuple(_call("nvrtcVersion"))


def require_support(capability: int) -> None:
    supported = _call("nvrtcGetSupportedArchs")
    if capability not in supported:
        fix = "use a newer GPU" if capability < min(supported) else "upgrade nvidia-cuda-nvrtc"
        raise cannot_start(f"this NVRTC cannot compile for sm_{capability}", fix)


def _text(program: Any, what: str) -> bytes:
    data = bytearray(_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, data)
    return bytes(data)


@functools.cache
def _header_options() -> list[str]:
    """For mma.h, which needs the headers of two wheels. They may lie in different folders."""
    with needing_extra("the headers for tensor cores", "cuda"):
        import nvidia

    folders = [Path(root, "cu13", "include") for root in nvidia.__path__]
    for header, wheel in {"mma.h": "runtime", "crt/mma.h": "crt"}.items():
        if not any((folder / header).exists() for folder in folders):
            raise cannot_start(f"tensor cores need nvidia-cuda-{wheel}", install_hint("cuda"))
    return [f"-I{folder}" for folder in folders]


def compile_source(source: str, capability: int) -> Compiled:
    """For the compute capability `capability / 10`."""
    headers = _header_options() if "#include" in source else []
    options = [os.fsencode(x) for x in (f"--gpu-architecture=sm_{capability}", *_OPTIONS, *headers)]
    program = _call("nvrtcCreateProgram", source.encode(), b"step.cu", 0, [], [])
    try:
        [status] = _library().nvrtcCompileProgram(program, len(options), options)
        log = _text(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise DeviceError(f"NVRTC cannot compile the generated code: {status.name}\n{log}")
        return Compiled(_text(program, "CUBIN"), log)
    finally:
        _call("nvrtcDestroyProgram", program)


@functools.lru_cache(32)
def cached_cubin(source: str, capability: int) -> bytes:
    key = cache.key_of("nvrtc", version(), _OPTIONS, capability, source)
    if (cubin := cache.fetch(key)) is None:
        cache.store(key, cubin := compile_source(source, capability).cubin)
    return cubin
