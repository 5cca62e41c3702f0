"""One CUDA graph serves all open lengths that fit the room that it was given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph_cuda import generate
from ngraph_cuda.executable import GPUExecutable

SHAPES = [(n, t) for n in range(2, 12) for t in (20, 30, 45, 70, 100)]


@pytest.fixture(autouse=True)
def by_default(gpu):
    with gpu.as_default():
        yield


def centred(x):
    return x - x.mean(axis=1, keepdims=True), (x * x).sum(axis=0)


def data(shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def check(f, shape):
    for found, expected in zip(f(data(shape)), centred(data(shape).astype(float)), strict=True):
        assert_allclose(np.asarray(found), expected, rtol=1e-5, atol=1e-6)
        assert found.shape == expected.shape


@pytest.mark.parametrize("keep_on_device", [False, True])
def test_fifty_growing_shapes_take_a_handful_of_graphs_and_then_none(gpu, calls, keep_on_device):
    f = ng.jit(centred, dynamic=True, keep_on_device=keep_on_device)
    for shape in SHAPES:
        check(f, shape)

    assert 1 <= calls["capture"] <= 5
    calls.clear()
    for shape in SHAPES[::-1]:
        check(f, shape)

    assert calls["capture"] == 0
    assert (calls["launch"] == 0) == (type(gpu._driver).__name__ == "BindingsDriver")


def test_the_largest_shape_first_takes_one_graph(calls):
    f = ng.jit(centred, dynamic=True)
    for shape in SHAPES[::-1]:
        check(f, shape)

    assert calls["capture"] == 1


def test_only_the_bytes_of_the_call_are_copied(calls):
    f = ng.jit(centred, dynamic=True)
    f(data((40, 500)))
    calls.clear()

    check(f, (3, 5))

    # The status is two words and two lengths, and each array starts at a multiple of 256 bytes.
    assert calls["upload bytes"] == 3 * 5 * 4 + 32
    assert calls["download bytes"] == 256 + 3 * 5 * 4 + 5 * 4


def test_a_buffer_may_grow_as_a_length_shrinks():
    table = np.arange(3000, dtype=np.float32)
    f = ng.jit(lambda x, table: table[x.shape[0] :] * x.sum(), dynamic=["x"])

    for n in (2900, 2950, 2000, 10, 2900):
        assert_array_equal(f(np.ones(n, np.float32), table), table[n:] * n)


def test_memory_does_not_follow_the_largest_batch_times_the_longest_text(gpu, calls):
    f = ng.jit(centred, dynamic=True)
    for shape in [(2, 2000), (2000, 2), (2, 2000), (2000, 2)]:
        check(f, shape)
    calls.clear()
    for shape in [(2, 2000), (2000, 2)]:
        check(f, shape)

    [workspace] = gpu._workspaces
    assert calls["capture"] == calls["allocate"] == 0
    assert workspace._device_bytes < 2000 * 2000 * 4 / 50


def test_room_to_spare_never_fails_a_call_that_fits(gpu, monkeypatch):
    f, allocate = ng.jit(centred, dynamic=True), gpu._driver._allocate
    # The argument and the first result take 400,000 bytes each.
    monkeypatch.setattr(gpu._driver, "_allocate", lambda n: allocate(n) if n < 10**6 else None)

    check(f, (100, 1000))
    with pytest.raises(MemoryError, match="no room"):
        f(data((200, 1000)))
    check(f, (50, 1000))


def test_clearing_the_caches_gives_up_the_room(gpu):
    x = ng.placeholder([ng.make_axis(name="N")])
    step = gpu.computation(x + 1, x)
    step(np.zeros(100_000))
    [workspace] = gpu._workspaces
    workspace.clear_cache()

    assert step(np.zeros(3)).tolist() == [1, 1, 1]
    assert workspace._device_bytes < 10_000


def test_bits_do_not_depend_on_the_order_of_calls():
    def results(shapes):
        with ngt.allocate_transformer("gpu").as_default():
            f = ng.jit(centred, dynamic=True)
            return {shape: [y.tobytes() for y in f(data(shape))] for shape in shapes}

    shapes = [(2, 9), (300, 7), (5, 3000), (70, 70)]

    assert results(shapes) == results(shapes[::-1])


def test_a_loop_takes_the_count_and_the_slices_of_its_call(gpu, calls):
    f = ng.jit(lambda x: ng.scan(lambda h, row: (h + row, h * row), x[0] * 0, x), dynamic=True)
    for shape in [(9, 30), (4, 30), (9, 7), (2, 2)] * 3:
        calls.clear()
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        last, products = f(x)

        assert_array_equal(last, x.sum(axis=0))
        assert_array_equal(products, (x.cumsum(axis=0) - x) * x)
    assert (calls["launch"] == 0) == (type(gpu._driver).__name__ == "BindingsDriver")


def test_a_step_on_the_host_takes_the_lengths_of_its_call():
    f = ng.jit(lambda x: ng.sort(x * 2, axis=1) + 1, dynamic=True)

    for shape in [(20, 30), (3, 4), (30, 25), (3, 4)]:
        assert_array_equal(f(data(shape)), np.sort(data(shape) * 2, axis=1) + 1)


@pytest.mark.parametrize("keep_on_device", [False, True])
def test_an_error_names_the_lengths_of_its_call(keep_on_device):
    f = ng.jit(lambda x, ids: x[ids], dynamic=True, keep_on_device=keep_on_device)
    ids = np.array([1, 17])
    for _ in range(2):
        assert np.asarray(f(np.arange(90.0), ids)).tolist() == [1, 17]

    with pytest.raises(IndexError, match=r"index 17 is outside.*\b13\b"):
        np.asarray(f(np.arange(13.0), ids))


def test_a_call_takes_wide_positions_only_if_it_needs_them(monkeypatch):
    monkeypatch.setattr(generate, "_NARROW", 2000)
    load, widths = GPUExecutable._loaded, []
    monkeypatch.setattr(
        GPUExecutable,
        "_loaded",
        lambda self, is_wide: widths.append(is_wide) or load(self, is_wide),
    )
    f = ng.jit(centred, dynamic=True)
    check(f, (50, 100))
    assert widths[-1]

    for shape in [(3, 4), (50, 100), (3, 4)]:
        check(f, shape)
    assert not widths[-1]
