"""Graphs, state, arguments and errors."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.graph.positions import positional_axes
from ngraph_cuda.arrays import DeviceArray
from tests.ngraph_cuda.offering import by_dlpack, by_interface
from tests.variants import stressed_gpu


def recurrent_model():
    rng = np.random.default_rng(0)
    table, w = (
        ng.variable(axes, initial_value=rng.normal(size=tuple(axes.values())) / 4)
        for axes in [{"V": 2000, "H": 24}, {"H": 24, "K": 24}]
    )
    ids, rate = ng.placeholder({"T": 5, "N": 6}, np.int32), ng.placeholder([])

    def step(h, x):
        return ng.tanh(ng.rename(ng.dot(h, w), {"K": "H"}) + x), None

    h, _ = ng.scan(step, ng.zeros({"N": 6, "H": 24}), ng.take(table, "V", ids), axis="T")
    loss = ng.mean(ng.square(ng.dropout(h, 0.25) - 1), out_axes=())
    return ng.computation([loss, ng.optim.Adam(rate)(loss)], ids, rate), w


def losses(step, count):
    ng.seed(1)
    rng = np.random.default_rng(1)
    return [step(rng.integers(20, size=(5, 6)), 0.1 / (n + 1))[0] for n in range(count)]


def test_a_replayed_step_follows_its_inputs_its_rate_and_its_random_numbers(gpu, calls):
    computation, _ = recurrent_model()
    expected = losses(ngt.allocate_transformer("numpy").add_computation(computation), 6)
    step = gpu.add_computation(computation)

    assert_allclose(losses(step, 6), expected, rtol=1e-4)
    calls.clear()
    losses(step, 1)

    has_graphs = type(gpu._driver).__name__ == "BindingsDriver"
    assert (calls["launch"] == 0) == has_graphs
    assert calls["upload"] == calls["download"] == calls["synchronize"] == 1
    assert calls["upload bytes"] + calls["download bytes"] < 2048


@pytest.mark.parametrize("good_calls", [0, 3])
def test_a_bad_index_is_reported_before_any_write(good_calls):
    gpu, ids = stressed_gpu(), ng.placeholder(positional_axes((700,)), np.int64)
    w, table = (
        ng.variable(positional_axes((9, 9)), initial_value=1),
        ng.constant(np.ones((4, 9)), positional_axes((4, 9))),
    )
    step = gpu.computation([table[ids], ng.assign(w, w @ ng.constant(2 * np.eye(9), w.axes))], ids)
    for _ in range(good_calls):
        step(0)

    with pytest.raises(IndexError, match="index 77 is outside"):
        step(np.arange(700) // 699 * 77)

    assert (gpu.get(w) == 2**good_calls).all()
    step(3)
    assert (gpu.get(w) == 2 ** (good_calls + 1)).all()


def test_the_host_drives_loops_branches_and_factorisations(gpu):
    def f(x, limits):
        def step(x, limit):
            x = ng.while_loop(lambda x: x[0, 0] < limit, lambda x: x * 2, x)
            return ng.cond(limit > 10, lambda: x + 1, lambda: x), ng.linalg.eigh(x)[0]

        return ng.scan(step, x, limits)

    with gpu.as_default():
        run = ng.jit(f)
        for _ in range(3):
            last, values = run(np.diag([1.0, 3.0]), np.array([3.0, 12.0]))

            assert last.tolist() == [[17, 1], [1, 49]]
            assert_allclose(values, [[4, 12], [16, 48]])


def test_a_checkpoint_moves_between_cpu_and_gpu(gpu, tmp_path):
    computation, w = recurrent_model()
    cpu, unbroken = ngt.allocate_transformer("cpu"), ngt.allocate_transformer("cpu")
    saver, path = ng.Saver(), tmp_path / "state.npz"
    for source, target in [(cpu, gpu), (gpu, cpu)]:
        losses(source.add_computation(computation), 2)
        losses(unbroken.add_computation(computation), 2)
        saver.setup_save(source, computation)
        saver.save(path)
        saver.setup_restore(target, computation, path)
        saver.restore()

        assert_array_equal(target.get(w), source.get(w))
    assert_allclose(cpu.get(w), unbroken.get(w), atol=1e-4)


@pytest.mark.parametrize("offered", [by_interface, by_dlpack])
def test_an_argument_on_the_device_does_not_pass_through_the_host(gpu, calls, offered):
    x, factor = ng.placeholder(positional_axes((100, 50))), ng.placeholder([])
    step = gpu.computation(ng.sum(x) * factor, x, factor)
    arrays = [DeviceArray(gpu._driver, np.full((100, 50), n, np.float32)) for n in range(4)]
    calls.clear()

    assert [step(offered(array), 2) for array in arrays] == [0, 10_000, 20_000, 30_000]
    assert calls["upload bytes"] + calls["download bytes"] < 100 * 50 * 4
    assert step(1, 3) == 15_000


def test_no_other_thread_can_capture_while_a_library_is_given_the_stream(gpu):
    x, lock = ng.placeholder(positional_axes((2, 3))), gpu._driver._lock
    array = DeviceArray(gpu._driver, np.ones((2, 3), "f"))
    offered, was_free = by_dlpack(array), []
    export = offered.__dlpack__

    def watched(stream):
        with ThreadPoolExecutor(1) as pool:
            was_free.append(
                pool.submit(lambda: lock.acquire(False) and not lock.release()).result()
            )
        return export(stream)

    offered.__dlpack__ = watched

    assert gpu.computation(ng.sum(x), x)(offered) == 6
    assert was_free == [False]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"strides": (4, 8)}, "not contiguous"),
        ({"typestr": "<i4"}, "int32"),
        ({"shape": (6,)}, r"\[6\]"),
    ],
)
def test_an_unsuitable_argument_on_the_device_is_refused(gpu, change, problem):
    x, array = (
        ng.placeholder(positional_axes((2, 3)), name="pixels"),
        DeviceArray(gpu._driver, np.ones((2, 3), "f")),
    )

    with pytest.raises(ValueError, match=f"(?s)pixels.*on the GPU.*{problem}.*Fix"):
        gpu.computation(x + 1, x)(by_interface(array, **change))


def test_threads_take_turns(gpu):
    total = ng.variable([], initial_value=0)
    step = gpu.computation(ng.assign(total, total + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: step(), range(40)))

    assert gpu.get(total) == 40


def test_a_computation_larger_than_the_device_names_its_tensors(gpu):
    x = ng.placeholder(positional_axes((2**20,)))

    with pytest.raises(MemoryError, match=rf"(?s)4,096.0 GiB.*{gpu._driver.name}.*1048576.*Fix"):
        gpu.computation(x[:, None] * x, x)


def test_a_full_device_says_so_and_is_usable_afterwards(gpu):
    x = ng.variable(positional_axes((2**22,)), initial_value=1)
    with gpu._driver as driver, pytest.raises(MemoryError, match=r"(?s)no room.*are free.*Fix"):
        driver.allocate(driver.total_bytes + 1)

    assert gpu.computation(x[7])() == 1


def test_memory_is_freed_with_its_transformer(gpu):
    def free_bytes():
        gc.collect()
        with gpu._driver as driver:
            driver.allocate(1)
            return driver.free_bytes()

    x, before = ng.variable(positional_axes((2**23,)), initial_value=1), free_bytes()
    step = ngt.allocate_transformer("gpu").computation(x[7])
    during = free_bytes()
    del step

    assert free_bytes() - during >= 2**25 <= before - during


def test_the_profile_leaves_the_state_alone(gpu):
    computation, w = recurrent_model()
    step, before = gpu.add_computation(computation), gpu.get(w)

    profile = step.profile(repeats=1)

    assert {row.calls for row in profile} == {1, 5}
    assert profile.seconds > 0
    assert_array_equal(gpu.get(w), before)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": 99}, ng.UnsupportedTransformerException, "(?s)no device 99.*Fix"),
        ({"device": "0"}, ValueError, "device must be"),
        ({"driver": "cupy"}, ValueError, "cuda-bindings, pycuda"),
        ({"tf32": "no"}, ValueError, "tf32 must be"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        ngt.allocate_transformer("cuda", **options)
