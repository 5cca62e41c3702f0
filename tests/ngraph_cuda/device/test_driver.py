"""The rules that the emulator models. On a GPU, these tests show whether it has them right."""

import ctypes
import gc

import numpy as np
import pytest
from cuda.bindings import driver as cuda

import ngraph as ng
from ngraph_cuda import GPUTransformer, nvrtc
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.drivers import driver_for
from ngraph_cuda.errors import DeviceError

SOURCE = (
    'extern "C" __global__ void twice(const float* x, double* y) '
    "{ if (!threadIdx.x) *y += 2 * *x; }"
)


@pytest.fixture
def driver():
    with driver_for("cuda-bindings", 0) as own:
        yield own


@pytest.fixture
def find(driver):
    return driver.load(nvrtc.cached_cubin(SOURCE, driver.capability))


def test_copies_make_a_round_trip_in_any_order_of_memory(driver):
    data = np.arange(35, dtype=np.int16).reshape(5, 7).T

    assert DeviceArray(driver, data).copy().tolist() == data.tolist()


def test_parameters_are_addresses_side_by_side(find):
    assert [cuda.cuFuncGetParamInfo(find("twice"), n)[1:] for n in range(2)] == [(0, 8), (8, 8)]


def test_a_capture_runs_nothing_until_it_is_replayed(driver, find):
    x, y = DeviceArray(driver, np.array(3, np.float32)), DeviceArray(driver, np.array(0.0))
    kernel = find("twice")

    replay = driver.capture(lambda: driver.launch(kernel, 1, 32, [x.address, y.address]))
    assert y.copy() == 0
    replay()
    assert y.copy() == 6


@pytest.mark.parametrize("forbidden", ["synchronize", "allocate"])
def test_a_capture_that_breaks_a_rule_leaves_the_stream_usable(driver, forbidden):
    with pytest.raises(DeviceError, match="STREAM_CAPTURE_UNSUPPORTED"):
        driver.capture(
            driver.synchronize if forbidden == "synchronize" else lambda: driver.allocate(2**26)
        )

    assert DeviceArray(driver, np.array(5)).copy() == 5


@pytest.mark.parametrize(("blocks", "threads"), [(0, 32), (1, 2048)])
def test_a_launch_beyond_the_limits_is_refused(driver, find, blocks, threads):
    memory = driver.allocate(8)

    with pytest.raises(DeviceError, match="INVALID_VALUE"):
        driver.launch(find("twice"), blocks, threads, [memory.address] * 2)


def test_error_codes(driver, find):
    codes = cuda.CUresult

    assert cuda.cuMemAlloc(0)[0] == codes.CUDA_ERROR_INVALID_VALUE
    assert cuda.cuMemAlloc(2 * driver.total_bytes)[0] == codes.CUDA_ERROR_OUT_OF_MEMORY
    assert cuda.cuDeviceGet(999)[0] == codes.CUDA_ERROR_INVALID_DEVICE
    assert (
        cuda.cuModuleLoadData(ctypes.create_string_buffer(256))[0] == codes.CUDA_ERROR_INVALID_IMAGE
    )
    with pytest.raises(DeviceError, match="NOT_FOUND"):
        find("thrice")


def test_a_capture_survives_garbage_that_holds_another_librarys_memory(driver):
    address, freed = cuda.cuMemAlloc(8)[1], []

    class Array:
        def __del__(self):
            freed.append(cuda.cuMemFree(address)[0])

    def work():
        array = Array()
        array.cycle = array
        del array
        # Enough new objects to start a collection.
        return [[] for _ in range(100_000)]

    driver.capture(work)
    gc.collect()

    assert freed == [cuda.CUresult.CUDA_SUCCESS]
    assert gc.isenabled()


@pytest.mark.parametrize("call", ["cuMemHostAlloc", "cuModuleLoadData", "cuGraphInstantiate"])
def test_any_call_that_finds_no_memory_names_the_fix(monkeypatch, call):
    gpu, x = GPUTransformer(driver="cuda-bindings"), ng.placeholder([])
    monkeypatch.setattr(cuda, call, lambda *_: (cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None))

    with pytest.raises(MemoryError, match=r"(?s)out of memory.*Fix"):
        step = gpu.computation(x + 1, x)
        step(0), step(0)


def test_later_work_waits_for_an_upload_on_the_second_stream(driver):
    x, y = (DeviceArray(driver, np.zeros(8, np.uint8)) for _ in range(2))
    sent, received, event = driver.pinned(8), driver.pinned(8), driver.event()
    sent[:], received[:] = 7, 0

    driver.upload_ahead(x.address, sent)
    driver.copy(y.address, x.address, 8)
    driver.download(received, y.address)
    event.record()
    event.wait()

    assert received.tolist() == [7] * 8
