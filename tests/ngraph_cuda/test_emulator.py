"""The emulator catches the faults that it is there for."""

import pytest

RUN = '''
import numpy as np
from ngraph_cuda import nvrtc
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.drivers import driver_for

source = """extern "C" __global__ void planted(float* x) {
    __shared__ float s[64];
    unsigned t = threadIdx.x;
    struct __align__(16) Four { float at[4]; };
    %s
}"""
with driver_for("cuda-bindings", 0) as driver:
    x = DeviceArray(driver, np.ones(64, np.float32))
    find = driver.load(nvrtc.cached_cubin(source, driver.capability))
    driver.launch(find("planted"), 1, 64, [x.address])
    print(x.copy().sum())
'''


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("if (t < 32) __syncthreads();", "only part of a block"),
        ("if (t % 2) x[t] = __shfl_xor_sync(~0u, x[t], 1);", "only part of a warp"),
        ("*(Four*)(x + 1) = *(Four*)(x + 8);", "misaligned"),
        ("s[t + 1] = 1; __syncthreads(); x[t] = s[t];", "beyond a shared array"),
        ("x[t + 1] = 0;", "outside device memory"),
    ],
)
def test_a_fault_ruins_the_context(emulated, code, cause):
    outcome = emulated(RUN % code)

    assert cause in outcome.stderr
    assert "DeviceError" in outcome.stderr


@pytest.mark.parametrize(
    ("barrier", "sums"), [("", ["64.0", "nan"]), ("__syncthreads();", ["64.0"] * 2)]
)
def test_a_missing_barrier_shows_in_one_order(emulated, barrier, sums):
    code = RUN % f"s[t] = x[t]; {barrier} x[t] = s[0];"

    assert [emulated(code, "--order", x).stdout.strip() for x in ("forward", "reverse")] == sums


TWO_STREAMS = """
import numpy as np
from cuda.bindings import driver as cuda
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.drivers import driver_for

with driver_for("cuda-bindings", 0) as driver:
    sent, received, event = driver.pinned(1), driver.pinned(1), driver.event()
    sent[0], received[0] = 7, 0
    x, y, z = (DeviceArray(driver, np.ones((), np.uint8)) for _ in range(3))

    # The stream does not wait for the upload.
    cuda.cuMemcpyHtoDAsync(x.address, sent, 1, driver._copy_stream)
    print(x.copy())

    # The host does not wait for the download.
    event.record()
    driver.download(received, y.address)
    event.wait()
    print(received[0])

    # The second upload does not wait for the copy of the first.
    driver.upload_ahead(y.address, sent)
    driver.copy(z.address, y.address, 1)
    driver.upload_ahead(y.address, np.array([9], np.uint8))
    print(z.copy())
"""


def test_a_missing_wait_between_streams_shows(emulated):
    assert emulated(TWO_STREAMS).stdout.split() == ["1", "0", "9"]


def test_a_failed_step_that_nothing_waited_for_is_reported_at_exit(emulated):
    done = emulated(
        "import numpy as np, ngraph as ng\n"
        "with ng.transformers.allocate_transformer('gpu').as_default():\n"
        "    ng.jit(lambda x, i: x[i], keep_on_device=True)(np.ones(5), np.array([1, 77]))"
    )

    assert "index 77" in done.stderr
