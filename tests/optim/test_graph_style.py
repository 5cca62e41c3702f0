import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.optim import SGD, Adam

PAIR = ng.make_axis(2, "pair")


def scalar(value, dtype=np.float64, **kw):
    return ng.variable([], dtype, value, **kw)


def test_the_cost_is_summed_and_divided_by_the_batch(backend):
    batch, time = ng.make_axis(4, "N"), ng.make_axis(3, "REC")
    x = ng.placeholder([batch, time, PAIR])
    w = ng.variable([PAIR])
    data = np.arange(24.0).reshape(4, 3, 2)

    assert backend.computation(SGD(1.0)(w * x), x)(data) == 0
    assert_allclose(backend.get(w), -data.sum(axis=(0, 1)) / 4)


def test_the_batch_length_may_come_late(backend):
    batch = ng.make_axis(name="N")
    x, w = ng.placeholder([batch]), scalar(0)
    update = SGD(1.0)(w * x)
    batch.length = 3
    backend.computation(update, x)([1, 2, 6])
    assert_allclose(backend.get(w), -3, rtol=1e-15)


def test_positional_variables(backend):
    w = ng.variable(initial_value=[[1.0, 2.0]])
    backend.computation(Adam(0.5, gradient_clip_norm=1.0)(w * w))()
    assert_allclose(backend.get(w), [[0.5, 1.5]], rtol=1e-6)


def test_all_gradients_see_the_old_values(backend):
    a, b = scalar(2), scalar(3)
    backend.computation(SGD(1.0)(a * b))()
    assert (backend.get(a), backend.get(b)) == (-1, 1)


def test_the_cost_listed_after_the_update_is_that_before_it(backend):
    w = scalar(3)
    cost = w * w
    step = backend.computation(ng.sequential([SGD(0.25)(cost), cost]))
    assert [step(), step()] == [9, 2.25]


def test_two_updates_in_a_sequential_make_two_steps(backend):
    w = scalar(4)
    optimizer = SGD(lambda n: 0.25 / (1 + n), momentum=0.5)
    backend.computation(ng.sequential([optimizer(w * w), optimizer(w * w)]))()
    # m = 8 and w = 4 - 8/4; then m = 8/2 + 4 and w = 2 - 8/8.
    assert backend.get(w) == 1
    assert backend.get(optimizer.get_slot(w, "m")) == 8
    assert backend.get(optimizer.step) == 2


def test_two_updates_of_one_cost_use_its_gradient_twice(backend):
    w = scalar(4)
    cost, optimizer = w * w, SGD(0.125)
    backend.computation(ng.sequential([optimizer(cost), optimizer(cost)]))()
    assert (backend.get(w), backend.get(optimizer.step)) == (2, 2)


def test_a_write_inside_the_cost_is_kept(backend):
    w = scalar(100)
    backend.computation(SGD(0.25)(ng.sequential([ng.assign(w, 4), w * w])))()
    assert backend.get(w) == 2


def test_only_the_listed_variables_move_and_each_moves_once(backend):
    a, b = scalar(2), scalar(3)
    backend.computation(SGD(1.0)(a * b, variables=[a, a]))()
    assert (backend.get(a), backend.get(b)) == (-1, 3)


def test_a_gradient_of_none_skips_decay_clipping_and_slots(backend):
    a, b = scalar(2), scalar(8)
    optimizer = SGD(0.5, momentum=0.9, weight_decay=1.0, weight_clip_value=4.0)
    backend.computation(optimizer.apply_gradients([(1.0, a), (None, b)]))()
    assert (backend.get(a), backend.get(b)) == (0.5, 8)
    assert list(optimizer.vars()) == ["step", f"slots/{a.name}/m"]


def test_gradients_are_matched_by_axis_name(backend):
    other = ng.make_axis(2, "other")
    w = ng.variable([PAIR, other])
    gradient = ng.constant([[1, 2], [3, 4]], [other, PAIR])
    backend.computation(SGD(1.0).apply_gradients([(gradient, w)]))()
    assert_array_equal(backend.get(w), [[-1, -3], [-2, -4]])


def test_the_learning_rate_may_be_fed(backend):
    w, rate = scalar(0), ng.placeholder([])
    step = backend.computation(SGD(rate)(w), rate)
    step(0.5)
    step(2.0)
    assert backend.get(w) == -2.5


def test_a_stored_learning_rate_is_read_at_each_step(backend):
    w, rate = scalar(0), ng.persistent_tensor([], initial_value=1)
    optimizer = SGD(rate)
    backend.computation(ng.sequential([optimizer(w), ng.assign(rate, 4), optimizer(w)]))()
    assert backend.get(w) == -5


def test_a_schedule_counts_in_float64(backend):
    w = scalar(0)
    optimizer = SGD(lambda n: n / 3)
    backend.set(optimizer.step, 2**40 + 1)
    backend.computation(optimizer(w))()
    assert_allclose(backend.get(w), -(2**40 + 1) / 3, rtol=1e-15)
    assert backend.get(optimizer.step) == 2**40 + 2


@pytest.mark.parametrize(
    "selector",
    [
        lambda bias: "layer[0]",
        lambda bias: "*/b?as",
        lambda bias: lambda path, leaf: path.endswith("bias") and leaf is bias,
        lambda bias: iter([bias]),
    ],
    ids=["parent", "glob", "predicate", "variables"],
)
def test_no_decay(backend, selector):
    weight, bias = scalar(4), scalar(4)
    optimizer = SGD(weight_decay=0.25, decay_mode="unscaled", no_decay=selector(bias))
    paths = {"layer[0]/bias": bias, "layer[1]/weight": weight}
    backend.computation(optimizer(0 * weight * bias, paths))()
    assert (backend.get(weight), backend.get(bias)) == (3, 4)


def test_the_path_of_a_variable_is_its_name(backend):
    with ng.name_scope("undecayed") as scope:
        bias = scalar(4)
    weight = scalar(4)
    backend.computation(SGD(1.0, weight_decay=0.25, no_decay=scope.name)(0 * weight * bias))()
    assert (backend.get(weight), backend.get(bias)) == (3, 4)


def test_names_of_state_do_not_depend_on_the_open_scope():
    gc.collect()
    w, optimizer = scalar(0, name="stably_named"), Adam(amsgrad=True)
    with ng.name_scope("training"):
        optimizer(w * w)
    step, *slots = optimizer.vars().values()
    assert step.name.startswith("Adam/step")
    assert [x.name for x in slots] == [f"Adam/stably_named/{n}" for n in ("m", "v", "v_max")]
    assert all(x.is_persistent and not x.is_trainable for x in [step, *slots])
    assert step.dtype == np.int64


def test_replace_gives_a_copy_with_its_own_state():
    original = Adam(0.1, beta1=0.5, weight_decay=0.2)
    copy = original.replace(learning_rate=0.3)
    assert type(copy) is Adam
    assert copy.hyper_params == {**original.hyper_params, "learning_rate": 0.3}
    assert original.hyper_params["learning_rate"] == 0.1
    assert copy.step is not original.step
    with pytest.raises(TypeError):
        original.hyper_params["beta1"] = 0.0
