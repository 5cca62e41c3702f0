"""What the cpu back end makes of a step: how much it visits, and what it copies."""

import math

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim

ROW, WIDTH, N = ng.make_axis(100_003, "row"), ng.make_axis(16, "width"), ng.make_axis(32, "N")
LAZY = optim.Adam(sparse="lazy")


def schedule(step):
    transformer = ngt.allocate_transformer("cpu", threads=2)
    return transformer.add_computation(ng.computation(step, "all")).executable.schedule


def sizes(kernel):
    return [math.prod(stage.extents) for stage in kernel.stages]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "optimizer",
    [
        optim.SGD(),
        optim.Adagrad(gradient_clip_norm=1.0),
        LAZY,
        optim.SGLD(0.1),
        optim.LossScale(LAZY),
        optim.MultiOptimizer([("*", LAZY)]),
    ],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_a_step_on_rows_neither_visits_nor_copies_the_table(optimizer, dtype):
    table = ng.variable([ROW, WIDTH], dtype)
    rows = ng.take(table, ROW, ng.placeholder([N], np.int32))
    plan = schedule(optimizer.replace()(ng.square(rows - 1)))

    assert max(max(sizes(kernel)) for kernel in plan.kernels) <= N.length * WIDTH.length
    # One int32 for each row finds the repeats. Only the listed ones are touched.
    assert plan.arena_bytes < 4 * ROW.length + 2**15


def test_the_same_in_a_traced_function():
    table = ng.variable(initial_value=np.zeros((ROW.length, WIDTH.length)))
    optimizer = optim.LossScale(LAZY.replace())

    @ng.jit
    def step(ids):
        gradient = ng.grad(lambda: optimizer.scale_loss(ng.square(table[ids] - 1).sum()), [table])
        optimizer.update([table], gradient())
        return ids

    plan = schedule(step(ng.positional(ng.placeholder([N], np.int32))))
    assert max(max(sizes(kernel)) for kernel in plan.kernels) <= N.length * WIDTH.length
    assert plan.arena_bytes < 4 * ROW.length + 2**15


@pytest.mark.parametrize("optimizer", [optim.Adam(), optim.AdamW(), optim.LossScale(optim.Adam())])
def test_dense_adam_is_one_pass_in_place(optimizer):
    w, g = ng.variable([ROW, WIDTH]), ng.placeholder([ROW, WIDTH])
    plan = schedule(optimizer.replace().apply_gradients([(g, w)]))

    large = [s for k in plan.kernels for s in k.stages if math.prod(s.extents) >= ROW.length]
    # LossScale has to look at the whole gradient first.
    assert len(large) == 1 + isinstance(optimizer, optim.LossScale)
    assert {store.buffer.memory for store in large[-1].stores} == {x for x in plan.state if x.shape}
    assert plan.arena_bytes < 2**12
