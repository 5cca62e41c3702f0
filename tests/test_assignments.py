"""An assignment to a public object is heeded, or the object says that it cannot be."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import nn
from ngraph.data import Batches
from ngraph.frontends import neon

ONES = neon.ConstantInit(1)


def ignored(name):
    return pytest.warns(UserWarning, match=f"cannot follow this assignment to `{name}`; ")


def sequence():
    return ng.placeholder([ng.make_axis(2, "F"), ng.make_axis(3, "REC"), ng.make_axis(4, "N")])


@pytest.mark.parametrize("dynamic", [False, True])
def test_jit_follows_a_transformers_settings(default, dynamic):
    f, x = ng.jit(ng.log, dynamic=dynamic), -np.ones(2)
    assert np.isnan(f(x)).all()

    default.check_finite = True
    with pytest.raises(ng.NotFiniteError):
        f(x)

    default.check_finite = False
    assert np.isnan(f(x)).all()


@pytest.mark.parametrize("length", [2, None])
@pytest.mark.parametrize(("name", "value"), [("check_finite", True), ("passes", ())])
def test_a_computation_says_once_that_it_keeps_the_settings(backend, name, value, length):
    x = ng.placeholder([ng.make_axis(length)])
    f = backend.computation(x + 1, x)
    elsewhere = ngt.make_transformer().computation(x + 1, x)
    setattr(backend, name, getattr(backend, name))
    f([1, 2])

    setattr(backend, name, value)

    with pytest.warns(UserWarning, match=f"`{name}` has changed.*make it again"):
        f([1, 2])
    for g in (f, elsewhere, backend.computation(x + 1, x)):
        assert g([1, 2]).tolist() == [2, 3]


def test_the_threads_can_change():
    cpu, x = ngt.allocate_transformer("cpu", threads=1), np.ones((300, 300), np.float32)
    f = ng.jit(lambda x: x @ x)
    with cpu.as_default():
        f(x)
        cpu.threads = 2
        assert (cpu.target.threads, np.unique(f(x)).tolist()) == (2, [300])
    with pytest.raises(ValueError, match="threads must be"):
        cpu.threads = 0
    with pytest.raises(ValueError, match="give \\(\\)"):
        cpu.passes = False


def test_an_initial_value_counts_until_it_is_used(backend):
    w = ng.variable((), initial_value=1)
    w.initial_value = 2
    assert backend.get(w) == 2

    with pytest.warns(UserWarning, match="only new transformers.*`value`"):
        w.initial_value = 3

    assert (backend.get(w), ngt.make_transformer().get(w)) == (2, 3)


def test_a_dtype_counts_until_it_is_used(run):
    w = ng.variable((), initial_value=1)
    w.dtype = np.float64
    y = w + 2**-40

    with pytest.warns(UserWarning, match="keeps the dtype float64"):
        w.dtype = np.float16
    with pytest.warns(UserWarning, match="keeps the axes"):
        w.axes = [ng.make_axis(2)]

    assert run([y, w]) == (1 + 2**-40, 1)


def test_jit_follows_is_trainable(default):
    net, sgd = ng.Module(), ng.optim.SGD(1.0)
    net.a, net.b = ng.variable(()), ng.variable(())

    @ng.jit
    def step():
        weights = net.train_vars()
        sgd.update(weights, ng.grad(lambda: net.a + net.b, weights)())

    step()
    net.a.is_trainable = False
    step()
    net.unfreeze()
    step()

    assert (net.a.value, net.b.value) == (-2, -3)


def test_a_computation_says_that_it_still_trains_a_variable(backend):
    w = ng.variable(())
    step, read = backend.computation(ng.optim.SGD(1.0)(w + 1)), backend.computation(w)

    w.is_trainable = False

    with pytest.warns(UserWarning, match="is trainable has changed"):
        step()
    assert read() == -1


def test_jit_follows_an_axis(default):
    A = ng.make_axis(2)
    axes = ng.make_axes([A])
    functions = [lambda x: x * A.length, lambda x: x * len(A), lambda x: x * axes.size]
    functions = list(map(ng.jit, functions))
    assert [f(np.ones(())) for f in functions] == [2, 2, 2]

    A.length = 5

    assert [f(np.ones(())) for f in functions] == [5, 5, 5]


def test_jit_follows_a_sparse_matrix(default):
    matrix = ng.SparseMatrix(scipy.sparse.eye_array(2))
    functions = [ng.jit(lambda x: matrix @ x), ng.jit(lambda x: matrix.T @ x)]
    assert [f(np.ones(2)).tolist() for f in functions] == [[1, 1]] * 2

    matrix.values = np.array([2.0, 3.0])

    assert [f(np.ones(2)).tolist() for f in functions] == [[2, 3]] * 2
    with pytest.raises(ValueError, match="does not fit"):
        matrix.axes = [ng.make_axis(2), ng.make_axis(3)]


def test_what_a_trace_makes_and_drops_does_not_make_it_stale(default):
    traces = []

    @ng.jit(static_argnums=1)
    def f(x, axis):
        traces.append(1)
        return neon.Rectlin(0.5)(x) * axis.length

    for _ in range(3):
        assert f(np.float32(-4), ng.make_axis(3, "A")) == -6
        gc.collect()
    assert traces == [1]


def test_an_activation_of_neon_is_followed_or_says_so(default):
    layer, x = neon.Activation(neon.Rectlin(0.5)), ng.placeholder(())
    f, graph = ng.jit(layer), default.computation(layer(x), x)
    assert f(np.float32(-4)) == graph(-4) == -2

    layer.transform.slope = 0.25

    with pytest.warns(UserWarning, match="Rectlin.slope"):
        graph(-4)
    assert f(np.float32(-4)) == -1


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: ngt.allocate_transformer("cpu"), "isa"),
        (lambda: ngt.allocate_transformer("cpu"), "winograd"),
        (lambda: ngt.make_transformer().computation(ng.constant(1)), "program"),
        (lambda: ng.KeyValueCache((2, 2)), "shape"),
        (ng.Saver, "filename"),
        (lambda: Batches(np.arange(4), 2), "collate"),
        (lambda: neon.ArrayIterator(np.arange(4), 2), "nbatches"),
        (lambda: neon.Linear(ONES, 2), "nout"),
        (lambda: neon.Affine(ONES, 2), "activation"),
        (lambda: neon.Convolution((1, 1), ONES), "strides"),
        (lambda: neon.BiRNN(2, ONES), "nout"),
        (lambda: neon.RNNCell(2, ONES), "nout"),
        (lambda: nn.Linear(2, 3), "out_features"),
        (lambda: nn.Linear(2, 3), "dtype"),
        (lambda: nn.Conv1d(2, 3, 1), "kernel_size"),
        (lambda: nn.Embedding(2, 3), "max_norm"),
        (lambda: nn.LSTM(2, 3), "hidden_size"),
        (lambda: nn.BatchNorm1d(2), "affine"),
        (lambda: nn.GroupNorm(1, 2), "num_channels"),
        (lambda: nn.MultiheadAttention(2, 1), "num_heads"),
        (lambda: nn.TransformerEncoderLayer(2, 1, 2), "nhead"),
    ],
)
def test_what_only_the_constructor_reads_says_so(make, name):
    x = make()
    with ignored(name):
        setattr(x, name, 7)


def test_sizes_may_follow_new_weights_and_subclasses_may_use_the_names(default):
    class Paired(nn.Linear):
        def __init__(self):
            super().__init__(1, 4, bias=False)
            self.out_features, self.device = 2, "here"

    layer = Paired()
    layer.in_features = 1
    layer.weight = nn.Parameter(np.ones((3, 1)))
    layer.out_features = 3

    assert layer(np.ones(1)).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("make", "name", "value", "length"),
    [
        (lambda: neon.Linear(ONES, 2), "axes", ng.make_axes({"H": 5}), 5),
        (lambda: neon.Recurrent(2, ONES), "nout", 5, 5),
        (lambda: neon.GRU(2, ONES), "nout", 5, 5),
        (lambda: neon.Bias(ONES), "init", 5, 2),
        (neon.BatchNorm, "init_gamma", 5, 2),
        (lambda: neon.MultiHeadAttention(1), "num_heads", 2, 2),
    ],
)
def test_a_layer_of_neon_heeds_its_sizes_until_it_has_weights(make, name, value, length):
    layer = make()
    setattr(layer, name, value)

    assert layer(sequence()).axes[0].length == length
    with ignored(name):
        setattr(layer, name, 1)


def test_a_first_call_says_that_it_replaces_a_weight():
    first, second = neon.Recurrent(2, ONES), neon.Recurrent(2, ONES)
    first(sequence())
    second.W_input = first.W_input

    with pytest.warns(UserWarning, match="has replaced `W_input`"):
        second(sequence())


def test_a_block_passes_its_dropout_on():
    block = neon.TransformerBlock(1, dropout=0.5)
    block.dropout = 0
    assert block.attention.dropout == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda init: neon.Linear(init, 2),
        lambda init: neon.Affine(init, 2, bias_init=init),
        lambda init: neon.BatchNorm(init_gamma=init),
        lambda init: neon.LSTM(2, init, reset_cells=False),
        lambda init: neon.TransformerBlock(1, init=init),
    ],
)
def test_racing_first_calls_share_one_set_of_weights(make):
    def slow_ones(axes):
        time.sleep(0.002)
        return 1

    layer, start = make(slow_ones), threading.Barrier(4)

    def weights_used(x):
        start.wait()
        return set(layer(x).variables())

    with ThreadPoolExecutor(4) as pool:
        used = list(pool.map(weights_used, [sequence()] * 4))

    assert used == [set(layer.train_vars().values())] * 4


def batches_of(iterator, key=0):
    return [batch[key].tolist() for batch in iterator]


def test_an_array_iterator_follows_its_settings():
    iterator = neon.ArrayIterator(np.arange(4), 1)
    iterator.batch_size = 2
    with pytest.raises(ValueError, match="fewer than a batch"):
        iterator.batch_size = 5
    assert batches_of(iterator) == [[0, 1], [2, 3]]

    iterator.data_arrays = {0: np.arange(10, 16)}
    iterator.reset()
    assert batches_of(iterator) == [[10, 11], [12, 13], [14, 15]]

    iterator = neon.ArrayIterator(np.arange(50), 50, total_iterations=1)
    iterator.shuffle = True
    [shuffled] = batches_of(iterator)
    assert shuffled != sorted(shuffled) == list(range(50))


def test_a_sequential_iterator_follows_its_settings():
    iterator = neon.SequentialArrayIterator({0: np.arange(6)}, 4, 1)

    iterator.time_steps = 3

    assert batches_of(iterator) == [[[0, 1, 2]], [[3, 4, 5]]]


def test_batches_take_a_new_size_from_the_next_epoch():
    batches, seen = Batches(np.arange(4), 1, shuffle=False), []
    for batch in batches:
        batches.batch_size = 2
        seen.append((batch.tolist(), batches.epoch, batches.state_dict()["batch_size"]))

    assert seen == [([0], 0, 1), ([1], 0, 1), ([2], 0, 1), ([3], 1, 2)]
    assert [x.tolist() for x in batches] == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="batch_size must be"):
        batches.batch_size = 0


def test_batches_go_to_an_epoch_and_a_position():
    batches = Batches(np.arange(20), 5)
    first = [x.tolist() for x in batches]
    next(iter(batches))

    batches.epoch = 0
    assert [x.tolist() for x in batches] == first
    batches.epoch, batches.position = 0, 3
    assert [x.tolist() for x in batches] == first[3:]


def test_a_saver_file_may_be_renamed(tmp_path):
    file = neon.SaverFile(tmp_path / "a")
    file.name = tmp_path / "b"

    file.write_values({"x": 1})

    assert file.read_values() == {"x": 1}
