"""From the tensor IR to the kernel IR: fusion, in-place updates, layouts, regions and memory."""

import functools
from collections.abc import Callable, Set

from ngraph.compiler.ir import Program
from ngraph.compiler.kernels.fusion import schedule_function
from ngraph.compiler.kernels.ir import Buffer, Schedule, Step
from ngraph.compiler.kernels.layout import choose_layouts
from ngraph.compiler.kernels.memory import plan_memory
from ngraph.compiler.kernels.regions import form_regions
from ngraph.compiler.kernels.relayout import put_features_last
from ngraph.compiler.passes import Pass, run_passes
from ngraph.compiler.passes.padding import pad_before_windows
from ngraph.compiler.passes.split import split_long_folds
from ngraph.compiler.target import Target

__all__ = ["Schedule", "Target", "make_schedule", "passes_for"]


Grouping = Callable[[list[Step], Set[Buffer], Target], list[Step]]


def passes_for(target: Target) -> list[Pass]:
    split = functools.partial(split_long_folds, target=target)
    return [functools.update_wrapper(split, split_long_folds), pad_before_windows]


def make_schedule(program: Program, target: Target, group: Grouping = form_regions) -> Schedule:
    """`group` puts the stages into kernels, given the buffers that outlive the step."""
    program = run_passes(program, passes_for(target))
    arguments = [Buffer.like(node).pinned() for node in program.arguments]
    state = [x.pinned() if target.pins_state else x for x in map(Buffer.like, program.state)]
    results = [Buffer.like(node).pinned() for node in program.results]
    targets = [*results, *(state[n] for n in program.written)]
    steps = schedule_function(program.function, arguments + state, targets, program.early_checks())
    steps = put_features_last(steps, arguments, target)
    choose_layouts(steps, [*arguments, *state, *results], target)
    steps = group(steps, {*arguments, *state, *results}, target)
    offsets, arena_bytes = plan_memory(steps, {*arguments, *state, *results})
    return Schedule(steps, arguments, state, results, offsets, arena_bytes)
