import gc
import weakref

import numpy as np
import pytest
import xarray
from numpy.testing import assert_array_equal

import ngraph as ng

A, B = ng.make_axes({"A": 2, "B": 3})
TABLE = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_the_results_take_the_form_they_were_asked_in(backend):
    v, w = ng.variable((), initial_value=1), ng.variable((), initial_value=2)
    assert backend.computation([v])() == (1,)
    assert backend.computation((v + w).variables())() == (1, 2)
    assert backend.computation({v, w})() == {v: 1, w: 2}
    assert backend.computation(None)() is None
    assert backend.computation([])() == ()


def test_all_means_every_placeholder_leftmost_first(backend):
    x, y = ng.placeholder(()), ng.placeholder(())
    assert backend.add_computation(ng.computation(y - x, "all"))(5, 1) == 4


def test_an_omitted_placeholder_is_named():
    with pytest.raises(ValueError, match="forgotten"):
        ng.computation(ng.placeholder((), name="forgotten") + 1)


@pytest.mark.parametrize("parameter", [ng.constant(1), ng.temporary(()), ng.exp(1.0), 3, "x"])
def test_only_inputs_are_parameters(parameter):
    with pytest.raises(ValueError, match="cannot be fed"):
        ng.computation(ng.constant(1), parameter)


def test_nested_results_are_refused():
    with pytest.raises(ValueError, match="list of ops"):
        ng.computation([[ng.constant(1)]])


def test_feed_dict_ignores_extra_keys(backend):
    x, y = ng.placeholder(()), ng.placeholder(())
    assert backend.computation(x - y, x, y)(feed_dict={y: 1, x: 5, "extra": 0}) == 4


def test_a_wrong_set_of_values_is_refused(backend):
    x = ng.placeholder((), name="wanted")
    compute = backend.computation(x, x)
    for args, feed_dict in [((), None), ((1, 2), None), ((), {})]:
        with pytest.raises(ValueError, match="wanted"):
            compute(*args, feed_dict=feed_dict)
    with pytest.raises(ValueError, match="not both"):
        compute(1, feed_dict={x: 1})


def test_values_are_cast_and_broadcast(backend):
    x = ng.placeholder([A, B])
    compute = backend.computation(x + 0, x)
    assert compute(2).tolist() == [[2] * 3] * 2
    assert_array_equal(compute([1, 2, 3]), np.float32([[1, 2, 3]] * 2), strict=True)


def test_any_memory_order_or_array_protocol_is_accepted(backend):
    class Exported:
        __dlpack__ = staticmethod(TABLE.__dlpack__)
        __dlpack_device__ = staticmethod(TABLE.__dlpack_device__)

    x = ng.placeholder([A, B])
    compute = backend.computation(x + 0, x)
    backwards, frozen = TABLE[::-1].copy()[::-1], np.broadcast_to(TABLE, (2, 3))
    for value in [np.asfortranarray(TABLE), backwards, frozen, TABLE.astype(">f4"), Exported()]:
        assert_array_equal(compute(value), TABLE)


def test_a_data_array_is_matched_by_name(backend):
    x = ng.placeholder([A, B])
    compute = backend.computation(x, x)
    assert_array_equal(compute(xarray.DataArray(TABLE.T, dims=("B", "A"))), TABLE)
    with pytest.raises(ValueError, match="'Z'"):
        compute(xarray.DataArray(TABLE, dims=("A", "Z")))


def test_a_wrong_argument_names_the_placeholder_and_both_shapes(backend):
    x = ng.placeholder([A, B], name="image")
    compute = backend.computation(x, x)
    with pytest.raises(ValueError, match=r"(?s)image.*\(2, 3\).*\(3, 2\).*transpose"):
        compute(TABLE.T)
    with pytest.raises(ValueError, match=r"image.*\(2, 3\).*\(4,\)") as caught:
        compute(np.ones(4))
    assert "transpose" not in str(caught.value)
    with pytest.raises(ValueError, match=r"image.*must hold numbers"):
        compute("text")


def test_a_stretched_batch_of_one_draws_a_warning(backend):
    x = ng.placeholder({"A": 2, "N": 3})
    with pytest.warns(UserWarning, match="batch of 1"):
        assert backend.computation(x, x)([[1], [2]]).tolist() == [[1] * 3, [2] * 3]


def test_computations_work_after_close(backend):
    compute = backend.computation(ng.variable((), initial_value=3) + 1)
    backend.close()
    backend.close()
    assert compute() == 4


@pytest.mark.parametrize("op", [ng.placeholder(()), ng.temporary(()), ng.constant(1), "w", TABLE])
def test_get_and_set_need_storage_that_is_kept(backend, op):
    with pytest.raises(ValueError, match="not kept between calls"):
        backend.get(op)
    with pytest.raises(ValueError, match="not kept between calls"):
        backend.set(op, 0)


def test_a_transformer_does_not_keep_storage_alive(backend):
    w = ng.variable([A])
    backend.computation(w + 1)()
    reference = weakref.ref(w)
    del w
    gc.collect()
    assert reference() is None


def test_a_computation_too_large_for_memory_names_its_line(backend):
    rows, columns = ng.placeholder({"A": 2**22}), ng.placeholder({"B": 2**22})
    huge = rows * columns
    with pytest.raises(MemoryError, match=r"huge = rows \* columns"):
        backend.computation(huge, rows, columns)
