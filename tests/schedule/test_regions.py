"""Products and loops inside regions, and the copies that suit them."""

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.schedule.ir import Product
from tests.variants import stressed


def weight(axes):
    start = np.random.default_rng(len(axes)).normal(size=tuple(axes.values()))
    return ng.variable(axes, initial_value=start / np.sqrt(start.size / start.shape[-1]))


def convnet(order, batch=64, side=28, channels=32):
    x = ng.placeholder({name: {"N": batch, "C": 2}.get(name, side) for name in order})
    h = x
    for _ in range(2):
        w = weight({"R": 3, "S": 3, "C": len(h.axes.channel_axis()), "K": channels})
        h = ng.conv(h, w, over="C", window={"H": "R", "W": "S"}, padding=1)
        h = ng.rename(ng.max_pool(ng.tanh(h), {"H": 2, "W": 2}), {"K": "C"})
    return h


def recurrence(order, batch=32, width=72, steps=9, centred=False, reverse=False):
    x = ng.placeholder({name: {"N": batch, "T": steps, "F": width}[name] for name in order})
    w, u = weight({"F": width, "H": width}), weight({"H": width, "K": width})

    def step(h, driven):
        z = driven + ng.rename(ng.dot(h, u), {"K": "H"})
        h = ng.tanh(z - ng.mean(z, over="N") if centred else z)
        return h, h

    start = ng.zeros({"N": batch, "H": width})
    return ng.scan(step, start, ng.dot(x, w), axis="T", reverse=reverse)[1]


def perceptron(order, batch=61):
    h = ng.placeholder({name: {"N": batch, "F": 5}[name] for name in order})
    for width in (7, 3):
        w = weight({"F": len(h.axes.find_by_name("F")[0]), "G": width})
        h = ng.rename(ng.softmax(ng.dot(h, w), over="G"), {"G": "F"})
    return h


def with_gradients(y):
    cost = ng.sum(ng.square(y), out_axes=())
    return ng.computation([y, *(ng.deriv(cost, w) for w in cost.variables())], "all")


def kernels_of(y):
    transformer = ngt.allocate_transformer("cpu", threads=2)
    return transformer.add_computation(with_gradients(y)).executable.schedule.kernels


@pytest.mark.parametrize("order", ["NHWC", "CHWN"])
def test_a_convolution_shares_a_kernel_with_its_pooling(order):
    kernel, number = next(
        (k, n)
        for k in kernels_of(convnet(order, channels=16))
        for n, s in enumerate(k.stages)
        if isinstance(s.core, Product)
    )
    product, pooling = kernel.stages[number : number + 2]

    assert pooling.core.function == "max"
    assert product.extents[product.order[-1]] == 16
    assert product.extents[kernel.loops[0].dims[number]] == 64


@pytest.mark.parametrize("order", ["TNF", "FTN"])
def test_each_thread_takes_its_share_of_the_batch_through_all_steps(order):
    ragged = recurrence(order, width=70)  # weights are padded where no vector width divides them
    loops = [k for k in kernels_of(ragged) if k.spans_steps]

    assert [(x.length, x.tile) for k in loops for x in k.loops] == [(32, 16)] * 2
    for stage in (s for k in loops for s in k.stages if isinstance(s.core, Product)):
        assert any(x.buffer.is_copy for x in stage.core.factors)


def test_a_step_that_mixes_the_batch_is_not_cut_along_it():
    assert not any(k.spans_steps for k in kernels_of(recurrence("TNF", centred=True)))


MODELS = {
    "convnet": lambda: convnet("NHWC", 37, 4, 3),
    "convnet with the batch last": lambda: convnet("CHWN", 32, 5, 2),
    "recurrence": lambda: recurrence("TNF", 23, 5, 4),
    "recurrence backwards": lambda: recurrence("FTN", 16, 17, 3, reverse=True),
    "centred recurrence": lambda: recurrence("NTF", 12, 5, 4, centred=True),
    "perceptron": lambda: perceptron("NF"),
    "perceptron with the batch last": lambda: perceptron("FN", 96),
}


@pytest.mark.parametrize("name", MODELS)
def test_tiles_change_no_bit_and_match_numpy(name):
    computation = with_gradients(MODELS[name]())
    [x] = computation.parameters
    data = np.random.default_rng(1).normal(size=x.axes.lengths)
    expected = ngt.allocate_transformer("numpy").add_computation(computation)(data)

    alone, *shared = (stressed(n).add_computation(computation)(data) for n in (1, 2, 5))

    for got, wanted in zip(alone, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * np.abs(wanted).max())
    for results in shared:
        assert [x.tobytes() for x in results] == [x.tobytes() for x in alone]


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_share_a_scatter_by_rows_and_keep_its_order(threads):
    rng = np.random.default_rng(0)
    ids, rows = rng.integers(50, size=5000), rng.normal(size=(5000, 29)).astype(np.float32)
    table, given = ng.variable({"V": 50, "F": 29}), ng.placeholder({"N": 5000, "F": 29})
    indices = ng.placeholder({"N": 5000}, np.int32)
    slope = ng.deriv(ng.take(table, "V", indices), table, given)
    transformer = ng.transformers.allocate_transformer("cpu", threads=threads)
    step = transformer.computation(slope, indices, given)

    np.add.at(expected := np.zeros((50, 29), np.float32), ids, rows)
    assert max(kernel.shards for kernel in step.executable.schedule.kernels) == threads
    assert step(ids, rows).tobytes() == expected.tobytes()


def test_a_scatter_of_one_row_is_not_shared():
    x, index = ng.placeholder({"V": 5, "F": 9}), ng.placeholder((), np.int32)

    result = stressed().computation(ng.put(x, "V", index, 1), x, index)(0, 3)

    assert result.sum(axis=1).tolist() == [0, 0, 0, 9, 0]
