"""The processor that code is generated for."""

from __future__ import annotations

import functools
import platform
from dataclasses import dataclass

import llvmlite.binding as llvm

from ngraph.schedule.target import Target
from ngraph.transformers import UnsupportedTransformerException
from ngraph.util import system

# Each instruction set's architecture, LLVM's baseline processor and features for it, and its
# vector size in bytes and number of vector registers.
_INSTRUCTION_SETS = {
    "avx512": ("x86_64", "x86-64-v4", "avx512f avx512vl avx512bw avx512dq", 64, 32),
    "avx2": ("x86_64", "x86-64-v3", "avx2 fma", 32, 16),
    "sse2": ("x86_64", "x86-64", "", 16, 16),
    "neon": ("aarch64", "generic", "", 16, 32),
}
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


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
        if architecture is None:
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
            cache_bytes=system.second_level_cache() // 3,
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
