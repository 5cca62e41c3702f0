"""What computations share, and what generation leaves out of memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.transformers as ngt
from ngraph_cpu import generate

RNG = np.random.default_rng(0)


@pytest.fixture
def cpu():
    with ngt.allocate_transformer("cpu", threads=2).as_default() as transformer:
        yield transformer


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def schedules(cpu, monkeypatch):
    found, compile = [], cpu.compile
    monkeypatch.setattr(cpu, "compile", lambda x: found.append(compile(x)) or found[-1])
    return found


def test_the_arena_is_that_of_the_largest_call_until_it_is_cleared(cpu):
    f = ng.jit(lambda x: (x @ x.T).cumsum(axis=0).sum(axis=1))
    f(normal(300, 4))
    [workspace] = cpu._workspaces
    size = len(workspace.memory[0])

    for n in (100, 200, 300):
        x = normal(n, 4)
        assert_allclose(f(x), (x @ x.T).cumsum(axis=0).sum(axis=1), atol=0.02)
    assert len(workspace.memory[0]) == size >= 300 * 300 * 4
    ng.clear_caches()
    assert len(workspace.memory[0]) == 0


def test_a_call_from_inside_a_step_leaves_that_ones_memory_alone(cpu, monkeypatch):
    f = ng.jit(lambda x: (x @ x.T).cumsum(axis=0).sum(axis=1))
    x, other = normal(50, 4), normal(50, 4)
    monkeypatch.setattr("builtins.print", lambda *_: f(other))

    @ng.jit
    def printing(x):
        square = (x @ x.T).cumsum(axis=0)
        return square.sum(axis=1) + 0 * ng.PrintOp(square[-1, -1])

    assert_allclose(printing(x), f(x), 1e-6)


@pytest.mark.parametrize("is_product_first", [True, False])
def test_alternating_computations_stop_moving_their_weights(cpu, is_product_first):
    start = normal(300, 200)
    w, mean = ng.variable(initial_value=start), ng.variable(initial_value=0 * start)
    project = ng.jit(lambda x: x @ w.T)

    @ng.jit
    def average():
        mean.value += w

    calls = [lambda: project(normal(64, 200)), lambda: project(normal(1, 200)), average]
    for call in calls[:: 1 if is_product_first else -1] * 2:
        call()
    array = cpu._cells[w].array
    for call in calls:
        call()
        assert cpu._cells[w].array is array

    assert_allclose(mean.value, 3 * start, 1e-6)
    assert_allclose(project(np.eye(200, dtype=np.float32)[:64]), start.T[:64], 1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("rows", [1, 5, 70])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_narrow_weights_are_never_widened_in_memory(cpu, monkeypatch, dtype, rows, is_transposed):
    cpu.guard_pages, compiled = True, schedules(cpu, monkeypatch)
    start, x = normal(333, 333).astype(dtype), normal(rows, 333)
    w = ng.variable(initial_value=start, dtype=dtype)

    y = ng.jit(lambda x: x @ (w.T if is_transposed else w), dynamic=is_transposed)(x)

    wide = start.astype(np.float64)
    assert_allclose(y, x @ (wide.T if is_transposed else wide), atol=1e-4)
    assert compiled[0].schedule.arena_bytes < start.nbytes


def test_a_step_of_decoding_touches_only_the_filled_part_of_its_cache(cpu, monkeypatch):
    cache, compiled = ng.KeyValueCache((2, 4, 4096, 16)), schedules(cpu, monkeypatch)
    step = ng.jit(lambda x, at: ng.attention(x, *cache.extended(x, x, at)), dynamic="at")
    step(normal(2, 4, 1, 16), 5)

    [schedule] = (x.schedule for x in compiled)
    stages = [stage for kernel in schedule.kernels for stage in kernel.stages]
    assert max(stage.points for stage in stages) < 2 * 4 * 256 * 16
    assert schedule.arena_bytes < 2**16


def test_equal_layers_are_written_once(cpu, monkeypatch):
    written, kernel = [], generate.KernelFunction
    monkeypatch.setattr(generate, "KernelFunction", lambda *x: written.append(1) or kernel(*x))
    weights, x = [normal(40, 40) / 6 for _ in range(9)], normal(7, 40)

    def deep(x, tanh=ng.tanh):
        for number, w in enumerate(weights):
            x = tanh(x @ w) * (2 if number == 5 else 3)
        return x

    assert_allclose(ng.jit(deep)(x), deep(x, np.tanh), atol=2e-2)
    assert len(written) <= 3
