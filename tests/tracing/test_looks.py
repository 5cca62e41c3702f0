import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.transformers import known_values
from ngraph_cpu import CPUTransformer
from ngraph_numpy import interpreter

X = np.array([[1.0, -2.0, 3.0], [0.5, 0.0, -1.0]], np.float32)


@pytest.fixture
def exponentials(monkeypatch):
    """Counts the `exp`s that the interpreter works out."""
    calls, evaluate = [], interpreter.evaluate

    def counting(node, *operands):
        calls.extend([node] * ("exp" in str(node)))
        return evaluate(node, *operands)

    monkeypatch.setattr(interpreter, "evaluate", counting)
    return calls


@pytest.fixture
def no_native_code(monkeypatch):
    monkeypatch.setattr(CPUTransformer, "_executable", None)


def test_a_plain_array_is_positional(no_native_code):
    assert_array_equal(np.asarray(ng.relu(X)), np.maximum(X, 0))
    assert_allclose(np.asarray(ng.softmax(X)), np.exp(X) / np.exp(X).sum(-1, keepdims=True), 1e-6)
    assert_array_equal(np.asarray(ng.sum(X, axis=0)), X.sum(0))
    assert ng.exp(X.astype(np.float64)).dtype == np.float64
    assert ng.add([1, 2], 1).tolist() == [2, 3]
    assert ng.zeros_like(X).shape == (2, 3)


def test_an_array_that_gets_names_is_float32_as_released():
    axes = [ng.make_axis(2), ng.make_axis(3)]
    assert ng.cast_axes(X.astype(np.float64), axes).dtype == np.float32
    assert (ng.sqrt(np.float64(2)) * ng.placeholder(axes)).dtype == np.float32


def test_python_takes_the_value(no_native_code):
    total = ng.sum(X)
    assert (float(total), int(total), total.item(), bool(total)) == (1.5, 1, 1.5, True)
    assert not ng.sum(X) > 2
    assert f"{total:.2f} {total}" == "1.50 1.5"
    assert str(ng.relu(X)) == str(np.maximum(X, 0))
    assert repr(ng.relu(X[0])) == "Op([1., 0., 3.], dtype=float32)"
    assert "abc"[ng.argmax(X[0])] == "c"
    assert [row.tolist() for row in ng.negative(X)] == (-X).tolist()
    assert_array_equal(np.from_dlpack(ng.negative(X)), -X)
    assert float(ng.exp(0.0)) == 1


def test_many_elements_have_no_one_truth():
    with pytest.raises(ValueError, match=r"needs one element.*has 6\nFix: use `.any"):
        bool(ng.relu(X))
    with pytest.raises(TypeError, match="needs one element"):
        float(ng.relu(X))


def test_a_value_is_apart_from_the_arrays_around_it():
    given = X.copy()
    y, is_same = ng.negative(given), ng.negative(-X) == given
    given[:] = 0
    np.asarray(y)[:] = 7
    assert_array_equal(np.asarray(y), -X)
    assert np.asarray(is_same).all()


def test_a_mask_with_a_value_selects():
    y = ng.negative(X)
    assert y[y > 0].tolist() == [2, 1]
    assert y[:, : ng.argmax(X[0])].shape == (2, 2)


def test_graphs_stay_symbolic():
    named = ng.constant(X, [ng.make_axis(2), ng.make_axis(3)]) * 2
    fed = ng.positional(ng.placeholder([ng.make_axis(2)]))
    for op in (named, ng.sum(named), fed):
        with pytest.raises(TypeError, match="has none until it runs"):
            np.asarray(op)
        assert op and str(op).startswith("<")
        assert op == op and (op == op + 0).__bool__() is False


def test_equality_is_identity_for_storage_and_value_for_arrays():
    a, b = ng.variable(initial_value=1.0), ng.variable(initial_value=1.0)
    assert a != b and a in [b, a] and a not in [b]
    assert np.asarray(a == b)
    assert ng.sum(X) == 1.5 and ng.sum(X) == ng.sum(X) and a + 0 == b + 0
    nan = ng.sum(X) * np.nan
    assert nan != nan


WRITES = {
    "value": lambda w: setattr(w, "value", 5.0),
    "jit": lambda w: ng.jit(lambda: ng.assign(w, 5.0))(),
    "computation": lambda w: ng.default_transformer().computation(ng.assign(w, 5.0))(),
    "optimizer": lambda w: ng.optim.SGD(1.0).update([w], [np.float32(-4)]),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_change_of_storage_is_an_error(default, write):
    w, other = ng.variable(initial_value=1.0, name="weight"), ng.variable(initial_value=2.0)
    early, seen, apart, compared = w * X, w * 3, other * 3, w == 1
    assert float(seen) == 3 and float(early.sum()) == 1.5
    write(w)
    for op in (early, early + 1, compared):
        with pytest.raises(ValueError, match=r"weight\w* has changed since"):
            np.asarray(op)
    assert str(early).endswith("out of date>")
    assert (float(seen), float(seen + 1), float(apart), float(w * 3), float(w)) == (3, 4, 6, 15, 5)


def test_an_op_belongs_to_the_transformer_that_it_read():
    w = ng.variable(initial_value=1.0)
    with ngt.make_transformer().as_default():
        w.value = 2
        y = w * 2
    with pytest.raises(ValueError, match="another transformer was the default"):
        float(y)


def test_an_op_that_writes_is_not_run_by_a_look():
    w = ng.variable(initial_value=1.0)
    with pytest.raises(TypeError, match="It writes storage"):
        float(ng.sequential([ng.assign(w, 2), w]))
    assert w.value == 1


def test_a_value_is_computed_once(exponentials):
    shared = ng.exp(X)
    for op in (shared + 1, shared * 2, shared, shared):
        np.asarray(op)
    assert len(exponentials) == 1


def test_a_loop_runs_once_for_all_its_results(exponentials):
    last, every = ng.scan(lambda c, x: (ng.exp(c) * 0 + x, c), ng.sum(X), ng.negative(X[0]))
    assert (float(last), every.tolist(), len(exponentials)) == (-3, [1.5, -1, 2], 3)


def test_a_long_loop_takes_linear_time_and_bounded_memory(exponentials, monkeypatch):
    monkeypatch.setattr(known_values, "_LEAST_ROOM", 0)
    x = ng.negative(np.zeros(1000))
    for _ in range(200):
        x = ng.exp(-x)
        np.asarray(x)
    assert len(exponentials) == 200
    assert known_values.known_values._recent_bytes <= 8 * 8000
    assert_allclose(np.asarray(x), 0.5671432904)
    del x
    gc.collect()
    assert known_values.known_values._recent_bytes == 0


def test_a_draw_stays_what_it_was_seen_to_be():
    noise = ng.normal((50,))
    assert_array_equal(np.asarray(noise * 2), np.asarray(noise) * 2)
    assert not np.array_equal(np.asarray(ng.normal((50,))), np.asarray(noise))


def test_a_seed_fixes_draws_in_any_order_of_looks():
    ng.seed(3)
    a, b = ng.uniform((4,)), ng.uniform((4,))
    ng.seed(3)
    c, d = ng.uniform((4,)), ng.uniform((4,))
    assert d.tolist() == b.tolist() != a.tolist() == c.tolist()


def test_an_index_outside_is_an_index_error():
    with pytest.raises(IndexError, match="index 7 is outside"):
        np.asarray(ng.negative(X)[ng.add([6], 1)])


def test_a_jitted_function_takes_eager_ops_as_arrays(default):
    w, traces = ng.variable(initial_value=0.0), []

    @ng.jit
    def step(x):
        traces.append(x)
        w.value += x.sum()
        return w

    assert step(X) == 1.5 and step(ng.relu(X)) == 6 and len(traces) == 1
    assert step(w * ng.numpy.asarray(X)) == 15 and w.value == 15


def test_derivatives_reach_storage_through_a_jitted_function():
    w = ng.variable(initial_value=2.0)
    assert float(ng.deriv(ng.jit(lambda x: (x * x).sum())(w * X), w)) == 4 * (X * X).sum()


def test_a_transform_of_eager_ops_compiles_nothing(no_native_code):
    assert_array_equal(np.asarray(ng.grad(lambda x: (x * x).sum())(ng.negative(X))), -2 * X)


def test_an_optimizer_takes_eager_gradients(default):
    w = ng.variable(initial_value=np.ones(3))
    gradients = ng.grad(lambda x: (x @ w).sum(), [w])(ng.negative(X))
    ng.optim.SGD(1.0).update([w], gradients)
    assert_array_equal(w.value, 1 + X.sum(0))


def test_a_trace_sees_only_values_that_cannot_change(default):
    fixed, w = ng.sum(X), ng.variable(initial_value=1.0)
    assert ng.jit(lambda x: x * float(fixed))(2.0) == 3
    for op in (w, w * 2, ng.sum(ng.normal((2,)))):
        with pytest.raises(TypeError, match="disable_jit"):
            ng.jit(lambda x, op=op: x * float(op))(2.0)


def test_storage_starts_from_an_eager_op():
    assert_array_equal(ng.variable(initial_value=ng.relu(X)).value, np.maximum(X, 0))


def test_arange_and_eye():
    assert ng.arange(2, 9, 3).tolist() == [2, 5, 8] and ng.arange(2, 0).tolist() == []
    assert ng.arange(1, 0, -0.25).tolist() == [1, 0.75, 0.5, 0.25]
    assert ng.arange(2, 4, np.float64).dtype == ng.arange(2, np.float64).dtype == np.float64
    assert ng.arange(2**31, 2**31 + 1).tolist() == [2**31]
    assert_array_equal(np.asarray(ng.eye(2, 3, 1)), np.eye(2, 3, 1, np.float32), strict=True)


def test_a_number_stays_weak_as_an_argument(default):
    root = ng.numpy.sqrt(2)
    for transform in (ng.jit, ng.remat):
        assert transform(lambda scale: scale * X)(root).dtype == np.float32


def test_an_array_that_joins_a_graph_leaves_it_one(default):
    w, calls = ng.variable(initial_value=np.ones(3)), ng.persistent_tensor(initial_value=0)

    @ng.jit
    def f(x):
        calls.value += 1
        return (x * w).sum()

    for x in (
        ng.ones(3) * X[0],
        ng.reshape(X[0], 3),
        X[0] @ ng.eye(3),
        ng.ones(3)[[0, 1, 2]] * X[0],
    ):
        step = default.computation(ng.deriv(f(x), w))
        calls.value = 0
        assert_array_equal([step(), step()], [X[0]] * 2)
        assert calls.value == 2


def test_results_for_eager_ops_are_eager_ops(default):
    step = ng.jit(lambda u, n, scale: u * n * scale, static_argnums=1)
    assert step(step(ng.numpy.ones(2), 2, scale=3).at[0].set(0), 2, scale=1).tolist() == [0, 12]


def test_a_test_of_a_graph_is_not_always_true():
    named = ng.variable({"a": 3})
    for test in (np.allclose(named, 99), np.any(named), 1 - ng.all(named)):
        with pytest.raises(TypeError, match="needs a value"):
            bool(test)


def test_a_draw_that_was_seen_is_the_same_in_compiled_code(default):
    seen, unseen = ng.normal((9,)), ng.normal((9,))
    value, f = np.asarray(seen), ng.jit(lambda: (seen + 0, unseen + 0))
    (first, one), (second, other) = f(), f()
    assert_allclose([first, second], [value] * 2, atol=1e-6)
    assert not np.array_equal(one, other)


def test_a_copy_keeps_the_value_of_storage(default):
    w = ng.variable(initial_value=np.ones(3))
    copies = w.copy(), np.copy(w), ng.numpy.array(w * 1)
    w.value = 0
    assert [ng.jit(lambda x=x: (x - w).sum())() for x in copies] == [3, 3, 3]
    assert ng.grad(lambda x: x.copy() * 2)(1.0) == 2


def test_a_mask_of_storage_is_not_kept_for_other_values(default):
    w = ng.variable(initial_value=[1, -1, 2])
    total = w[w > 0].sum()
    f = ng.jit(lambda: total)
    w.value = [2, -5, 2]
    assert f() == 4
    w.value = [-1, 5, -1]
    with pytest.raises(ValueError, match="a mask has changed"):
        f()


def test_graph_programs_print_and_promote_as_released():
    w, axis = ng.variable(initial_value=np.ones(3)), ng.make_axis(2)
    ngt.make_transformer().computation(ng.assign(w, 2))()
    assert str(w).startswith("<") and f"{w.sum()}".startswith("<")
    assert (ng.placeholder([axis]) * ng.mean(np.ones(3))).dtype == np.float32
    assert ng.one_hot(np.arange(2), axis).axes[0] == ng.stack([1.0, np.array(2.0)], axis).axes[0]


def test_numpy_takes_over_only_outside_a_trace():
    x = ng.numpy.linspace(0, 1, 3)
    assert np.where(x > 0.5, "hi", "lo").tolist() == ["lo", "lo", "hi"]
    assert np.pad(x, 1, "mean").tolist() == [0.5, 0, 0.5, 1, 0.5]
    with ng.disable_jit(), pytest.raises(TypeError, match="is traced"):
        ng.grad(lambda x: np.add.reduce(x))(X[0])


def test_everyday_methods_of_arrays(tmp_path):
    x = ng.negative(X)
    assert round(x.astype(float).sum() / 7, 2) == -0.21 and 2 in x and 7 not in x and x.nbytes == 24
    assert x.clip(min=0).astype(int, copy=False).tolist() == [[0, 2, 0], [0, 0, 1]]
    assert pickle.loads(pickle.dumps(x)).tolist() == (-X).tolist()
    assert repr(ng.arange(2, 4)) == "Op([2, 3], dtype=int32)"
    ng.save(tmp_path / "x.safetensors", {"x": x})
    ng.load(tmp_path / "x.safetensors", loaded := {"x": np.zeros_like(X)})
    assert_array_equal(loaded["x"], -X)
    with pytest.raises(ValueError):
        ng.load(tmp_path / "x.safetensors", {"x": x})
