"""The processor that code is generated for."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import llvmlite.binding as llvm

from ngraph.schedule.target import MatrixUnit, Target, VectorUnit
from ngraph.transformers import UnsupportedTransformerException
from ngraph.util import system


class _InstructionSet(NamedTuple):
    architecture: str
    # LLVM's baseline processor for it, and the features that a host must have.
    cpu: str
    needs: str
    vector_bytes: int
    registers: int
    vector_unit: VectorUnit = VectorUnit()
    matrix_units: tuple[MatrixUnit, ...] = ()


# As on Neoverse V1 and V2, and on Apple's performance cores. A tile that keeps those busy does
# so for the cores with half their width.
_NEON = VectorUnit(multiply_adds=4, loads=3, latency=4, by_lane=True)
_BFDOT = MatrixUnit("llvm.aarch64.neon.bfdot.v4f32.v8bf16", "bfloat16", terms=2)
# The best of each architecture comes first.
_INSTRUCTION_SETS = {
    "avx512": _InstructionSet("x86_64", "x86-64-v4", "avx512f avx512vl avx512bw avx512dq", 64, 32),
    "avx2": _InstructionSet("x86_64", "x86-64-v3", "avx2 fma", 32, 16),
    "sse2": _InstructionSet("x86_64", "x86-64", "", 16, 16),
    "neon-bf16": _InstructionSet("aarch64", "generic", "bf16", 16, 32, _NEON, (_BFDOT,)),
    "neon": _InstructionSet("aarch64", "generic", "", 16, 32, _NEON),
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
        # Not the machine's own, as Windows on Arm also runs a Python for x86-64.
        architecture = _ARCHITECTURES.get(llvm.get_process_triple().partition("-")[0])
        if architecture is None:
            raise UnsupportedTransformerException(
                f"the cpu back end does not run on {llvm.get_process_triple()}\n"
                "Fix: choose the numpy back end, as with NGRAPH_BACKEND=numpy."
            )
        features = llvm.get_host_cpu_features()
        if architecture == "aarch64":
            # LLVM does not look for bfloat16. It assumes SVE from the name of a core, though a
            # virtual machine may hide it, and our vectors need none.
            features.update(bf16=system.has_arm_bfloat16())
            features.update(
                (name, False) for name in [*features, "sve"] if name[:3] in ("sve", "sme")
            )
        usable = [
            name
            for name, own in _INSTRUCTION_SETS.items()
            if own.architecture == architecture and all(map(features.get, own.needs.split()))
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
        return replace(Machine.baseline(isa), triple=llvm.get_process_triple())

    @staticmethod
    def baseline(isa: str) -> Machine:
        """Any Linux machine with the instruction set `isa`, to compile for without running."""
        own = _INSTRUCTION_SETS[isa]
        features = ",".join(f"+{name}" for name in own.needs.split())
        return Machine(isa, f"{own.architecture}-unknown-linux-gnu", own.cpu, features)

    @property
    def is_x86(self) -> bool:
        return _INSTRUCTION_SETS[self.isa].architecture == "x86_64"

    @property
    def has_fma(self) -> bool:
        return self.isa != "sse2"

    @property
    def vector_bytes(self) -> int:
        return _INSTRUCTION_SETS[self.isa].vector_bytes

    def target(self, threads: int, winograd: bool = True) -> Target:
        own = _INSTRUCTION_SETS[self.isa]
        return Target(
            own.vector_bytes,
            own.registers,
            threads,
            cache_bytes=system.second_level_cache() // 3,
            most_parts=64,
            sibling_reductions=4,
            has_cpu_kernels=True,
            winograd=winograd,
            vector_unit=own.vector_unit,
            matrix_units=own.matrix_units,
        )

    @property
    def function_attributes(self) -> str:
        # Without this LLVM splits 512-bit vectors in two on some processors.
        return (
            '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
            if self.isa == "avx512"
            else ""
        )
