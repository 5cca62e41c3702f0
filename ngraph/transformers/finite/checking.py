"""Giving the finder of `check_finite` what it needs from a computation and its transformer."""

from typing import Any

from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import overriding
from ngraph.graph.lowering import lower
from ngraph.transformers.finite.finder import CheckedExecutable, Finder
from ngraph.transformers.plugins import transformer_class


def _has_value(x: Any) -> bool:
    return x is not None and x.has_value


def checked(executable: Any, computation: ComputationOp, transformer: Any) -> CheckedExecutable:
    with overriding(marks=True):
        lowered = lower(computation)
    program = lowered.program
    inputs = dict(zip(program.arguments, computation.parameters))
    inputs |= zip(program.state, lowered.state)
    names = [f"result {n}" for n, x in enumerate(computation.values) if _has_value(x)]
    names += [f"the new value of {lowered.state[n].name!r}" for n in program.written]
    # The reference needs no time to compile, but it rounds in another order.
    compilers = [
        lambda program: transformer_class("numpy")().compile(program).bind([]),
        lambda program: transformer.compile(program).bind([]),
    ]
    return CheckedExecutable(executable, Finder(program, inputs, names), compilers)
