"""How near the inner loops of products come to an Arm core's peak, by LLVM's model of that core.

    python tools/neon_cycles.py [--mca llvm-mca-19]

This needs no Arm machine, and measures none. The model has no caches.
"""

import argparse
import dataclasses
import re
import subprocess
from collections.abc import Callable

import llvmlite.binding as llvm
import numpy as np

import ngraph as ng
from ngraph.schedule.pipeline import make_schedule
from ngraph.schedule.target import Target, VectorUnit
from ngraph_cpu.generate import Generator
from ngraph_cpu.machine import Machine

CORES = ("neoverse-n1", "neoverse-v1", "neoverse-v2", "apple-m1")
_MULTIPLY = r"\s*(fmla|bfdot)\b"
_TURNS = 200


def _operands(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    return [np.ones(shape, np.float32) for shape in shapes]


PRODUCTS = {
    "x @ w": (lambda x, w: x @ w, _operands((240, 512), (512, 384))),
    "x.T @ g": (lambda x, g: x.T @ g, _operands((512, 240), (512, 384))),
    "3 by 3 convolution": (
        lambda x, w: ng.nn.functional.conv2d(x, w, padding=1),
        _operands((8, 64, 24, 24), (96, 64, 3, 3)),
    ),
}


class _Captured(Exception):
    pass


class _Capturing(ng.transformers.Transformer):
    def compile(self, program):
        raise _Captured(program)


def assembly(function: Callable, operands: list, machine: Machine, target: Target) -> str:
    """Of `function`, which may be called under `ng.autocast`."""
    try:
        with _Capturing().as_default():
            ng.jit(function)(*operands)
    except _Captured as captured:
        [program] = captured.args
    text = Generator(make_schedule(program, target), target, True).text("")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    compiler = llvm.Target.from_triple(machine.triple).create_target_machine(
        machine.cpu, machine.features, opt=2
    )
    return compiler.emit_assembly(llvm.parse_assembly(text))


def inner_loop(text: str) -> list[str]:
    """The instructions of the innermost loop that has the most multiply-adds."""
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?\tb\.\w+\t\1\n)", text, re.MULTILINE)
    return max((body.splitlines() for _, body in loops), key=lambda x: len(multiplies(x)))


def multiplies(loop: list[str]) -> list[str]:
    return [line for line in loop if re.match(_MULTIPLY, line)]


def _cycles(mca: str, core: str, lines: list[str]) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={_TURNS}"]
    try:
        report = subprocess.check_output(command, input="\n".join(lines), text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"{error}\nFix: name llvm-mca 19 or later with --mca.") from None
    return int(re.search(r"Total Cycles: +(\d+)", report)[1]) / _TURNS


def _share_of_peak(mca: str, core: str, loop: list[str]) -> float:
    """The peak is that of float32 multiply-adds that wait for nothing."""
    alone = [f"fmla v{n}.4s, v30.4s, v31.s[0]" for n in range(24)]
    terms = sum(2 if "bfdot" in line else 1 for line in multiplies(loop))
    return terms * _cycles(mca, core, alone) / len(alone) / _cycles(mca, core, loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mca", default="llvm-mca", help="the program")
    mca = parser.parse_args().mca
    print("| Product | Kernel |", *(f"{core} |" for core in CORES))
    print("|---" * (2 + len(CORES)) + "|")
    for name, (function, operands) in PRODUCTS.items():
        for kernel, isa in {"x86's": "neon", "NEON": "neon", "bfloat16": "neon-bf16"}.items():
            shares = []
            for core in CORES:
                machine = dataclasses.replace(Machine.baseline(isa), cpu=core)
                target = machine.target(1, winograd=False)
                if kernel == "x86's":
                    target = dataclasses.replace(target, vector_unit=VectorUnit())
                if kernel == "bfloat16" and "neoverse-v" not in core:
                    shares.append("")
                    continue
                with ng.autocast("bfloat16" if kernel == "bfloat16" else None):
                    loop = inner_loop(assembly(function, operands, machine, target))
                shares.append(f"{_share_of_peak(mca, core, loop):.2f}")
            print(f"| {name} | {kernel} |", *(f"{share} |" for share in shares), flush=True)


if __name__ == "__main__":
    main()
