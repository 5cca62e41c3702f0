"""`jit` on arrays that are on the device, and with results that stay there."""

import copy
import gc
import pickle
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.util.device_arrays import tensor_in
from ngraph.util.dtypes import dtype_named
from ngraph_cuda.arrays import DeviceArray, read
from tests.ngraph_cuda.offering import by_dlpack, by_interface

GOOD, BAD = np.array([0, 3]), np.array([0, 77])


@pytest.fixture(autouse=True)
def by_default(gpu):
    with gpu.as_default():
        yield


def kept(f, **options):
    return ng.jit(f, keep_on_device=True, **options)


def counting():
    """A step that looks up its indices, and the number of times that it has run."""
    count, table = ng.variable([], initial_value=0), ng.constant(np.arange(4.0), {"row": 4})

    def step(ids):
        count.value = count + 1
        return ng.positional(table)[ids].sum()

    return step, count


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("offered", [by_interface, by_dlpack])
def test_jit_takes_an_array_on_the_device_as_it_is(gpu, calls, offered, dynamic):
    traces = []
    f = ng.jit(lambda x: traces.append(1) or x.sum(), dynamic=dynamic)
    rows = [100, 70 if dynamic else 100]
    arrays = [DeviceArray(gpu._driver, np.full((n, 50), 2, np.float32)) for n in rows]
    calls.clear()

    assert [f(offered(x)) for x in arrays] == [100 * n for n in rows]
    assert calls["upload bytes"] + calls["download bytes"] < 1000
    assert f(np.ones((100, 50), np.float32)) == 5000
    assert len(traces) == 1


def test_an_open_computation_takes_its_lengths_from_an_array_on_the_device(gpu):
    x = ng.placeholder([ng.make_axis(name="N"), ng.make_axis(3, "F")])
    array = DeviceArray(gpu._driver, np.ones((7, 3), np.float32))

    assert gpu.computation(ng.sum(x, out_axes=()), x)(by_interface(array)) == 21


@pytest.mark.parametrize(
    ("change", "problem"), [({"strides": (4, 8)}, "not contiguous"), ({"mask": 1}, "masked")]
)
def test_jit_refuses_an_unsuitable_array_on_the_device(gpu, change, problem):
    array = DeviceArray(gpu._driver, np.ones((2, 3), np.float32))

    with pytest.raises(ValueError, match=f"(?s)on the GPU.*{problem}.*Fix"):
        ng.jit(lambda x: x + 1)(by_interface(array, **change))


def test_results_stay_valid_and_feed_later_calls(calls):
    f, results = kept(lambda x: x * 2), [np.ones((40, 50), np.float32)]
    for _ in range(6):
        results.append(f(results[-1]))

    assert calls["upload_ahead bytes"] + calls["download bytes"] < 2 * 40 * 50 * 4
    assert (results[-1].shape, results[-1].dtype) == ((40, 50), np.float32)
    assert [np.unique(x).tolist() for x in results] == [[2**n] for n in range(7)]
    assert ng.jit(lambda x: x.sum())(results[1]) == 4000
    assert ng.jit(lambda x: x + results[2])(results[1])[0, 0] == 6
    with ngt.allocate_transformer("cpu").as_default():
        assert ng.jit(lambda x: x.sum())(results[1]) == 4000


def test_a_steady_step_neither_waits_for_its_results_nor_allocates(gpu, calls):
    step, count = counting()
    f = kept(step)
    for _ in range(3):
        result = f(GOOD)
    calls.clear()

    for _ in range(10):
        result = f(GOOD)

    assert calls["upload_ahead"] == 10
    for name in ("synchronize", "synchronize_device", "allocate", "pinned", "capture"):
        assert calls[name] == 0, name
    assert (float(result), gpu.get(count)) == (3, 13)


def test_the_caller_may_overwrite_its_array_at_once():
    f, g = kept(lambda x: x + 1), ng.jit(lambda x: x - 1)
    batch, results = np.zeros(3000, np.float32), []
    for n in range(12):
        batch[:] = n
        results.append(g(batch + 2) if n % 4 == 3 else f(batch))
        batch[:] = -1

    assert [np.unique(x).tolist() for x in results] == [[n + 1] for n in range(12)]


def test_an_array_of_another_library_has_been_read_when_the_call_returns(gpu):
    driver, f = gpu._driver, kept(lambda x: x + 1)
    array = DeviceArray(driver, np.ones((2, 3), np.float32))
    f(by_interface(array))

    result = f(by_interface(array))
    with driver:
        # The second stream stands for that library's.
        driver.upload_ahead(array.address, np.zeros(24, np.uint8))
        driver.wait_for(int(getattr(driver._copy_stream, "handle", driver._copy_stream)))

    assert np.asarray(result).tolist() == [[2] * 3] * 2


@pytest.mark.parametrize("good_calls", [0, 3])
@pytest.mark.parametrize("then", ["result", "export", "state", "call", "waiting call"])
def test_a_bad_index_is_raised_later_and_no_step_runs_after_it(gpu, good_calls, then):
    step, count = counting()
    f, other = kept(step), ng.jit(lambda: ng.assign(count, count + 100))
    earlier = [f(GOOD) for _ in range(good_calls)]
    result = f(BAD)
    uses = {
        "result": lambda: float(result),
        "export": result.__dlpack__,
        "state": lambda: count.value,
        "call": lambda: f(GOOD),
        "waiting call": other,
    }

    with pytest.raises(IndexError, match=r"(?s)index 77 is outside.*earlier call") as caught:
        uses[then]()

    assert "partial" not in str(caught.value)
    assert gpu.get(count) == good_calls
    assert [float(x) for x in [*earlier, f(GOOD)]] == [3] * (good_calls + 1)
    for use in (float, kept(lambda x: x + 1), ng.jit(lambda x: x + 1)):
        with pytest.raises(IndexError, match="index 77"):
            use(result)
    assert gpu.get(count) == good_calls + 1


def test_a_bad_index_outlives_its_function_and_the_caches(gpu):
    step, count = counting()
    kept(step)(BAD)
    ng.clear_caches()
    gc.collect()

    with pytest.raises(IndexError, match="index 77"):
        gpu.get(count)


def test_a_bad_index_that_a_step_on_the_host_finds_is_raised_once():
    f = kept(lambda x, ids: ng.sort(x[ids]))

    with pytest.raises(IndexError, match="index 77"):
        f(np.arange(4.0), BAD)

    assert np.asarray(f(np.arange(4.0), GOOD[::-1])).tolist() == [0, 3]


def test_check_finite_still_raises_in_its_own_call():
    with ngt.allocate_transformer("gpu", check_finite=True).as_default():
        f = kept(lambda x: 1 / x)
        result = f(np.array([2.0]))

        assert result.__dlpack_device__()[0] == 2
        with pytest.raises(ng.NotFiniteError):
            f(kept(lambda x: x * 0)(result))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_a_result_makes_a_round_trip_through_dlpack(shape, dtype):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype_named(dtype))
    result = kept(lambda x: x)(x)
    offered = SimpleNamespace(
        __dlpack__=result.__dlpack__, __dlpack_device__=result.__dlpack_device__
    )

    assert_array_equal(np.asarray(result), x, strict=True)
    assert_array_equal(ng.jit(lambda x: x)(offered), x, strict=True)


def test_exports_describe_the_memory_and_keep_it_alive(gpu):
    f, x = kept(lambda x: x + 1), np.zeros((2, 3), np.float32)
    result = f(x)
    fields, capsule, copied = (
        result.__cuda_array_interface__,
        result.__dlpack__(stream=1, max_version=(1, 0)),
        result.__dlpack__(copy=True),
    )
    tensor, alive = tensor_in(capsule), weakref.ref(result)
    del result
    f(x + 5)

    assert fields.pop("data") == (tensor.data, False)
    assert fields == {
        "shape": (2, 3),
        "typestr": "<f4",
        "strides": None,
        "stream": None,
        "version": 3,
    }
    assert (tensor.device[:], tensor.shape[:2]) == ([2, gpu._driver.device], [2, 3])
    assert (tensor.code, tensor.bits) == (2, 32)
    assert tensor_in(copied).data != tensor.data
    with gpu._driver as driver:
        for address in (tensor.data, tensor_in(copied).data):
            assert_array_equal(read(driver, address, (2, 3), x.dtype), x + 1)
    del capsule
    assert alive() is None


def test_exported_memory_is_used_again_only_when_the_device_is_idle(calls):
    f, x = kept(lambda x: x + 1), np.zeros(3, np.float32)
    f(x).__dlpack__()
    calls.clear()

    # Each result is dropped at once, so all three have the same memory.
    f(x)
    f(x)

    assert calls["synchronize_device"] == 1


def test_a_result_converts_as_an_array_does():
    total, same = kept(lambda x: (x.sum(), x))(np.array([1.5, 2.0]))

    assert (float(total), int(total), bool(total), total == 3.5) == (3.5, 3, True, True)
    for host in (copy.deepcopy(same), pickle.loads(pickle.dumps(same))):
        assert type(host) is np.ndarray and host.tolist() == [1.5, 2]
    assert np.from_dlpack(same, device="cpu").tolist() == [1.5, 2]
    with pytest.raises(TypeError):
        float(same)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(same, copy=False)
