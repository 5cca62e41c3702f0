"""Open lengths, on the way out and on the way in."""

import io
import warnings

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.frontends.onnx import export, load
from ngraph.frontends.onnx.importing import model as importer
from tests.frontends.onnx.test_export import dims, normal, operators, reference, run
from tests.frontends.onnx.test_import_models import parsed

BOTH = ["N", "input_dim1"]
TABLE, FILTERS = normal(16, 3), normal(4, 3, 3)


def running_total(x):
    return ng.scan(lambda total, row: (total + row,) * 2, ng.zeros(x.shape[1:]), x)[1]


OPEN = {
    "every other": lambda x: x[::2, ::-3],
    "scale": lambda x: x * x.shape[1] ** -0.5,
    "len": lambda x: x.reshape(len(x), x.shape[1] * 3) * len(x),
    "differences": lambda x: x[:, 1:] - x[:, :-1],
    "shift": lambda x: ng.pad(x[:, :-1], [(0, 0), (1, 0), (0, 0)]),
    "flipped part": lambda x: x[:, :-1][:, ::-1],
    "head of padding": lambda x: ng.pad(x, [(0, 0), (0, 1), (0, 0)])[:, :2],
    "merged": lambda x: x.reshape(x.shape[0] * x.shape[1], 3)[::2],
    "transposed in memory": lambda x: x.ravel().reshape(x.shape[1], x.shape[0], 3),
    "causal": lambda x: ng.softmax(ng.tril(x @ x.swapaxes(1, 2)), axis=-1) @ x,
    "last": lambda x: x[:, -1] + ng.arange(x.shape[1]).sum() // x.shape[1],
    "table": lambda x: x + ng.positional(TABLE)[: x.shape[1]],
    "scan": running_total,
    "sorted": lambda x: ng.sort(x, axis=1),
    "gradient": ng.grad(lambda x: (ng.cumsum(x, axis=1)[:, ::2] ** 2).sum()),
}


@pytest.mark.parametrize("name", OPEN)
def test_one_graph_is_right_for_every_length(name):
    proto = export(OPEN[name], normal(4, 4, 3), dynamic=BOTH)

    assert dims(proto.graph.input[0]) == [*BOTH, 3]
    for shape in [(1, 1), (1, 6), (5, 1), (2, 2), (3, 3), (7, 16), (0, 4)]:
        x = normal(*shape, 3)
        assert_allclose(run(proto, x)[0], reference(OPEN[name], x), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(("stride", "padding"), [(1, 1), (2, 1), (3, 0), (2, 2)])
def test_a_convolution_along_an_open_length_is_one_conv(stride, padding):
    def convolved(x):
        return ng.conv(x, FILTERS, stride=stride, padding=padding)

    proto = export(convolved, normal(2, 3, 8), dynamic=["N", "input_dim2"])

    assert operators(proto).count("Conv") == 1
    for length in range(3 - 2 * min(padding, 1), 10):
        x = normal(1, 3, length)
        assert_allclose(run(proto, x)[0], reference(convolved, x), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -x if x.shape[0] == 1 else x,
        lambda x: -x if x.shape[0] == 1000 else x,
        lambda x: -x if x.shape[0] > 5000 else x,
        lambda x: -x if x.shape[0] % 2 else x,
        lambda x: x / int(x.shape[0]),
    ],
)
def test_code_that_singles_out_a_length_is_refused_at_its_line(function):
    line = function.__code__.co_firstlineno

    with pytest.raises(ValueError, match=rf"any length of N: .*\n.*test_lengths.py:{line} "):
        export(function, normal(8), dynamic=["N"])


def at_most_twenty(x):
    assert x.shape[0] <= 20
    return -x


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (at_most_twenty, 20, 21),
        (lambda x: x + ng.positional(TABLE)[: x.shape[0], 0], 16, 17),
        (lambda x: x.reshape(x.shape[0] // 4, 4).sum(axis=1), 12, 13),
        (lambda x: x.sum() / max(x.shape[0], 1), 1, 0),
    ],
)
def test_the_file_checks_the_lengths_that_its_graph_needs(function, good, bad):
    proto, x = export(function, normal(8), dynamic=["N"]), normal(good)

    assert_allclose(run(proto, x)[0], reference(function, x), 1e-5, 1e-6)
    with pytest.raises(Exception, match=r"the model needs .*N"):
        run(proto, normal(bad))


def test_a_slice_that_a_length_of_one_cuts_short_warns_and_is_checked():
    with pytest.warns(UserWarning, match="fails for N=1"):
        proto = export(lambda x: x[:2], normal(8))

    assert run(proto, np.float32([1, 2, 3]))[0].tolist() == [1, 2]
    with pytest.raises(Exception, match="the model needs N-2 >= 0"):
        run(proto, normal(1))


def test_other_graphs_on_the_same_axis_do_not_count():
    x = ng.placeholder({"N": 8})
    head = ng.tensor_slice(x, [slice(6)])

    proto = export(-x, x, dynamic=["N"])

    assert run(proto, np.float32([1]))[0].tolist() == [-1]
    assert head.axes.lengths == (6,)


def test_an_input_may_have_an_axis_that_follows_another():
    x = ng.placeholder([ng.slice_axis(ng.make_axis(9, "N"), slice(4))])

    assert run(export(-x, x, dynamic=["N"]), np.float32([1, 2]))[0].tolist() == [-1, -2]
    assert x.axes.lengths == (4,)


@pytest.fixture
def counts(backend, monkeypatch):
    """How often imported models are traced, and compiled."""
    found = {"traces": 0, "compilations": 0}

    def counting(function, key):
        def counted(*args, **kwargs):
            found[key] += 1
            return function(*args, **kwargs)

        return counted

    monkeypatch.setattr(importer, "ConstantFolder", counting(importer.ConstantFolder, "traces"))
    compiled = counting(ngt.Transformer._compiled, "compilations")
    monkeypatch.setattr(ngt.Transformer, "_compiled", compiled)
    return found


def assert_runs_alike(model, proto, inputs):
    for x in inputs:
        assert_allclose(model(x), run(proto, x)[0], 1e-4, 1e-5, strict=True)


SHAPES = [(2, 5), (3, 8), (6, 4), (4, 4), (9, 15)]
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] rest = {-1}, int64[3] ones = {1, 1, 1}, float f0 = {0},
    float f1 = {1}>"""
LENGTHS = "s = Shape(x) n = Gather(s, zero) t = Gather(s, one) u = Unsqueeze(t, first)"
GRAPHS = {
    "reshape": """m = Mul(n, t) v = Unsqueeze(m, first) c = Concat<axis=0>(v, rest)
        y = Reshape(x, c)""",
    "half": "h = Div(u, two) y = Slice(x, first, h, second)",
    "range": "y = Range(zero, t, one)",
    "float range": "f = Cast<to=1>(t) y = Range(f0, f, f1)",
    "expand as in PyTorch": """c = Concat<axis=0>(u, rest, rest) e = Equal(c, rest)
        w = Where(e, ones, c) m = ReduceSum(x, first) y = Expand(m, w)""",
    "filled": "k = Cast<to=6>(s) l = Cast<to=7>(k) y = ConstantOfShape<value=float[1] {3}>(l)",
    "product": "p = ReduceProd(s) y = Reshape(x, p)",
    "length as data": "z = Size(x) f = Cast<to=1>(z) r = Sqrt(f) y = Div(x, r)",
    "last": "l = Sub(t, one) y = Gather<axis=1>(x, l)",
    "tile and pad": """r = Concat<axis=0>(second, second, u) a = Tile(x, r)
        p = Concat<axis=0>(first, u) y = Pad(a, p, "", second)""",
    "loop": """z = Loop(t, "", x) <body = b (int64 i, bool c, float[N, T, 3] v)
        => (bool d, float[N, T, 3] w) { w = Add(v, x) d = Identity(c) }>
        y = Reshape(z, s)""",
}


def graph(body):
    proto = parsed(f"g (float[N, T, 3] x) => (y) {CONSTANTS} {{ {LENGTHS} {body} }}")
    return onnx.shape_inference.infer_shapes(proto, data_prop=True)


@pytest.mark.parametrize("name", GRAPHS)
def test_shape_arithmetic_is_compiled_once(counts, name):
    proto = graph(GRAPHS[name])
    model = load(proto)

    assert_runs_alike(model, proto, [normal(*shape, 3) for shape in SHAPES])
    assert counts == {"traces": 1, "compilations": 1}
    assert_runs_alike(model, proto, [normal(1, 3, 3), normal(2, 1, 3)])


@pytest.mark.parametrize(
    "body",
    [
        'z = Constant<value=float[3] {1, 1, 2}>() y = Resize<mode="linear">(x, "", z)',
        """m = Unsqueeze(n, first) l = Constant<value=int64[1] {5}>() c = Concat<axis=0>(m, u, l)
            y = Resize(x, "", "", c)""",
    ],
)
def test_the_axes_that_are_not_resized_stay_open(counts, body):
    proto = graph(body)

    assert_runs_alike(load(proto), proto, [normal(*shape, 3) for shape in SHAPES])
    assert counts["traces"] == 1


BRANCH = """c = Equal(t, {}) y = If(c) <then_branch = a () => (float[N, T, 3] r) {{ r = Exp(x) }},
    else_branch = b () => (float[N, T, 3] q) {{ q = Neg(x) }}>"""


def test_a_branch_on_a_length_is_traced_once_for_each_side(counts):
    proto = graph(BRANCH.format("n"))

    assert_runs_alike(load(proto), proto, [normal(*shape, 3) for shape in [*SHAPES, (7, 7)]])
    assert counts["traces"] == 2


def test_an_imported_branch_on_a_length_is_not_exported_as_one_side():
    with pytest.raises(ValueError, match="treats x_dim1=1"):
        export(load(graph(BRANCH.format("one"))), normal(2, 5, 3), dynamic=["x_dim1"])


def from_torch(module, example, open_dims):
    import torch

    file, names = io.BytesIO(), {"input_names": ["x"], "dynamic_axes": {"x": open_dims}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), (torch.tensor(example),), file, dynamo=False, **names)
    return onnx.load_from_string(file.getvalue())


@pytest.fixture(scope="module")
def transformer():
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.places = nn.Embedding(20, 8), nn.Embedding(32, 8)
            self.norm, self.qkv, self.out = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 20)
            self.register_buffer("positions", torch.arange(32)[None])

        def forward(self, ids):
            n, t = ids.shape
            x = self.tokens(ids) + self.places(self.positions[:, :t].expand(n, -1))
            q, k, v = (h.view(n, t, 2, -1).transpose(1, 2) for h in self.qkv(x).chunk(3, -1))
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            return self.out(self.norm(x + y.transpose(1, 2).reshape(n, t, 8)))

    torch.manual_seed(0)
    return from_torch(Decoder(), tokens(2, 5), {0: "N", 1: "T"})


def tokens(*shape):
    return np.random.default_rng(shape).integers(20, size=shape)


@pytest.mark.slow
def test_a_transformer_from_pytorch_is_compiled_once(counts, transformer):
    assert_runs_alike(load(transformer), transformer, [tokens(*shape) for shape in SHAPES])

    assert counts == {"traces": 1, "compilations": 1}


@pytest.mark.slow
def test_an_imported_transformer_is_exported_with_open_lengths(transformer):
    again = export(load(transformer), tokens(2, 5), dynamic=["N", "x_dim1"])

    assert dims(again.graph.output[0]) == ["N", "x_dim1", 20]
    inputs = [tokens(*shape) for shape in [(1, 1), (1, 7), (3, 1), (4, 32)]]
    assert_runs_alike(lambda x: run(again, x)[0], transformer, inputs)
    with ngt.allocate_transformer("numpy").as_default():
        assert_runs_alike(load(again), transformer, inputs)
    with pytest.raises(Exception, match="the model needs"):
        run(again, tokens(1, 33))


@pytest.mark.slow
def test_a_convnet_from_pytorch_is_compiled_once(counts):
    nn = pytest.importorskip("torch").nn
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 5, 3, padding=1)
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 2))
    proto = from_torch(network, normal(2, 3, 16, 16), {0: "N", 2: "H", 3: "W"})
    images = [normal(n, 3, h, w) for n, h, w in [(2, 16, 20), (5, 17, 11), (3, 30, 30)]]

    assert_runs_alike(model := load(proto), proto, images)
    assert counts == {"traces": 1, "compilations": 1}
    again = export(model, images[0], dynamic=["N", "x_dim2", "x_dim3"])
    assert [operators(again).count(name) for name in ("Conv", "MaxPool")] == [2, 1]
    assert_runs_alike(lambda x: run(again, x)[0], proto, [*images, normal(1, 3, 4, 3)])
