"""Convolution, deconvolution and pooling. test_against_pytorch.py has their other forms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.schedule.ir import Product
from ngraph.testing import (
    ConvParams,
    reference_conv,
    reference_deconv_bprop,
    reference_deconv_fprop,
)

SETTINGS = {
    "pointwise": {"C": 3, "K": 2, "N": 2},
    "volume": {"C": 2, "N": 2, "K": 3, "D": 3, "H": 4, "W": 5, "T": 2, "R": 3, "S": 2, "pad_d": 1},
    "strided": {"C": 2, "N": 3, "H": 6, "W": 8, "R": 3, "S": 2, "str_h": 2, "str_w": 3, "pad_h": 1},
    "dilated": {"K": 2, "H": 7, "W": 9, "R": 2, "S": 3, "dil_h": 3, "dil_w": 2, "str_w": 2},
    "wide": {"C": 17, "K": 19, "N": 5, "H": 5, "W": 9, "R": 3, "S": 3, "pad_h": 1, "pad_w": 1},
}


def whole_numbers(*shapes):
    """Values whose sums of products are exact."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


def with_gradients(y, *inputs):
    error = ng.placeholder(y.axes)
    return [y, *(ng.deriv(y, x, error) for x in inputs)], error


def pool_params(op, **given):
    defaults = {f"{key}_{a}": n for key, n in (("pad", 0), ("str", 1)) for a in "cdhw"}
    return {"op": op, **dict.fromkeys("JTRS", 1), **defaults, **given}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("deconv", [False, True])
def test_legacy_ops_match_the_reference_when_lengths_come_late(run, name, deconv):
    c = ConvParams(**SETTINGS[name], deconv=deconv)
    x, w, y = ([ng.make_axis(name=a) for a in axes.names] for axes in (c.ax_i, c.ax_f, c.ax_o))
    x, w = ng.placeholder(x), ng.placeholder(w)
    function = ng.deconvolution if deconv else ng.convolution
    results, error = with_gradients(function(c.conv_params, x, w, y), x, w)
    for axes, shape in [(x.axes, c.dimI), (w.axes, c.dimF), (ng.make_axes(y), c.dimO)]:
        axes.set_shape(shape)
    values = valI, valF, valE = whole_numbers(c.dimI, c.dimF, c.dimO)

    if deconv:
        slopes = reference_deconv_bprop(c.conv_params, valE, valI, valF)
        expected = [reference_deconv_fprop(c.conv_params, valI, valF), *slopes]
    else:
        expected = reference_conv(c.dimI, c.dimF, c.dimO, c.conv_params, *values)
    assert [op.axes for op in results] == [c.ax_o, c.ax_i, c.ax_f]
    for got, wanted in zip(run(results, dict(zip([x, w, error], values))), expected):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
def test_every_small_window_with_uneven_padding(run, stride):
    x, [values] = ng.placeholder({"C": 2, "W": 8}), whole_numbers((2, 8))
    results, expected, feeds = [], [], {x: values}
    for taps, dilation, padding in itertools.product([1, 2, 3], [1, 2, 3], [(0, 1), (5, 0)]):
        w = ng.placeholder({"C": 2, "S": taps})
        settings = {"stride": stride, "dilation": dilation, "padding": padding}
        ops, error = with_gradients(ng.conv(x, w, over="C", window={"W": "S"}, **settings), x, w)
        c = ConvParams(C=2, W=8, S=taps, str_w=stride, dil_w=dilation, pad_w=padding)
        feeds[w], feeds[error] = whole_numbers((2, taps), c.dimO[3])
        results += ops
        given = c.conv_params, values, feeds[w], feeds[error]
        expected += reference_conv(c.dimI, c.dimF, c.dimO, *given)
    for got, wanted in zip(run(results, feeds), expected, strict=True):
        assert_array_equal(got.ravel(), wanted.ravel())


def test_conv_and_pools_work_out_their_axes_from_late_lengths(run):
    N, W, C = (ng.make_axis(name=name) for name in "NWC")
    x, w = ng.placeholder([N, W, C]), ng.constant(1, {"K": 1, "S": 2, "C": 1})
    y = ng.conv(x, w, over=C, window={W: "S"}, stride=2, padding="same")
    results = [y, ng.max_pool(y, {W: 2}, 1), ng.avg_pool(y, {"W": 2}, padding="same")]
    x.axes.set_shape([1, 5, 1])

    assert [op.axes.names for op in results] == [("N", "W", "K")] * 3
    got = run(results, {x: np.reshape([1, 2, 3, 4, 5], (1, 5, 1))})
    assert [value.ravel().tolist() for value in got] == [[3, 7, 5], [7, 7], [5, 5]]


def test_an_empty_batch_gives_a_zero_filter_gradient(run):
    x, w = ng.variable({"N": 0, "C": 2, "W": 4}), ng.variable({"C": 2, "S": 2})
    y = ng.max_pool(ng.conv(x, w, over="C", window={"W": "S"}), {"W": 2})
    value, dx, dw = run([y, *(ng.deriv(ng.sum(y, out_axes=()), by) for by in (x, w))])
    assert (value.shape, dx.shape, dw.tolist()) == ((0, 1), (0, 2, 4), [[0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("op", "output", "gradient"),
    [("max", [-2, -2, -1], [1, 1, 0, 0, 1]), ("avg", [-2, -2, -3], [1, 0.5, 0.5, 0.5, 0.5])],
)
def test_legacy_pooling_over_channels_ignores_padding(run, op, output, gradient):
    x = ng.placeholder(dict(zip("CDHWN", [5, 1, 1, 1, 1])))
    axes = dict(zip("KMPQN", [3, 1, 1, 1, 1]))
    y = ng.pooling(pool_params(op, J=2, pad_c=1, str_c=2), x, axes)
    got = run(
        [y, ng.deriv(ng.sum(y, out_axes=()), x)],
        {x: np.reshape([-2, -2, -2, -5, -1], x.axes.lengths)},
    )
    assert y.axes.names == tuple("KMPQN")
    assert [value.ravel().tolist() for value in got] == [output, gradient]


def test_the_first_maximum_takes_the_gradient_and_padding_never_does(run):
    x = ng.placeholder({"H": 2, "W": 2})
    pools = [ng.max_pool(x, {"W": 2, "H": 2}), ng.max_pool(x, {"H": 2, "W": 2}, padding=1)]
    results = [ng.deriv(ng.sum(y), x) for y in pools]
    got = run(results, {x: [[-np.inf, 3], [3, 1]]})
    assert_array_equal(got, [[[0, 1], [0, 0]], [[1, 1], [1, 1]]])


def test_max_pool_keeps_integers_and_nan(run):
    x, whole = ng.placeholder({"W": 4}), ng.placeholder({"W": 4}, np.int32)
    pools = [ng.max_pool(op, {"W": 2}, padding=1) for op in (x, whole)]
    got = run(pools, {x: [-1, np.nan, 2, -3], whole: [-(2**31), 2**24 + 1, 2, -3]})
    assert_array_equal(got[0], [-1, np.nan, -3])
    assert_array_equal(got[1], np.int32([-(2**31), 2**24 + 1, -3]), strict=True)


def test_positions_may_count_from_either_end(run):
    x = ng.positional(ng.constant(np.arange(6).reshape(1, 1, 6)))
    w = np.ones((1, 1, 2), np.float32)
    results = [ng.conv(x, w, stride={-1: 2}), 2 * ng.avg_pool(x, {2: 2}, stride={-1: 2})]
    assert_allclose(run(results), [[[[1, 5, 9]]]] * 2)


C = ConvParams(C=2, K=3, W=5, S=2)


def legacy(function=ng.convolution, params=C.conv_params, x=C.ax_i, w=C.ax_f, y=C.ax_o):
    return function(params, ng.placeholder(x), ng.placeholder(w), y)


def named(w=None, over="C", window=None, **settings):
    x, w = ng.placeholder({"C": 2, "W": 5}), ng.placeholder(w or {"C": 2, "S": 2})
    return ng.conv(x, w, over=over, window=window or {"W": "S"}, **settings)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: legacy(x=C.ax_i[1:]), "inputs must have 5 axes"),
        (lambda: legacy(w=C.ax_f[1:]), "filters must have 5 axes"),
        (lambda: legacy(y=C.ax_o[1:]), "result must have 5 axes"),
        (lambda: legacy(w=C.ax_f[::-1]), "first axes, C=2 and K=3"),
        (lambda: legacy(y=C.ax_i), r"shape \(3, 1, 1, 4, 1\)[\s\S]*conv_output_dim"),
        (lambda: legacy(params={"pad_d": 0}), "lack str_d.*dil_w"),
        (lambda: legacy(ng.deconvolution), "deconv_output_dim"),
        (lambda: named(over="F"), "no axis 'F'"),
        (lambda: named(over=None), "give `over`"),
        (lambda: named({"C": 3, "S": 2}), "'C' is both 2 and 3"),
        (lambda: named({"C": 2, "S": 6}), "spans 6 does not fit the axis W=5"),
        (lambda: named({"C": 2, "S": 2, "W": 5}), "another name"),
        (lambda: named(window={"C": "S"}), "both a channel and a window"),
        (lambda: named(stride=0), "stride is 0"),
        (lambda: named(dilation=1.5), "dilation is 1.5"),
        (lambda: named(padding=-1), "padding is -1"),
        (lambda: named(padding="full"), "'same' or 'valid'"),
        (lambda: named(stride={"C": 2}), "stride for 'C', but no window"),
        (lambda: ng.conv(ng.ones((1, 3, 4)), ng.ones((2, 2, 2))), "channels of a group"),
        (lambda: ng.conv(ng.ones((1, 3)), ng.ones((2, 3)), over=1), "have no names"),
        (lambda: ng.max_pool(ng.ones((4,)), 2), "dict from axes to sizes"),
        (lambda: ng.avg_pool(ng.ones((4,)), {0: 2}, padding=2), "pad by less than the window"),
        (lambda: ng.pooling(pool_params("l2"), ng.ones(C.ax_i), C.ax_i), "'max' or 'avg'"),
        (lambda: ng.pooling(pool_params("max"), ng.ones(C.ax_i[1:]), C.ax_i), "5 axes"),
        (lambda: ng.pooling(pool_params("max", S=2), ng.ones(C.ax_i), C.ax_i), "has shape"),
    ],
)
def test_a_bad_call_says_what_is_wrong(build, words):
    with pytest.raises(ValueError, match=words):
        build()


@pytest.mark.parametrize(("length", "words"), [(1, "spans 2 does not fit"), (6, "W=5.*W=4|W=4")])
def test_a_late_length_that_does_not_fit_is_refused(backend, length, words):
    W = ng.make_axis(name="W")
    y = legacy(x=C.ax_i[:3] + W + C.ax_i[4:])
    W.length = length
    with pytest.raises(ValueError, match=words):
        backend.add_computation(ng.computation(y, "all"))


@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("order", ["NGCHW", "NHWGC", "GCHWN"])
def test_the_unfolded_image_is_never_stored(order, stride, groups):
    lengths = {"N": 8, "G": groups, "C": 16, "H": 20, "W": 20}
    x = ng.placeholder({name: lengths[name] for name in order})
    w = ng.placeholder({"G": groups, "C": 16, "R": 5, "S": 5, "K": 16})
    y = ng.conv(x, w, over="C", window={"H": "R", "W": "S"}, stride=stride, padding=2)
    results, _ = with_gradients(y, x, w)
    transformer = ngt.allocate_transformer("cpu", threads=2)
    for result in results:
        plan = transformer.add_computation(ng.computation(result, "all")).executable.schedule
        # Unfolded, the image is 25 / stride**2 times as large. A padded copy is 1.44 times.
        assert plan.arena_bytes < 3 * 4 * x.size
        assert any(isinstance(s.core, Product) for k in plan.kernels for s in k.stages)


def test_entries_that_a_bias_rounds_together_tie_in_max_pooling(backend):
    x = np.float32([1e-9, 2e-9])
    pooled = ng.grad(lambda x: ng.max_pool(ng.relu(x + np.float32(1)), {0: 2}).sum())

    with backend.as_default():
        assert pooled(x).tolist() == [1, 0]
