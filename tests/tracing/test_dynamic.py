"""`jit(dynamic=...)`: what stays open, what is guarded, and what is kept."""

import gc
import itertools
import logging
import math
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.optim import SGD, Adam


def counted(f, **options):
    traces = []
    return ng.jit(lambda x: traces.append(1) or f(x), **{"dynamic": True, **options}), traces


def ramp(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    "question",
    [
        lambda t: 3 if t > 6 else 4,
        lambda t: 3 if t == 7 else 4,
        lambda t: 3 if t % 3 else 4,
        lambda t: 3 if t in {5, 9} else 4,
        lambda t: 3 if t / 2 < 3.2 else 4,
        lambda t: {5: 1}.get(t, 2),
        lambda t: min(t, 6),
        lambda t: sum(range(t)),
        lambda t: len(f"{t}"),
        lambda t: len(str((t, 3))),
        lambda t: t if isinstance(t, int) and isinstance(t / 2, float) else 0,
        lambda t: t.real + t.bit_length() + (+(t / 2)).is_integer(),
        lambda t: t**20 / 10**20,
        lambda t: math.sqrt(t),
        lambda t: int(t * 0.4),
        lambda t: float(np.log(t)),
        lambda t: float(np.ones(t).sum()),
        lambda t: 2**t + (t >> 1) + (t & 1),
        lambda t: [*range(20)][t],
        lambda t: 10 // (t - 20) + t**2 + t**-1,
    ],
)
def test_python_gets_the_answer_of_each_call(default, question):
    f = ng.jit(lambda x: x.sum() * question(x.shape[0]), dynamic=True)

    for t in (5, 7, 6, 12, 9, 5, 1):
        assert_allclose(f(np.ones(t, np.float32)), t * question(t), 1e-6)


def test_a_comparison_takes_a_trace_for_each_answer_only(default):
    f, traces = counted(lambda x: x[: min(x.shape[0], 6)].sum())

    assert [float(f(np.ones(t))) for t in (3, 9, 4, 20, 5, 7)] == [3, 6, 4, 6, 5, 6]
    assert len(traces) == 2


def test_floats_made_of_lengths_stay_open_and_keep_the_dtype(default):
    f, traces = counted(lambda x: (x * (1 / x.shape[0]), x.shape[0] ** -0.5 * x, x.shape[0] / 2))

    for t in (4, 16, 25):
        scaled, rooted, half = f(np.ones(t, np.float32))
        assert_allclose([scaled[0], rooted[0], half], [1 / t, t**-0.5, t / 2], 1e-6)
        assert scaled.dtype == rooted.dtype == np.float32
    assert len(traces) == 1


def test_a_length_that_a_module_keeps_is_that_of_the_call_that_set_it(default):
    class Scaled(ng.Module):
        scale = None

        def __call__(self, x):
            self.scale = self.scale or x.shape[0] ** -0.5
            return x * self.scale

    f = ng.jit(Scaled(), dynamic=True)

    assert [float(f(np.ones(t))[0]) for t in (4, 16, 1, 16)] == [0.5] * 4


def test_a_length_does_not_wrap_in_a_narrow_dtype(default):
    f = ng.jit(lambda x: x // x.shape[0], dynamic=True)

    assert f(np.full(20, 100, np.uint8))[0] == 5
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        f(np.full(300, 100, np.uint8))


def test_a_loop_may_take_as_many_steps_as_a_length(default):
    def doubled(x):
        return ng.scan(lambda total, _: (2 * total, None), x.max(), length=x.shape[0])[0]

    f, traces = counted(doubled)

    assert ([float(f(np.ones(t))) for t in (3, 5, 4)], len(traces)) == ([8, 32, 16], 1)


def test_a_named_integer_is_a_length_however_it_arrives(default):
    head = ng.jit(lambda x, count: x[:count].sum(), dynamic="count")

    assert head(ramp(9), 3) == head(ramp(9), np.int64(3)) == 3
    assert ng.jit(lambda x: head(x, np.int32(4)))(ramp(9)) == 6
    assert_array_equal(ng.grad(lambda x: head(x, 2))(ramp(3)), [1, 1, 0])


def test_returned_axes_have_the_lengths_of_the_call(default):
    f = ng.jit(lambda x: (x + 1, x.axes), axes=["T"], dynamic=True)

    assert [f(ramp(t))[1].lengths for t in (2, 3)] == [(2,), (3,)]


@pytest.mark.parametrize("holds", [lambda n, t: n < t, lambda n, t: t > 5000 and n + t < 7000])
def test_the_plan_does_not_depend_on_the_first_call(default, holds):
    def f(x, y):
        assert holds(x.shape[0], y.shape[0])
        return x.sum() + y.sum()

    plans = []
    for n, t in [(3, 5001), (300, 6000)]:
        opened = ng.jit(f, dynamic=True)
        opened(ramp(n), ramp(t))
        [[entry]] = opened._cache.values()
        plans.append(entry.recording.opened.guards.typical_values())
    assert plans[0] == plans[1]


def test_a_returned_shape_is_that_of_the_call(default):
    f, traces = counted(lambda x: (x + 1, x.shape))

    assert [f(ramp(*shape))[1] for shape in [(2, 3), (5, 4)]] == [(2, 3), (5, 4)]
    assert len(traces) == 1


def test_lengths_that_are_equal_by_chance_stay_apart(default):
    f, traces = counted(lambda x: (x.T @ x).reshape(-1))

    for shape in [(4, 4), (3, 5), (6, 2)]:
        assert_array_equal(f(x := ramp(*shape)), (x.T @ x).ravel())
    assert len(traces) == 1


def test_halving_and_doubling_serves_all_even_lengths(default):
    f, traces = counted(lambda x: x + ng.stack([x[::2], x[::2]], 1).reshape(-1))

    for t in (8, 20, 6):
        assert_array_equal(f(ramp(t)), ramp(t) + ramp(t)[::2].repeat(2))
    assert len(traces) == 1
    with pytest.raises(ValueError, match="do not broadcast"):
        f(ramp(7))


def test_the_log_names_the_line_that_asked(default, caplog):
    @ng.jit(dynamic=True)
    def f(tokens):
        return tokens.sum() / np.sqrt(np.prod(tokens.shape))

    with caplog.at_level(logging.INFO, "ngraph.jit"):
        f(ramp(4)), f(ramp(5))

    [message] = caplog.messages
    assert "dim 0 of argument 'tokens' is 5 (it was 4)" in message
    assert message.endswith("return tokens.sum() / np.sqrt(np.prod(tokens.shape))")


def test_the_option_is_mentioned_once_and_only_for_lengths(default, caplog):
    f = ng.jit(lambda x: x + 1)
    for x in [ramp(2), ramp(2, 2), ramp(2, 2, 2), np.ones(2), np.ones(2, int), ramp(3), ramp(4)]:
        f(x)
    assert not caplog.messages

    for t in range(5, 9):
        f(ramp(t))
    [message] = caplog.messages
    assert "dynamic=True" in message


def test_only_the_named_axes_are_open(default):
    f, traces = counted(lambda x: ng.sum(x, over="time"), axes=("N", "time"), dynamic="time")

    for shape in [(2, 3), (2, 9), (4, 9), (4, 5)]:
        assert_array_equal(f(ramp(*shape)), ramp(*shape).sum(axis=1))
    assert len(traces) == 2


@pytest.mark.parametrize("dynamic", ["tmie", 1, ["x", 0]])
def test_a_wrong_dynamic_is_refused(default, dynamic):
    with pytest.raises(ValueError, match="`dynamic`"):
        ng.jit(lambda x: x, axes=("time",), dynamic=dynamic)(ramp(3))


def test_errors_name_the_axis_and_come_before_any_write(default):
    total, table = ng.variable(()), ng.tensor(ramp(6), ["time"])

    @ng.jit(axes=(("time",), ("time",)), dynamic=True)
    def f(x, y):
        total.value += 1
        return ng.sum(x * y * table[: x.axes[0].length], out_axes=())

    assert f(ramp(3), ramp(3)) == 9
    with pytest.raises(ValueError, match="'time' is both 3 and 4"):
        f(ramp(3), ramp(4))
    with pytest.raises(ValueError, match="'time' is both 7 and 6"):
        f(ramp(7), ramp(7))
    assert (f(ramp(4), ramp(4)), total.value) == (36, 2)


@pytest.mark.parametrize("room", [8, 128])
def test_writing_part_of_storage_keeps_the_rest_whatever_length_is_planned_for(default, room):
    table = ng.variable(initial_value=ramp(room))

    @ng.jit(dynamic=True)
    def write(x):
        before = table.value + 1
        ng.assign(table[: x.shape[0]], x)
        return before, table.value * 1

    before, after = write(-np.ones(3, np.float32))
    assert_array_equal(before, ramp(room) + 1)
    assert_array_equal(after, [-1, -1, -1, *range(3, room)])


def test_an_index_is_checked_against_the_length_of_its_call(default):
    f = ng.jit(lambda x, i: x[i], dynamic=True)

    assert_array_equal(f(ramp(9), np.array([8, -1])), [8, 8])
    with pytest.raises(IndexError, match="index 8 is outside the axis of length 5"):
        f(ramp(5), np.array([8, -1]))


def test_what_is_not_finite_is_found_at_the_lengths_of_its_call(backend):
    with ngt.allocate_transformer(backend.transformer_name, check_finite=True).as_default():
        f = ng.jit(lambda x: ng.log(x).sum(), dynamic=True)
        f(ramp(3) + 1)
        with pytest.raises(ng.NotFiniteError, match=r"float32\[7\] is nan at \[6\]"):
            f(5.5 - ramp(7))


def test_a_back_end_that_knows_no_open_lengths_gets_numbers(own_registry):
    shapes = []

    class Plain(ngt.Transformer):
        def compile(self, program):
            shapes.extend(x.shape for x in program.arguments)
            return ngt.allocate_transformer("numpy").compile(program)

    f, traces = counted(lambda x: x.mean())
    with Plain().as_default():
        assert [float(f(ramp(t))) for t in (3, 5, 3)] == [1, 2, 1]
    assert (shapes, len(traces)) == ([(3,), (5,)], 1)


class Tagger(ng.Module):
    def __init__(self):
        rng = np.random.default_rng(0)
        self.table, self.out = (
            ng.variable(initial_value=rng.normal(size=shape).astype(np.float32) / 4)
            for shape in [(30, 40), (40, 30)]
        )

    def __call__(self, ids):
        x, place = ng.dropout(self.table[ids], 0.1), ng.arange(ids.shape[1])
        return (x + ng.attention(x, x, x, mask=place[:, None] >= place)) @ self.out


def training(net, optimizer, **options):
    @ng.jit(**options)
    def step(ids):
        weights = net.train_vars()
        loss = lambda: ng.softmax_cross_entropy(net(ids), ids[:, ::-1]).mean()  # noqa: E731
        optimizer.update(weights, ng.grad(loss, weights)())

    return step


def batches(*shapes):
    return [np.random.default_rng(sum(shape)).integers(30, size=shape) for shape in shapes]


@pytest.mark.parametrize("optimizer", [SGD, Adam])
def test_training_matches_that_with_fixed_lengths(default, optimizer):
    nets = Tagger(), Tagger()
    for net, dynamic in zip(nets, (True, False)):
        ng.seed(1)
        step = training(net, optimizer(0.01), dynamic=dynamic)
        for ids in batches((3, 7), (2, 70), (5, 2)):
            step(ids)

    assert_allclose(nets[0].table.value, nets[1].table.value, atol=1e-4)
    assert_allclose(nets[0].out.value, nets[1].out.value, atol=1e-4)


def test_a_run_that_is_resumed_at_other_lengths_ends_bit_for_bit(default, tmp_path):
    data, path = batches((9, 300), (1, 5), (2, 3), (4, 4), (1, 90), (3, 140)), tmp_path / "a.npz"
    ng.seed(1)
    net, adam = Tagger(), Adam(0.01)
    step = training(net, adam, dynamic=True)
    for number, ids in enumerate(data):
        if number == 2:
            ng.save(path, [net, adam])
        step(ids)

    resumed, adam = Tagger(), Adam(0.01)
    ng.load(path, [resumed, adam])
    step = training(resumed, adam, dynamic=True)
    for ids in data[2:]:
        step(ids)

    assert_array_equal(resumed.table.value, net.table.value)
    assert_array_equal(resumed.out.value, net.out.value)


def test_caches_can_be_cleared_and_storage_stays(default):
    total = ng.variable(())

    def add(x):
        total.value += x.sum()

    f, traces = counted(add)
    for clear in (f.clear_cache, ng.clear_caches, lambda: None, lambda: None):
        f(ramp(3))
        clear()

    assert (len(traces), total.value) == (3, 12)


def test_old_traces_keep_only_their_code_and_are_made_again_when_the_graph_is_needed(default):
    results = []

    def pick(x):
        results.append(weakref.ref(y := x[x[0].astype("int32")]))
        return y

    f = ng.jit(pick)
    for t in range(2, 10):
        f(ramp(t))
    gc.collect()

    assert [result() is not None for result in results] == [False] * 4 + [True] * 4
    assert (f(ramp(2) + 1), len(results)) == (2, 8)
    with pytest.raises(IndexError, match="index 5 is outside") as error:
        f(ramp(2) + 5)
    assert "partial" not in str(error.value)
    assert "Gather" in str(f.explain(ramp(2)))
    with ngt.allocate_transformer("numpy").as_default():
        assert (f(ramp(3) + 1), len(results)) == (2, 10)


def test_the_traces_that_guards_force_are_bounded(default, monkeypatch):
    monkeypatch.setattr("ngraph.tracing.jit._MOST_GUARDED", 3)
    f, traces = counted(lambda x: x.sum() * len(x))

    for t in (2, 3, 4, 5, 5, 4, 3, 2):
        assert f(np.ones(t)) == t * t
    assert len(traces) == 5


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_decoding_with_a_cache_equals_attending_to_all_at_once(default, dtype):
    x = np.random.default_rng(0).integers(-4, 4, size=(2, 3, 11, 8)).astype(np.float32) / 4
    cache, traces = ng.KeyValueCache((2, 3, 11, 8), dtype), []

    @ng.jit(dynamic=["new", "position"])
    def attend(new, position):
        traces.append(1)
        keys, values = cache.extended(new, 2 * new, position)
        mask = ng.arange(keys.shape[2]) <= position + ng.arange(new.shape[2])[:, None]
        return ng.attention(new, keys, values, mask=mask)

    cuts = [0, 3, 4, 5, 6, 9, 11]
    given = [attend(x[:, :, a:b], a) for a, b in itertools.pairwise(cuts)]

    weights = np.tril(np.exp(x @ x.swapaxes(2, 3) / 8**0.5))
    assert_allclose(np.concatenate(given, 2), weights / weights.sum(3)[..., None] @ x * 2, 0, 1e-5)
    assert len(traces) == 3
    with pytest.raises(ValueError, match="for 11 tokens has no room for those from 11 to 12"):
        attend(x[:, :, :1], 11)


def test_a_quotient_that_was_found_to_be_one_stays_so(default):
    def f(x, y):
        third = ng.broadcast_to(y, [(x.shape[0] + 2) // 3]) + ng.ones([1])
        return ng.cast_axes(y, ng.ones([(x.shape[0] + 2) // 3]).axes) * third

    assert ng.jit(f, dynamic=True)(ramp(3), ramp(1) + 2) == 6


def test_unpacking_an_op_leaves_its_other_lengths_open(default):
    traces = []

    def f(x):
        traces.append(0)
        first, second = x.reshape(x.shape[0], 2, 4).transpose(1, 0, 2)
        return first - second

    jitted = ng.jit(f, dynamic=True)
    for n in (3, 5):
        assert jitted(np.arange(8.0 * n).reshape(n, 8)).tolist() == [[-4] * 4] * n
    assert len(traces) == 1


def test_tensors_that_are_flattened_to_one_length_keep_their_dims_open(default):
    traces = []
    f = ng.jit(lambda a, b: traces.append(1) or a.reshape(-1) @ b.reshape(-1), dynamic=True)
    for shapes in [[(3, 3)] * 2, [(2, 5)] * 2, [(7, 4)] * 2, [(2, 6), (4, 3)]]:
        a, b = (ramp(*shape) for shape in shapes)
        assert f(a, b) == a.ravel() @ b.ravel()

    assert len(traces) == 2
