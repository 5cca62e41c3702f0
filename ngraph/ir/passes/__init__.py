"""Pure functions from tensor IR to tensor IR. A node that no output reaches is dead."""

import dataclasses
import os
from collections.abc import Callable, Sequence

from ngraph.ir import Function, Program
from ngraph.ir.passes.merge import merge_equal_nodes
from ngraph.ir.passes.prune import prune
from ngraph.ir.passes.simplify import simplify
from ngraph.ir.passes.verify import verify

Pass = Callable[[Function], Function]

STANDARD_PASSES: tuple[Pass, ...] = (simplify, merge_equal_nodes, prune)


def is_verifying() -> bool:
    return os.environ.get("NGRAPH_VERIFY", "") not in ("", "0")


def run_passes(program: Program, passes: Sequence[Pass]) -> Program:
    """Apply `passes` in order. With NGRAPH_VERIFY set, check the IR before and after each."""
    function = program.function
    if verifying := is_verifying():
        verify(function, "lowering")
    for transform in passes:
        function = transform(function)
        if verifying:
            verify(function, transform.__name__, like=program.function)
    return dataclasses.replace(program, function=function)
