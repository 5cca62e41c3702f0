"""Python runs this first in every process under the emulator. It watches NVRTC.

Each source that becomes a cubin is also compiled for the other architectures, and by g++.
"""

import importlib.machinery
import runpy
import sys
from pathlib import Path
from typing import Any

ARCHITECTURES = (b"--gpu-architecture=sm_80", b"--gpu-architecture=sm_90")


def watch(nvrtc: Any) -> None:
    build = runpy.run_path(str(Path(__file__).parents[1] / "build.py"))
    create, compile_, get = nvrtc.nvrtcCreateProgram, nvrtc.nvrtcCompileProgram, nvrtc.nvrtcGetCUBIN
    sources: dict[int, bytes] = {}
    options: dict[int, list[bytes]] = {}

    def created(source: bytes, *others: Any) -> Any:
        status, program = create(source, *others)
        sources[int(program)] = source
        return status, program

    def compiled(program: Any, count: int, given: list[bytes]) -> Any:
        options[int(program)] = given
        return compile_(program, count, given)

    def got(program: Any, cubin: bytearray) -> Any:
        outcome = get(program, cubin)
        source, given = sources.pop(int(program)), options.pop(int(program))
        if not build["twin_path"](cubin).exists():
            for architecture in set(ARCHITECTURES) - set(given):
                own = [architecture if x.startswith(b"--gpu-arch") else x for x in given]
                _, other = create(source, b"other.cu", 0, [], [])
                [status] = compile_(other, len(own), own)
                nvrtc.nvrtcDestroyProgram(other)
                if status:
                    raise RuntimeError(f"the source does not compile with {architecture.decode()}")
            build["twin"](source.decode(), cubin)
        return outcome

    nvrtc.nvrtcCreateProgram, nvrtc.nvrtcCompileProgram, nvrtc.nvrtcGetCUBIN = (
        created,
        compiled,
        got,
    )


class Loader(importlib.machinery.ExtensionFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        watch(module)


class Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> Any:
        if name != "cuda.bindings.nvrtc":
            return None
        if spec := importlib.machinery.PathFinder.find_spec(name, path):
            spec.loader = Loader(name, str(spec.origin))
        return spec


sys.meta_path.insert(0, Finder)
