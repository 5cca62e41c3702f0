"""From the tensor IR to the kernel IR: fusion, in-place updates, layouts, regions and memory."""

import functools
from collections.abc import Callable, Set
from typing import Any

from ngraph.ir import Program
from ngraph.ir.passes import Pass, is_verifying, run_passes
from ngraph.ir.passes.merge import merge_equal_nodes
from ngraph.schedule.fusion import schedule_function
from ngraph.schedule.ir import Buffer, Schedule, Step
from ngraph.schedule.layout import choose_layouts
from ngraph.schedule.memory import plan_memory
from ngraph.schedule.regions import form_regions
from ngraph.schedule.relayout import put_features_last
from ngraph.schedule.rewrites.assembly import assemble_parts
from ngraph.schedule.rewrites.blockwise import compute_blockwise
from ngraph.schedule.rewrites.grouped import group_products
from ngraph.schedule.rewrites.moments import variance_from_moments
from ngraph.schedule.rewrites.narrowing import widen_last
from ngraph.schedule.rewrites.padding import pad_before_windows
from ngraph.schedule.rewrites.split import split_long_reductions
from ngraph.schedule.target import Target
from ngraph.schedule.verify import verify

__all__ = ["Schedule", "Target", "make_schedule", "passes_for"]


Grouping = Callable[[list[Step], Set[Buffer], Target], list[Step]]


def passes_for(target: Target) -> list[Pass]:
    def bound(own: Callable[..., Any]) -> Pass:
        return functools.update_wrapper(functools.partial(own, target=target), own)

    passes = [bound(split_long_reductions), assemble_parts, pad_before_windows]
    passes += [bound(widen_last)] * bool(target.matrix_units)
    if target.sibling_reductions > 1:
        passes[:1] = bound(variance_from_moments), passes[0], merge_equal_nodes
    has_both = target.has_cpu_kernels or target.multiprocessors > 0
    return [bound(group_products), bound(compute_blockwise)] * has_both + passes


def make_schedule(program: Program, target: Target, group: Grouping = form_regions) -> Schedule:
    """`group` puts the stages into kernels, given the buffers that outlive the step."""
    program = run_passes(program, passes_for(target))
    arguments = [Buffer.like(node).pinned() for node in program.arguments]
    state = [x.pinned() if target.pins_state else x for x in map(Buffer.like, program.state)]
    for buffer, order in zip(state, program.layouts):
        buffer.order = order or buffer.order
    results = [Buffer.like(node).pinned() for node in program.results]
    targets = [*results, *(state[n] for n in program.written)]
    steps = schedule_function(
        program.function, arguments + state, targets, target, program.early_checks()
    )
    steps = put_features_last(steps, arguments, target)
    choose_layouts(steps, [*arguments, *state, *results], target)
    steps = group(steps, {*arguments, *state, *results}, target)
    memory = plan_memory(steps, {*arguments, *state, *results})
    schedule = Schedule(steps, arguments, state, results, *memory)
    if is_verifying():
        verify(schedule)
    return schedule
