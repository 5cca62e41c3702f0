"""Copies of tensors in another layout, where that is quicker than reading them as they are."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open
from ngraph.schedule import costs
from ngraph.schedule.ir import (
    Access,
    Buffer,
    Expr,
    Kernel,
    Literal,
    Load,
    Nested,
    Product,
    Stage,
    Step,
    Store,
    subexpressions,
    uses,
)
from ngraph.schedule.target import Target
from ngraph.util.source import Source


def invariants_of(loop: Nested) -> set[Buffer]:
    return {x.memory for x in loop.inputs} - {x.memory for x in loop.outputs}


def _repeated_factors(step: Kernel | Nested) -> Iterator[tuple[Stage, Load]]:
    """The factors with a product's columns that each tile, or each step, reads in full."""
    for n, stage in enumerate(step.stages if isinstance(step, Kernel) else step.bodies[0]):
        if isinstance(stage, Stage) and isinstance(stage.core, Product):
            [factor] = (x for x in stage.core.factors if stage.order[-1] in x.dims)
            if isinstance(step, Nested):
                if factor.buffer.memory in invariants_of(step):
                    yield stage, factor
            elif step.loops and any(loop.dims[n] not in factor.dims for loop in step.loops):
                written = {x.memory for x, writes in uses(step) if writes}
                if factor.buffer.memory not in written:
                    yield stage, factor


def copy_repeated_factors(step: Kernel | Nested, target: Target) -> list[Stage]:
    """Stages to run before `step`, after which its products need not pack the same factor anew.

    A copy has its columns innermost, and filled up with zeros to whole vectors.
    """
    copies: list[Stage] = []
    for stage, factor in _repeated_factors(step):
        assert stage.core is not None
        column, lanes = stage.order[-1], target.lanes(factor.dtype)
        dims = sorted(factor.dims, key=lambda d: (d == column, d >= stage.rank, d))
        extents = tuple(stage.extents[dim] for dim in dims)
        is_ready = factor.address.step(column) == 1 and extents[-1] % lanes == 0
        if (
            is_ready
            or is_open(*extents)
            or factor.buffer.is_copy
            or math.prod(extents) > math.prod(factor.buffer.shape)
        ):
            continue
        shape = (*extents[:-1], -(-extents[-1] // lanes) * lanes)
        copy, index = (
            Buffer(factor.buffer.node, shape, factor.dtype, is_copy=True),
            tuple(map(Affine.of, range(len(dims)))),
        )
        copy.pinned()
        own = [index[dims.index(d)] if d in dims else Affine() for d in range(len(stage.extents))]
        fills: list[tuple[tuple[int, ...], Expr]] = [
            (extents, dataclasses.replace(factor, index=tuple(i.at(own) for i in factor.index)))
        ]
        if shape != extents:
            fills.insert(0, (shape, Literal(factor.dtype, (), np.zeros((), factor.dtype))))
        for lengths, value in fills:
            store = Store(copy.dtype, (value,), copy, index)
            copies.append(
                Stage(lengths, len(dims), None, [store], tuple(range(len(dims))), stage.sources)
            )
        load = Load(factor.dtype, (), copy, tuple(map(Affine.of, dims)))
        args = tuple(load if x is factor else x for x in stage.core.args)
        stage.core = dataclasses.replace(stage.core, args=args)
        if isinstance(step, Nested):
            step.inputs.append(copy)
    return copies


def _summed_against_weights(
    steps: list[Step], arguments: Sequence[Buffer]
) -> dict[Buffer, set[int]]:
    """The dims of each buffer that some later product sums over, with a factor that is no data."""
    data, weighted = set(arguments), {}
    for step in steps:
        if isinstance(step, Stage) and isinstance(step.core, Product):
            weighted[step] = [x for x in step.core.factors if x.buffer.memory in data]
        if any(x.memory in data for x, writes in uses(step) if not writes):
            data.update(x.memory for x, writes in uses(step) if writes)
    summed: dict[Buffer, set[int]] = defaultdict(set)

    def mark(loads: Iterable[Access], dims: set[int]) -> None:
        for load in loads:
            summed[load.buffer] |= {
                n for n, i in enumerate(load.index) if dims.intersection(i.dims)
            }

    for stage in (step for step in reversed(steps) if isinstance(step, Stage)):
        dims = {
            d for store in stage.stores for n in summed[store.buffer] for d in store.index[n].dims
        }
        mark((x for x in subexpressions(stage.stores) if isinstance(x, Load)), dims)
        if len(weighted.get(stage, ())) == 1:
            mark(weighted[stage], set(range(stage.rank, len(stage.extents))))
    return summed


def put_features_last(steps: list[Step], arguments: Sequence[Buffer], target: Target) -> list[Step]:
    """Transpose the large arguments that have the batch last.

    Layouts spread from the arguments, and with the batch outermost tiles can stay in the cache.
    """
    least = costs.Costs(target).copied_elements
    large = [x for x in arguments if len(x.shape) > 1 and math.prod(x.shape) > least + 1]
    stages = [step for step in steps if isinstance(step, Stage)]
    summed = _summed_against_weights(steps, arguments) if large else {}
    copies: list[Step] = []
    for argument in large:
        dims = [dim for dim, length in enumerate(argument.shape) if length > 1]
        if not (features := summed.get(argument)) or dims[-1] in features:
            continue
        order = sorted(
            range(len(argument.shape)), key=lambda dim: (dim in features, dim != dims[-1])
        )
        copy = Buffer(argument.node, argument.shape, argument.dtype, tuple(order))
        sources: set[Source] = set()
        for stage in stages:
            for load in stage.accesses:
                if load.buffer is argument:
                    load.buffer, sources = copy, sources or set(stage.sources)
        index = tuple(Affine.of(dims.index(d)) if d in dims else Affine() for d in sorted(order))
        store = Store(copy.dtype, (Load(copy.dtype, (), argument, index),), copy, index)
        extents = tuple(argument.shape[dim] for dim in dims)
        copies.append(Stage(extents, len(dims), None, [store], sources=sources))
    return copies + steps
