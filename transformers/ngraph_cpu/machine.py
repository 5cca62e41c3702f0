"""The processor that code is generated for, and LLVM's part in compiling and loading it."""

from __future__ import annotations

import functools
import itertools
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from cachetools import LRUCache

from ngraph.schedule.target import Target
from ngraph.transformers import UnsupportedTransformerException, cache
from ngraph.util import forks

# llvmlite holds this in every call, finalizers included.
LLVM_LOCK = forks.lock(forks.COMPILER, llvm.ffi.lib._lock._lock)

# Each instruction set's architecture, LLVM's baseline processor and features for it, and its
# vector size in bytes and number of vector registers.
_INSTRUCTION_SETS = {
    "avx512": ("x86_64", "x86-64-v4", "avx512f avx512vl avx512bw avx512dq", 64, 32),
    "avx2": ("x86_64", "x86-64-v3", "avx2 fma", 32, 16),
    "sse2": ("x86_64", "x86-64", "", 16, 16),
    "neon": ("aarch64", "generic", "", 16, 32),
}
_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


@dataclass(frozen=True)
class Machine:
    isa: str
    triple: str
    cpu: str
    features: str = ""

    @staticmethod
    @functools.cache
    def host(isa: str | None = None) -> Machine:
        """This processor, limited to the instruction set `isa` if that is given."""
        architecture = _ARCHITECTURES.get(platform.machine().lower())
        if architecture is None or platform.system() == "Windows":
            raise UnsupportedTransformerException(
                f"the cpu back end does not run on {platform.system()} {platform.machine()}\n"
                "Fix: choose the numpy back end, as with NGRAPH_BACKEND=numpy."
            )
        features = llvm.get_host_cpu_features()
        usable = [
            name
            for name, (owner, _, needed, _, _) in _INSTRUCTION_SETS.items()
            if owner == architecture and all(features.get(feature) for feature in needed.split())
        ]
        if isa is None:
            return Machine(
                usable[0], llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten()
            )
        if isa not in usable:
            raise UnsupportedTransformerException(
                f"this processor has no instruction set {isa!r}\n"
                f"Fix: choose among {', '.join(usable)}."
            )
        return Machine(isa, llvm.get_process_triple(), _INSTRUCTION_SETS[isa][1])

    @staticmethod
    def baseline(isa: str) -> Machine:
        """Any Linux machine with the instruction set `isa`, to compile for without running."""
        architecture, cpu, *_ = _INSTRUCTION_SETS[isa]
        return Machine(isa, f"{architecture}-unknown-linux-gnu", cpu)

    @property
    def is_x86(self) -> bool:
        return self.isa != "neon"

    @property
    def has_fma(self) -> bool:
        return self.isa != "sse2"

    @property
    def vector_bytes(self) -> int:
        return _INSTRUCTION_SETS[self.isa][3]

    def target(self, threads: int, winograd: bool = True) -> Target:
        return Target(
            self.vector_bytes,
            _INSTRUCTION_SETS[self.isa][4],
            threads,
            cache_bytes=_second_level_cache() // 3,
            most_parts=64,
            sibling_reductions=4,
            has_cpu_kernels=True,
            winograd=winograd,
        )

    @property
    def function_attributes(self) -> str:
        # Without this LLVM splits 512-bit vectors in two on some processors.
        return (
            '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
            if self.isa == "avx512"
            else ""
        )

    def compile(self, text: str) -> bytes:
        """The object code of a module. Its text is already optimized, so no passes run."""
        with (
            LLVM_LOCK,
            llvm.create_context() as context,
            llvm.parse_assembly(text, context) as module,
        ):
            module.triple = self.triple
            module.verify()
            code: bytes = _target_machine(self).emit_object(module)
        return code


_recent: LRUCache[str, bytes] = LRUCache(2**24, getsizeof=len)


def cached_code(parts: Sequence[object], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which `parts` decide, from memory or from the disk if it is there."""
    key = cache.key_of(llvmlite.__version__, *parts)
    with LLVM_LOCK:
        data = _recent.get(key)
    if data is None and (data := cache.fetch(key)) is None:
        cache.store(key, data := make())
    if len(data) <= _recent.maxsize:
        with LLVM_LOCK:
            _recent[key] = data
    return data


@functools.cache
def _second_level_cache() -> int:
    """In bytes. Where the system does not say, the least that a current core has."""
    path = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    size = path.read_text().strip().removesuffix("K") if os.access(path, os.R_OK) else ""
    return min(max(int(size) if size.isdecimal() else 0, 512), 2048) * 1024


@functools.cache
def _target_machine(machine: Machine) -> Any:
    _initialize()
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=2, reloc="pic", codemodel="small"
    )


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _linker() -> Any:
    _initialize()
    # JITLink keeps the sections of an object together. The older linker maps each by itself, and
    # aborts the process when a fragmented address space puts two more than 2 GiB apart.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Library:
    """Object code in memory, until this is collected. An unresolved symbol is an exception."""

    _numbers = itertools.count()

    def __init__(
        self, code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None
    ) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        with LLVM_LOCK:
            self._linker = _linker()
            self._loaded = builder.link(self._linker, f"ngraph{next(self._numbers)}")

    def address(self, name: str) -> int:
        return int(self._loaded[name])
