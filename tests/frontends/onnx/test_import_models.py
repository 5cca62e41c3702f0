"""Imported models as modules: calls, weights, training, and agreement with ONNX Runtime."""

import copy
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.frontends.onnx import load


def parsed(text, opset=18, **initializers):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>{text}'
    )
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def draws(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_matches_runtime(proto, *inputs, tolerance=1e-5):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    source = proto if isinstance(proto, str) else proto.SerializeToString()
    model, session = load(proto), onnxruntime.InferenceSession(source, options)
    expected, actual = session.run(None, dict(zip(model.input_names, inputs))), model(*inputs)
    for own, other in zip(actual if expected[1:] else [actual], expected, strict=True):
        assert_allclose(own, other, rtol=tolerance, atol=tolerance, strict=True)


W, B = np.float32([[1, 2], [3, 4], [5, 6]]), np.float32([10, 20])
X = np.float32([[1, 0, 0], [0, 1, 1]])


@pytest.fixture
def affine():
    text = "g (float[N, 3] x) => (float[N, 2] y) { p = MatMul(x, w) y = Add(p, b) }"
    return load(parsed(text, w=W, b=B))


@pytest.mark.slow
def test_minilm_matches_onnx_runtime():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(30522, size=(3, 17))
    mask = (np.arange(17) < [[17], [9], [2]]).astype(np.int64)

    assert_matches_runtime(path, ids, mask, ids % 2, tolerance=5e-5)


def test_inputs_go_by_position_or_name_and_lengths_may_vary(backend):
    text = "g (float[N] a, float[N] b) => (float[N] s, float[N] d) { s = Add(a, b) d = Sub(a, b) }"
    model = load(parsed(text))

    assert (model.input_names, model.output_names) == (("a", "b"), ("s", "d"))
    assert_array_equal(model([5], [2]), np.float32([[7], [3]]), strict=True)
    assert_array_equal(model(b=[1, 2], a=[5, 5]), [[6, 7], [4, 3]])


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, TypeError, "lacks the input 'ids'"),
        (([[1, 2]], [[1, 2]]), {}, TypeError, "got 2 inputs"),
        (([[1, 2]],), {"ids": [[1, 2]]}, TypeError, "got 'ids' twice"),
        ((), {"idz": [[1, 2]]}, TypeError, "has no input 'idz'"),
        (([1, 2],), {}, ValueError, r"must have shape \('N', 2\), not \(2,\)"),
        (([[1, 2, 3]],), {}, ValueError, r"not \(1, 3\)"),
        (([[1, 2.5]],), {}, ValueError, "must hold int32, not float64"),
        (([[1, 2**40]],), {}, ValueError, "must hold int32, not int64"),
    ],
)
def test_wrong_inputs_are_refused(args, kwargs, error, message):
    model = load(parsed("g (int32[N, 2] ids) => (int32[N, 2] y) { y = Neg(ids) }"))

    with pytest.raises(error, match=message):
        model(*args, **kwargs)


def test_gradients_reach_weights_and_inputs(backend, affine):
    by_weight, by_input = ng.grad(lambda x: affine(x).sum(), affine.train_vars(), argnums=0)(X)

    assert_array_equal(by_weight["w"], np.ones((3, 2)))
    assert_array_equal(by_weight["b"], [2, 2])
    assert_array_equal(by_input, [[3, 7, 11]] * 2)


def test_it_takes_named_arrays_and_vmap(backend, affine):
    assert_array_equal(affine(ng.tensor(X.astype(float), ["N", "feature"])), X @ W + B)
    assert_array_equal(ng.vmap(affine)(np.stack([X, -X])), [B + X @ W, B - X @ W])


def test_the_graph_style_trains_it(backend, affine):
    x = ng.placeholder({"N": 2, "feature": 3})
    cost = affine(x).sum()
    backend.computation([cost, ng.optim.SGD(0.5)(cost)], x)(X)

    assert_array_equal(backend.get(affine.vars()["b"]), B - 1)


def test_copies_and_checkpoints_keep_the_weights(backend, affine, tmp_path):
    ng.save(tmp_path / "start.npz", affine)
    twins = copy.deepcopy(affine), pickle.loads(pickle.dumps(affine))
    affine.vars()["b"].value = 0

    assert_array_equal(affine(X), X @ W)
    ng.load(tmp_path / "start.npz", affine)
    for model in (affine, *twins):
        assert_array_equal(model(X), X @ W + B)


def test_only_weights_are_trainable(backend):
    text = """g (float[1, 2, 2, 2] x) => (float[1, 2, 4, 4] y) {
        n = BatchNormalization(x, scale, bias, mean, variance)
        zoom = Mul(half_zoom, twos)
        r = Resize(n, "", zoom)
        m = Add(r, mask)
        y = Mul(m, temperature)
    }"""
    ones = dict.fromkeys(["scale", "bias", "mean", "variance", "unused"], np.ones(2, np.float32))
    others = {
        "half_zoom": [0.5, 0.5, 1, 1],
        "twos": [2],
        "mask": [0, -np.inf] * 2,
        "temperature": 2,
    }
    model = load(parsed(text, **ones, **{name: np.float32(x) for name, x in others.items()}))

    assert list(model.train_vars()) == ["scale", "bias"]
    assert list(model.vars()) == ["scale", "bias", "mean", "variance", "temperature"]
    assert "temperature" in model.unfreeze("temperature").train_vars()
    assert model(np.ones((1, 2, 2, 2)))[0, 0, 0].tolist() == [2, -np.inf, 2, -np.inf]


@pytest.mark.parametrize(("producer", "names"), [("pytorch", ["a", "b"]), ("other", ["a"])])
def test_equal_parameters_from_pytorch_are_not_tied(producer, names):
    proto = parsed("g (float[2] x) => (float[2] y) { b = Identity(a) y = Sum(x, a, b) }", a=B)
    proto.producer_name = producer

    assert list(load(proto).train_vars()) == names


def test_an_embedding_has_a_sparse_gradient(backend):
    model = load(parsed("g (int64[N] ids) => (float[N, 2] y) { y = Gather(w, ids) }", w=W))

    gradient = ng.grad(lambda ids: model(ids).sum(), model.train_vars())(np.array([2, 2]))["w"]

    assert isinstance(gradient, ng.IndexedSlices)
    assert_array_equal(gradient.to_dense(), [[0, 0], [0, 0], [2, 2]])


def test_an_input_that_decides_a_shape_must_be_an_array(backend):
    text = "g (float[6] x, int64[2] shape) => (float[A, B] y) { [fold] y = Reshape(x, shape) }"
    model, x = load(parsed(text)), np.arange(6.0)

    assert [model(x, shape).shape for shape in ([2, 3], [-1, 2])] == [(2, 3), (3, 2)]
    assert ng.jit(lambda x: model(x, [1, 6]))(x).shape == (1, 6)
    with pytest.raises(NotImplementedError, match="Reshape node 'fold': a shape depends on the da"):
        ng.jit(model)(x, np.array([2, 3]))


def test_dropout_follows_the_mode(backend):
    text = "g (float[N] x) => (float[N] y) { y = Dropout(x, rate, is_on) }"
    model, x = load(parsed(text, rate=np.float32(0.75), is_on=True)), np.ones(4000)
    ng.seed(0)

    assert set(model(x)) == {0, 4} and model(x).mean() == pytest.approx(1, abs=0.15)
    assert_array_equal(model.eval()(x), x)


def test_normal_draws_are_new_in_each_call(backend):
    text = "g (float[N] x) => (float[N] y) { y = RandomNormalLike<mean=3.0, scale=2.0>(x) }"
    model = load(parsed(text))
    ng.seed(0)
    first, second = (model(np.ones(4000)) for _ in range(2))

    assert (first.mean(), first.std()) == pytest.approx((3, 2), abs=0.15)
    assert (first != second).all()


CASES = {
    "shape arithmetic": (
        11,
        """g (float[A, B, C] x) => (float[D, E] y) <int64 zero = {0}, int64[1] rest = {-1}> {
            s = Shape(x) n = Gather(s, zero) m = Mul(n, n) u = Unsqueeze<axes=[0]>(m)
            t = Concat<axis=0>(u, rest) y = Reshape(x, t) }""",
        [draws(2, 6, 3)],
    ),
    "attributes of old opsets": (
        7,
        """g (float[1, 2, 4, 4] x) => (y) {
            c = Clip<min=-0.5>(x) p = Pad<pads=[0, 0, 1, 0, 0, 0, 0, 2], value=1.5>(c)
            s = Slice<starts=[1], ends=[99], axes=[3]>(p) m = Softmax(s)
            u = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(m) d = Dropout<ratio=0.3>(u)
            a, b = Split<axis=2, split=[3, 7]>(d) y, i = TopK<k=2>(b) }""",
        [draws(1, 2, 4, 4)],
    ),
    "old resize": (
        10,
        "g (float[1, 1, 7, 5] x) => (y) <float[4] s = {1, 1, 0.6, 1.7}> { y = Resize(x, s) }",
        [draws(1, 1, 7, 5)],
    ),
    "backward slice with an open end": (
        18,
        """g (float[N] x) => (y) <int64[1] back = {-1}, int64[1] open = {9223372036854775807}> {
            y = Slice(x, back, open, back, back) }""",
        [draws(4)],
    ),
    "local functions": (
        18,
        """g (float[N] x) => (y) { h = own.Twice<slope=0.25>(x) y = own.Twice(h) }
        <domain: "own", opset_import: ["": 18]> Twice <slope: float = 0.5> (x) => (y) {
            h = LeakyRelu<alpha: float = @slope>(x) y = Add(h, h) }""",
        [draws(9)],
    ),
    "nodes out of order": (18, "g (float[N] x) => (y) { y = Exp(h) h = Neg(x) }", [draws(3)]),
    "branch on data": (
        18,
        """g (float[N] x) => (y) <float zero = {0}> { s = ReduceSum(x) c = Greater(s, zero)
            y = If(c) <then_branch = a () => (r) { r = Exp(x) },
                       else_branch = b () => (r) { r = Neg(x) }> }""",
        [np.float32([1, -3])],
    ),
    "loop that stops on data": (
        18,
        """g (float[N] x) => (y) <bool on = {1}, float most = {100}> { y = Loop("", on, x)
            <body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w) {
                w = Add(v, v) s = ReduceMax<keepdims=0>(w) d = Less(s, most) }> }""",
        [np.float32([1, 3])],
    ),
    "counted loop that stacks": (
        18,
        """g (float[N] x) => (y, z) <int64 n = {4}> { y, z = Loop(n, "", x)
            <body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w, float[N] u) {
                f = Cast<to=1>(i) w = Add(v, f) u = Neg(w) d = Identity(c) }> }""",
        [draws(2)],
    ),
    "loop whose carry grows": (
        18,
        """g (float[N] x) => (y) { m = Size(x) y = Loop(m, "", x)
            <body = b (int64 i, bool c, float[A] v) => (bool d, float[B] w) {
                w = Concat<axis=0>(v, x) d = Identity(c) }> }""",
        [draws(3)],
    ),
    "scan backwards along columns": (
        18,
        """g (float[2] s, float[2, T] x) => (y, z) { y, z = Scan(s, x) <num_scan_inputs=1,
            scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
            scan_output_directions=[1],
            body = b (float[2] a, float[2] e) => (float[2] c, float[2] o) {
                c = Add(a, e) o = Mul(c, a) }> }""",
        [draws(2), draws(2, 5)],
    ),
    "grouped transposed convolution": (
        18,
        """g (float[2, 4, 3, 5] x, float[4, 3, 3, 2] w) => (y) { y = ConvTranspose<group=2,
            strides=[2, 3], dilations=[2, 1], pads=[1, 0, 2, 1], output_padding=[1, 2]>(x, w) }""",
        [draws(2, 4, 3, 5), draws(4, 3, 3, 2)],
    ),
    "positions of maxima in a batch": (
        18,
        """g (float[2, 3, 5, 6] x) => (y, i) { y, i = MaxPool<kernel_shape=[2, 3], strides=[2, 2],
            pads=[1, 0, 0, 1], storage_order=1, ceil_mode=1>(x) }""",
        [draws(2, 3, 5, 6)],
    ),
    **{
        f"{name} with lengths": (
            18,
            f"""g (float[4, 3, 2] x, float[2, {5 * n}, 2] w, float[2, {5 * n}, 5] r,
                float[2, {10 * n}] b, int32[3] n, float[2, 3, 5] h) => (y, last) {{
                y, last = {name}<hidden_size=5, direction="bidirectional", {more}>(x, w, r, b, n, h)
            }}""",
            [
                *(draws(4, 3, 2), draws(2, 5 * n, 2), draws(2, 5 * n, 5), draws(2, 10 * n)),
                *(np.int32([4, 1, 3]), draws(2, 3, 5)),
            ],
        )
        for name, n, more in [
            ("RNN", 1, 'activations=["LeakyRelu", "Elu"], activation_alpha=[0.3, 0.6]'),
            ("GRU", 3, "linear_before_reset=1"),
            ("LSTM", 4, "clip=1.5"),
        ]
    },
}


@pytest.mark.parametrize("name", CASES)
def test_what_node_tests_leave_out_matches_onnx_runtime(backend, name):
    opset, text, inputs = CASES[name]

    assert_matches_runtime(parsed(text, opset), *inputs)


@pytest.mark.parametrize(
    "name", ["grouped transposed convolution", "counted loop that stacks", "LSTM with lengths"]
)
def test_gradients_match_finite_differences(backend, name):
    opset, text, inputs = CASES[name]
    model = load(parsed(text.replace("float", "double").replace("to=1", "to=11"), opset))
    place = min(1, len(inputs) - 1)
    x, step = inputs[place].astype(float), 1e-6 * draws(*inputs[place].shape).astype(float)

    def cost(x):
        result = model(*inputs[:place], x, *inputs[place + 1 :])
        return (result[0] ** 2).sum()

    rise = (cost(x + step) - cost(x - step)) / 2
    assert (ng.grad(cost)(x) * step).sum() == pytest.approx(rise, rel=1e-5)


@pytest.mark.parametrize("name", ["Atan", "Asin", "Acos", "Asinh", "Acosh", "Atanh"])
def test_inverse_functions_are_accurate_in_float64(backend, name):
    model = load(parsed(f"g (double[N] x) => (y) {{ y = {name}(x) }}"))
    sizes = np.array([0, 1e-200, 1e-9, 0.3, 0.999999, 1, 1.000001, 7, 1e10, 1e300, np.inf, np.nan])
    x = np.concatenate([sizes, -sizes])

    with np.errstate(all="ignore"):
        assert_allclose(model(x), getattr(np, f"arc{name[1:]}")(x), rtol=1e-14)
