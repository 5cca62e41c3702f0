"""What transforms compile to: sizes of graphs, where contractions go, and what reaches memory."""

import math

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import ir
from ngraph.schedule.ir import Kernel, Repeat, RepeatWhile, all_steps

N, F, H = ng.make_axis(16, "N"), ng.make_axis(24, "F"), ng.make_axis(32, "H")
G = ng.make_axis(H.length, "G")


def compiled(transformer, results):
    return transformer.add_computation(ng.computation(results, "all"))


def schedule(results):
    return compiled(ngt.allocate_transformer("cpu", threads=1), results).executable.schedule


def nodes_of(function, primitive):
    return [node for node in function.nodes if isinstance(node.primitive, primitive)]


def size(function):
    bodies = [body for node in nodes_of(function, ir.Control) for body in node.primitive.bodies]
    return len(function.nodes) + sum(map(size, bodies))


def rnn_gradients(length):
    T = ng.make_axis(length, "T")
    u, w = ng.variable([F, H]), ng.variable([H, G])

    def cell(h, x):
        h = ng.tanh(ng.dot(x, u) + ng.rename(ng.dot(h, w), {G: H}))
        return h, h

    states = ng.scan(cell, ng.zeros([N, H]), ng.placeholder([T, N, F]), axis=T)[1]
    cost = ng.sum(ng.square(states), out_axes=())
    return [ng.deriv(cost, u), ng.deriv(cost, w)]


def while_gradient(max_steps):
    x = ng.placeholder([])
    return ng.deriv(ng.while_loop(lambda y: y < 9, lambda y: y * x, x, max_steps), x)


def mapped(length):
    return ng.vmap(lambda x: ng.sum(ng.tanh(x)))(ng.placeholder([ng.make_axis(length, "T"), F]))


@pytest.mark.parametrize("build", [rnn_gradients, while_gradient, mapped])
def test_the_size_of_the_program_does_not_depend_on_the_trip_count(backend, build):
    few, many = (compiled(backend, build(length)).program.function for length in (10, 1000))

    assert size(few) == size(many)


def test_the_backward_pass_is_a_scan_and_each_weight_gradient_one_contraction_outside(backend):
    function = compiled(backend, rnn_gradients(7)).program.function
    forward, backward = (node.primitive for node in nodes_of(function, ir.Scan))
    outside = [node for node in nodes_of(function, ir.Contract) if len(node.shape) == 2]

    assert (forward.reverse, backward.reverse) == (False, True)
    assert [node.size for node in nodes_of(backward.bodies[0], ir.Contract)] == [N.length * 32]
    assert sorted(node.size for node in outside) == [24 * 32, 32 * 32]
    assert all(7 in x.shape for node in outside for x in node.inputs)


def test_vmap_makes_a_loop_only_if_elements_take_different_branches(backend):
    xs, flag = ng.placeholder([N]), ng.placeholder([])
    shared = ng.vmap(lambda x: ng.cond(flag, ng.sin, ng.cos, x))(xs)
    own = ng.vmap(lambda x: ng.cond(x, ng.sin, ng.cos, x))(xs)

    loops = [nodes_of(compiled(backend, y).program.function, ir.Scan) for y in (shared, own)]
    assert list(map(len, loops)) == [0, 1]


@pytest.mark.parametrize("in_a_scan", [False, True])
def test_remat_needs_a_smaller_arena(in_a_scan):
    rows = ng.make_axis(256, "N")

    def arena(wrap):
        w = ng.variable([H, G])

        @wrap
        def block(h):
            for _ in range(6):
                h = ng.tanh(ng.rename(ng.dot(h, w), {G: H}))
            return h

        h = ng.placeholder([rows, H])
        if in_a_scan:
            h = ng.scan(lambda h, _: (block(h), None), h, length=6)[0]
        else:
            for _ in range(6):
                h = block(h)
        return schedule(ng.deriv(ng.sum(h, out_axes=()), w)).arena_bytes

    assert arena(ng.remat) < arena(lambda f: f) * 0.6


def looped(kind, step, init):
    if kind == "scan":
        return ng.scan(lambda c, n: (step(c, n), None), init, ng.arange(ng.make_axis(5, "S")))[0]
    start = ng.constant(0, dtype=np.int32), init
    return ng.while_loop(lambda c: c[0] < 5, lambda c: (c[0] + 1, step(c[1], c[0])), start)[1]


@pytest.mark.parametrize("kind", ["scan", "while_loop"])
@pytest.mark.parametrize("kept_in", ["carry", "variable"])
def test_put_into_a_cache_in_a_loop_touches_one_row(kind, kept_in):
    T = ng.make_axis(1000, "T")
    cache, row = ng.variable([T, H]), ng.placeholder([H])

    def step(total, n):
        cache.value = ng.put(cache, T, n, row + total)
        return total + ng.take(cache, T, n // 2)

    if kept_in == "carry":
        plan = schedule(looped(kind, lambda c, n: ng.put(c, T, n, row + ng.take(c, T, n)), cache))
    else:
        plan = schedule(looped(kind, step, row))
    [loop] = [step for step in plan.steps if isinstance(step, Repeat | RepeatWhile)]
    kernels = [step for step in all_steps(loop.bodies[0]) if isinstance(step, Kernel)]

    assert max(math.prod(stage.extents) for k in kernels for stage in k.stages) == H.length
    if kept_in == "variable":
        assert plan.arena_bytes < T.length * H.length
