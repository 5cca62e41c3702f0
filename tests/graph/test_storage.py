import numpy as np
import pytest

import ngraph as ng

A, B = ng.make_axes({"A": 2, "B": 3})


def test_each_kind_of_storage_has_its_flags():
    ops = [f(()) for f in (ng.variable, ng.persistent_tensor, ng.placeholder, ng.temporary)]
    ops.append(ng.constant(1))
    assert [op.is_trainable for op in ops] == [1, 0, 0, 0, 0]
    assert [op.is_input for op in ops] == [1, 1, 1, 0, 0]
    assert [op.is_placeholder for op in ops] == [0, 0, 1, 0, 0]
    assert [op.is_constant for op in ops] == [0, 0, 0, 0, 1]
    assert ops[0].is_persistent and ops[1].is_persistent and not ops[3].is_persistent


def test_keywords_annotate_storage():
    w = ng.variable((), name="annotated", metadata={"a": 1}, docstring="A weight.")
    assert (w.name, w.metadata, w.__doc__) == ("annotated", {"a": 1}, "A weight.")


def test_the_dtype_is_float32_whatever_the_data():
    ops = [ng.constant(np.arange(2)), ng.variable([A], initial_value=np.ones(2)), ng.as_op(1)]
    assert {op.dtype for op in ops} == {np.dtype(np.float32)}


@pytest.mark.parametrize("dtype", [np.uint32(), "uint32", np.uint32, ">u4"])
def test_a_dtype_is_whatever_numpy_accepts(dtype):
    assert ng.placeholder((), dtype).dtype == np.uint32


@pytest.mark.parametrize("dtype", ["datetime64[s]", str, "nonsense"])
def test_an_unsupported_dtype_is_refused(dtype):
    with pytest.raises(ValueError, match="Fix"):
        ng.placeholder((), dtype)


def test_initial_values_of_every_form(run):
    starts = [None, 2, [1, 2, 3], ng.constant([4, 5], [A]), lambda axes: np.full(axes.lengths, 7)]
    got = run([ng.variable([A, B], initial_value=start) for start in starts])
    expected = [[[0] * 3] * 2, [[2] * 3] * 2, [[1, 2, 3]] * 2, [[4] * 3, [5] * 3], [[7] * 3] * 2]
    assert [value.tolist() for value in got] == expected


def test_an_initializer_is_called_at_once_with_the_axes():
    seen = []
    w = ng.variable([A, B], initial_value=lambda axes: seen.append(axes) or 3)
    assert seen == [A + B] and isinstance(seen[0], ng.Axes)
    assert w.initial_value == 3


def test_storage_and_constants_copy_their_arrays(run):
    array = np.ones(2, np.float32)
    ops = [ng.variable([A], initial_value=array), ng.constant(array, [A])]
    array[:] = 9
    assert [value.tolist() for value in run(ops)] == [[1, 1]] * 2


def test_an_initial_value_of_the_wrong_shape_is_refused(run):
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        run(ng.variable([A], initial_value=[1, 2, 3]))


def test_a_computed_initial_value_is_refused():
    with pytest.raises(ValueError, match="initial value"):
        ng.variable((), initial_value=ng.variable(()) + 1)


def test_a_constant_repeats_a_scalar(run):
    c = ng.constant(4, [B])
    assert c.const == 4
    assert run(c).tolist() == [4, 4, 4]


def test_an_array_without_axes_gets_fresh_ones():
    first, second = ng.as_ops([np.ones((2, 3)), np.ones((2, 3))])
    assert first.axes.lengths == (2, 3)
    assert not first.axes & second.axes
    assert ng.as_op(first) is first


@pytest.mark.parametrize("axes", [[A], [B, A], []])
def test_a_constant_must_fit_its_axes(axes):
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        ng.constant(np.ones((2, 3)), axes)


def test_a_temporary_starts_each_call_afresh(backend):
    t = ng.temporary(())
    step = backend.computation(ng.sequential([ng.assign(t, t + 1), t]))
    assert [step(), step()] == [1, 1]
