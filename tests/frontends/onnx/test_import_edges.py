"""Imported models at the edges: ranges, ties, NaN, switches, default inputs and modes."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.frontends.onnx import load
from ngraph.frontends.onnx.importing import files
from tests.frontends.onnx.test_import_models import assert_matches_runtime, parsed

NAN, INF = np.nan, np.inf


def switch(kind, condition):
    """The first branch fits 4 elements, and the second 6."""
    return f"""g (float[N] x, {kind} s) => (y) <{kind} two = {{2}}, {kind} one = {{1}},
            int64[2] four = {{2, 2}}, int64[2] six = {{2, 3}}> {{
        {condition}
        y = If(c) <then_branch = a () => (r) {{ r = Reshape(x, four) }},
                   else_branch = b () => (r) {{ r = Reshape(x, six) }}> }}"""


@pytest.mark.parametrize(
    ("kind", "condition"),
    [
        ("int64", "c = Equal(s, two)"),
        ("float", "c = Greater(s, one)"),
        ("int64", "d = Sub(s, one) e = Cast<to=9>(d) f = Not(e) c = Not(f)"),
    ],
)
def test_only_the_branch_that_a_scalar_chooses_must_fit(backend, kind, condition):
    model = load(parsed(switch(kind, condition)))

    assert ng.jit(lambda x: model(x, 2))(np.arange(4.0)).tolist() == [[0, 1], [2, 3]]
    assert model(np.arange(4), 2).tolist() == [[0, 1], [2, 3]]
    assert model(np.arange(6), 1).tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(ValueError, match="Reshape"):
        model(np.arange(6), 2)
    with pytest.raises(ValueError, match="both branches must fit, unless"):
        ng.jit(model)(np.arange(4.0), np.array(2))


@pytest.mark.parametrize("count", [0, 2])
def test_a_scalar_may_count_the_steps_of_a_loop_whose_carry_grows(backend, count):
    text = """g (float[N] x, int64 n) => (y) { y = Loop(n, "", x)
        <body = b (int64 i, bool c, float[A] v) => (bool d, float[B] w) {
            w = Concat<axis=0>(v, x) d = Identity(c) }> }"""

    assert_matches_runtime(parsed(text), np.float32([1, 2]), np.array(count))


def test_the_body_of_a_loop_of_no_steps_need_not_fit(backend):
    text = """g (float[N] x, int64 n) => (y) <float[3] three = {1, 2, 3}> { y = Loop(n, "", x)
        <body = b (int64 i, bool c, float[A] v) => (bool d, float[B] w) {
            w = Add(v, three) d = Identity(c) }> }"""

    assert load(parsed(text))([1, 2], 0).tolist() == [1, 2]


@pytest.fixture
def bfloat16_product():
    text = "g (bfloat16[2] x) => (y) { y = Mul(x, w) }"
    return parsed(text, w=np.array([1, 2], ml_dtypes.bfloat16))


def test_bfloat16_weights_are_read_as_numbers(backend, bfloat16_product):
    assert_allclose(np.float32(load(bfloat16_product)([1.001, 3.3])), [1.001, 6.6], rtol=2**-8)


def test_an_onnx_that_misreads_bfloat16_is_named(monkeypatch, bfloat16_product):
    monkeypatch.setattr(files, "_GIVES_BITS", True)

    with pytest.raises(NotImplementedError, match=r"bfloat16, unless onnx is upgraded to 1\.19"):
        load(bfloat16_product)


STANDARDIZED = "MeanVarianceNormalization<axes=[0]>"


@pytest.mark.parametrize(
    ("node", "dtype", "inputs", "expected"),
    [
        ("Cosh", "float32", [[89, -89]], np.cosh([89, -89])),
        ("Sinh", "float32", [[89, -89, 1e-20]], np.sinh([89, -89, 1e-20])),
        ("Cosh", "float16", [[11.5]], np.cosh([11.5])),
        ("Softplus", "float32", [[200, -80]], [200, np.exp(-80)]),
        ("ReduceL2", "float32", [[3e30, 4e30]], [5e30]),
        ("ReduceLogSumExp", "float32", [[200, 200]], [200 + np.log(2)]),
        (STANDARDIZED, "float32", [[10000, 10002]], [-1, 1]),
        (STANDARDIZED, "float32", [[1e38, 3e38]], [-1, 1]),
        (STANDARDIZED, "float64", [[1e12, 1e12 + 2]], [-1, 1]),
        (STANDARDIZED, "float16", [[7, 7]], [0, 0]),
        ("Mean", "float32", [[3e38], [2e38], [1e38]], [2e38]),
        ("Mean", "float16", [[60000], [40000]], [50000]),
        ("Sum", "float16", [[60000], [60000], [-60000]], [60000]),
        ("Gemm<alpha=0.001>", "float16", [[[1000]], [[1000]]], [[1000]]),
        ("Gemm", "float16", [[[300]], [[300]], [-60000]], [[30000]]),
        ("Shrink<lambd=1.5, bias=1.0>", "uint8", [[0, 1, 2, 200]], [0, 0, 1, 199]),
        ("Celu<alpha=0.01>", "float32", [[-1e-9, 3e38]], [-1e-9, 3e38]),
    ],
)
def test_no_step_overflows_or_cancels_where_the_result_fits(backend, node, dtype, inputs, expected):
    kind = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    names = "abc"[: len(inputs)]
    declared = ", ".join(f"{kind}[] {name}" for name in names)
    model = load(parsed(f"g ({declared}) => (y) {{ y = {node}({', '.join(names)}) }}"))

    y = model(*inputs)

    assert y.dtype == dtype
    assert_allclose(y, expected, rtol=1e-3 if dtype == "float16" else 1e-6)


def test_a_float16_mean_loss_may_have_a_sum_that_overflows(backend):
    text = """g (float16[N, 2] z, int64[N] t) => (y) {
        y = SoftmaxCrossEntropyLoss<ignore_index=-1>(z, t) }"""

    assert load(parsed(text))([[0, 1000]] * 100, [0] * 100) == np.float16(1000)


@pytest.mark.parametrize("rounding", ["round_prefer_ceil", "round_prefer_floor", "floor", "ceil"])
@pytest.mark.parametrize("mode", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
def test_nearest_resize_breaks_ties_as_onnx_runtime_does(backend, mode, rounding):
    text = f"""g (float[20, 14, 3] x) => (y) <int64[3] sizes = {{6, 4, 11}}> {{
        y = Resize<coordinate_transformation_mode="{mode}", nearest_mode="{rounding}">(
            x, "", "", sizes) }}"""

    assert_matches_runtime(parsed(text, 19), np.arange(840, dtype=np.float32).reshape(20, 14, 3))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [2, 5])
def test_nan_is_the_greatest_value_to_top_k(backend, k, largest):
    text = f"""g (float[6, 2] x) => (y, i) <int64[1] k = {{{k}}}> {{
        y, i = TopK<axis=0, largest={largest}>(x, k) }}"""
    x = np.float32([[NAN, 3, NAN, 1, INF, 1], [3, NAN, 1, -INF, 3, 4]]).T

    assert_matches_runtime(parsed(text), x)


def test_a_value_replaces_the_default_of_an_input(backend):
    text = """g (float[2] w, float[2] x, int64[K] shape) => (y) {
        v = Identity(w) p = Mul(x, v) y = Reshape(p, shape) }"""
    proto = parsed(text, w=np.float32([2, 3]), shape=[2])
    proto.producer_name = "pytorch"
    model = load(proto)

    assert model.input_names == ("x",)
    assert model([1, 10], w=[5, 6]).tolist() == model([5, 6], [1, 10]).tolist() == [5, 60]
    assert model([1, 10], shape=[2, 1]).tolist() == [[2], [30]]
    assert model([1, 10]).tolist() == [2, 30]
    assert ng.grad(lambda w: model([1, 10], w=w).sum())(np.ones(2)).tolist() == [1, 10]
    with pytest.raises(ValueError, match="'w' must have shape"):
        model([1, 10], w=[1, 2, 3])


BATCH = np.float32([[1], [5]])
TRAINING = "m, v = BatchNormalization<training_mode=1, momentum=0.5, epsilon=0.0>"


def normalizing(nodes, opset=18):
    starts = {"s": [1], "b": [0], "mean": [1], "variance": [16]}
    text = f"g (float[N, 1] x) => (float[N, 1] y) {{ {nodes} }}"
    return load(parsed(text, opset, **{name: np.float32(x) for name, x in starts.items()}))


def statistics(model):
    return [model.state_dict()[name].item() for name in ("mean", "variance")]


@pytest.mark.parametrize(
    ("opset", "node"),
    [(18, TRAINING), (13, "m, v, p, q = BatchNormalization<momentum=0.5, epsilon=0.0>")],
)
def test_batch_norm_follows_the_mode(default, opset, node):
    model = normalizing(f"y, {node}(x, s, b, mean, variance)", opset)

    assert_allclose(model.eval()(BATCH), [[0], [1]], atol=1e-6)
    assert statistics(model) == [1, 16]
    assert_allclose(model.train()(BATCH), [[-1], [1]], atol=1e-6)
    assert statistics(model) == [2, 10]
    ng.jit(ng.grad(lambda x: model(x).sum(), model.train_vars()))(BATCH)
    assert statistics(model) == [2.5, 7]
    assert_allclose(model.eval()(BATCH), (BATCH - 2.5) / 7**0.5, atol=1e-6)


def test_batch_norm_under_vmap_says_that_it_keeps_its_statistics(default):
    model = normalizing(f"y, {TRAINING}(x, s, b, mean, variance)")

    with pytest.warns(UserWarning, match="under vmap"):
        assert_allclose(ng.vmap(model)(np.stack([BATCH] * 2)), [[[-1], [1]]] * 2, atol=1e-6)
    assert statistics(model) == [1, 16]


def test_batch_norm_in_a_loop_updates_once_a_step(default):
    model = normalizing(f"""n = Constant<value_int=2>() y = Loop(n, "", x)
        <body = g (int64 i, bool c, float[N, 1] h) => (bool d, float[N, 1] w) {{
            w, {TRAINING}(x, s, b, mean, variance) d = Identity(c) }}>""")

    model(BATCH)

    assert statistics(model) == [2.5, 7]


def test_batch_norm_in_the_graph_style_updates_when_it_runs(default):
    model, x = (
        normalizing(f"y, {TRAINING}(x, s, b, mean, variance)"),
        ng.placeholder({"N": 2, "C": 1}),
    )
    step = default.computation(model(x), x)

    assert statistics(model) == [1, 16]
    step(BATCH)
    assert statistics(model) == [2, 10]


def test_batch_norm_exported_for_inference_keeps_its_statistics(default):
    model = normalizing("y = BatchNormalization<epsilon=0.0>(x, s, b, mean, variance)")

    assert_allclose(model.train()(BATCH), [[0], [1]], atol=1e-6)
    assert statistics(model) == [1, 16]


def test_statistics_that_cannot_be_updated_are_named(default):
    model = normalizing(f"k = Identity(mean) y, {TRAINING}(x, s, b, k, variance)")

    with pytest.warns(UserWarning, match="cannot update the constant 'k'"):
        model(BATCH)


def test_dropout_with_a_seed_runs_after_eval(backend):
    text = "g (float[N] x) => (y) { y = Dropout<seed=1>(x, rate, is_on) }"
    model = load(parsed(text, rate=np.float32(0.5), is_on=True))

    assert_array_equal(model.eval()([1, 2]), [1, 2])


def test_normal_draws_of_doubles_have_their_digits(backend):
    text = "g () => (double[4000] y) { y = RandomNormal<shape=[4000], mean=1e10, dtype=11>() }"

    assert load(parsed(text))().std() == pytest.approx(1, abs=0.1)
