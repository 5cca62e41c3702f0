"""The structure of schedules: how many kernels there are, and what reaches memory."""

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from ngraph.schedule.ir import Product

N, F, H = ng.make_axis(96, "N"), ng.make_axis(200, "F"), ng.make_axis(320, "H")


def schedule(results):
    transformer = ngt.allocate_transformer("cpu", threads=2)
    return transformer.add_computation(ng.computation(results, "all")).executable.schedule


def products(plan):
    return [s for k in plan.kernels for s in k.stages if isinstance(s.core, Product)]


def test_an_elementwise_diamond_is_one_kernel_without_temporaries():
    x, y = ng.placeholder([N, F]), ng.placeholder([F, N])
    shared = ng.tanh(x * y + 1)
    plan = schedule([ng.exp(shared) - shared, shared * 2])

    assert (len(plan.kernels), plan.arena_bytes) == (1, 0)


def test_bias_and_activation_are_the_epilogue_of_their_contraction():
    x = ng.placeholder([N, F])
    plan = schedule(ng.relu(ng.dot(x, ng.variable([F, H])) + ng.variable([H])))

    assert (len(plan.kernels), len(products(plan)), plan.arena_bytes) == (1, 1, 0)


@pytest.mark.parametrize("axes", [[N, H], [H, N]])
def test_softmax_is_one_kernel_whose_intermediates_stay_with_the_worker(axes):
    plan = schedule(ng.softmax(ng.placeholder(axes)))

    assert (len(plan.kernels), plan.arena_bytes) == (1, 0)


def test_a_weight_gradient_never_reaches_memory():
    x, error = ng.placeholder([N, F]), ng.placeholder([N, H])
    w = ng.variable([F, H])
    plan = schedule(optim.Adam().apply_gradients([(ng.dot(x, error), w)]))

    [update] = products(plan)
    assert {store.buffer.memory for store in update.stores} == {x for x in plan.state if x.shape}
    assert plan.arena_bytes < 1024


def test_a_deep_network_updates_every_weight_in_place():
    h = ng.placeholder([N, F])
    for layer in range(4):
        width = ng.make_axis(200, f"H{layer}")
        h = ng.tanh(ng.dot(h, ng.variable(h.axes.sample_axes() + width)))
    plan = schedule(optim.SGD(momentum=0.9)(ng.sum(h)))

    # Forward, backward without the first layer, and the weights' own.
    assert len(products(plan)) == 4 + 3 + 4
    assert all(N.length in x.shape or not x.shape for x in plan.offsets)
    # The three inner layers keep tanh's operand, for its slope, and its result. Two are cotangents.
    assert plan.arena_bytes // (N.length * 200 * 4) <= 2 * 3 + 2


def test_a_write_to_a_slice_does_not_copy_the_rest():
    w = ng.variable([F, H])
    plan = schedule(ng.assign(w[3], ng.placeholder([H])))

    assert [s.extents for k in plan.kernels for s in k.stages] == [(H.length,)]


def test_buffers_that_are_never_live_together_share_memory():
    G = ng.make_axis(F.length, "G")
    h, w = ng.placeholder([N, F]), ng.variable([F, G])
    for _ in range(10):
        h = ng.cast_axes(ng.dot(h, w), [N, F])

    assert schedule(h).arena_bytes == 2 * N.length * F.length * 4


def test_equal_expressions_are_computed_once_and_dead_ones_never():
    x, w = ng.placeholder([N, F]), ng.variable([F, H])
    plan = schedule(ng.sequential([ng.dot(ng.exp(x), w), ng.dot(x, w) + ng.dot(x, w)]))

    assert len(plan.kernels) == 1


def test_state_follows_the_layout_of_each_caller():
    transformer = ngt.allocate_transformer("cpu")
    start = np.arange(F.length * H.length).reshape(F.length, H.length)
    w = ng.variable([F, H], initial_value=start)
    by_rows, by_columns = ng.placeholder([F, H]), ng.placeholder([H, F])
    steps = [transformer.computation(ng.assign(w, w + x), x) for x in (by_rows, by_columns)]
    assert [step.executable.schedule.state[0].order for step in steps] == [(0, 1), (1, 0)]

    for _ in range(2):
        steps[0](start)
        steps[1](start.T)
    np.testing.assert_array_equal(transformer.get(w), 5 * start)


def test_the_reader_of_a_reshape_waits_for_all_of_it(backend):
    x = ng.placeholder({"B": 3, "A": 2})
    again = ng.unflatten(ng.cos(ng.flatten(ng.axes_with_order(x, x.axes[::-1]))))
    values = np.arange(6.0).reshape(3, 2)

    np.testing.assert_allclose(backend.computation(again, x)(values), np.cos(values.T), rtol=1e-6)
