"""Building the stand-in library, and the CPU twin of each cubin."""

import hashlib
import importlib.metadata
import os
import re
import struct
import subprocess
import zlib
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
_SOURCES = ("driver.cpp", "threads.cpp", "cublas.cpp", "nccl.cpp")
_NOT_SUPPORTED = 801
_TWIN_FLAGS = (
    *("-x", "c++", "-Og", "-nostdlib", "-w", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error", "-Wl,-Bsymbolic"),
)


def folder() -> Path:
    """Where all that is built goes. Any edit to the stand-in gives a new one."""
    files = sorted(
        path for path in HERE.iterdir() if path.suffix in (".h", ".cpp") or path.name == "build.py"
    )
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return HERE.parents[1] / "build" / "emulator" / digest[:12]


def cuda_headers() -> Path:
    files = importlib.metadata.files("nvidia-cuda-runtime") or ()
    return next(Path(file.locate()).parent for file in files if file.name == "cuda.h")


def _gcc(arguments: Sequence[object], text: str = "") -> str:
    done = subprocess.run(
        ["g++", "-std=c++17", *map(str, arguments)], input=text, text=True, capture_output=True
    )
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr}")
    return done.stdout


def _link(path: Path, arguments: Sequence[object], text: str) -> None:
    """Several processes may build the same library at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(f".{os.getpid()}.tmp")
    _gcc(["-shared", "-fPIC", "-pipe", "-o", temporary, *arguments, "-"], text)
    temporary.replace(path)


def driver() -> Path:
    """The path of libcuda.so.1, which also holds the stand-ins for cuBLAS and NCCL."""
    path = folder() / "libcuda.so.1"
    if not path.exists():
        headers = cuda_headers()
        # PyCUDA needs every function to exist, even those that it never calls.
        names = set(
            re.findall(r"CUresult\s+(cu\w+)\s*\(", _gcc(["-E", "-x", "c++", headers / "cuda.h"]))
        )
        stubs = [
            f'extern "C" __attribute__((weak)) int {name}() {{ return {_NOT_SUPPORTED}; }}'
            for name in sorted(names)
        ]
        flags = [
            "-O2",
            "-w",
            "-U_FORTIFY_SOURCE",
            f"-I{headers}",
            "-Wl,-soname,libcuda.so.1",
            "-Wl,-Bsymbolic-functions",
        ]
        _link(
            path,
            [*flags, *(HERE / name for name in _SOURCES), "-ldl", "-x", "c++"],
            "\n".join(stubs),
        )
    return path


def twin_path(cubin: bytes) -> Path:
    [section_headers] = struct.unpack_from("<Q", cubin, 0x28)
    return (
        Path(os.environ["EMULATED_TWINS"])
        / f"{section_headers}-{zlib.crc32(cubin[:section_headers])}.so"
    )


def twin(source: str, cubin: bytes) -> None:
    names = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(", source)
    entries = "".join(f"\nEMULATE({name})" for name in names)
    _link(
        twin_path(cubin), ["-include", HERE / "shim.h", f"-I{HERE}", *_TWIN_FLAGS], source + entries
    )
