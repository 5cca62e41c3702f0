import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.frontends.onnx import export, load
from tests.op_table import GROUPS, A, B, X, Y, uses

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def run(proto, *arrays):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, {x.name: np.asarray(own) for x, own in zip(proto.graph.input, arrays)})


def reference(function, *arrays):
    with ngt.allocate_transformer("numpy").as_default():
        return ng.jit(function)(*arrays)


def dims(border):
    return [dim.dim_param or dim.dim_value for dim in border.type.tensor_type.shape.dim]


def operators(proto):
    return [node.op_type for node in proto.graph.node]


@pytest.mark.parametrize("group", GROUPS)
def test_every_op_and_its_gradient(group):
    x, y = ng.placeholder([A, B]), ng.placeholder([B, A])
    results = {}
    for label, use in uses(group).items():
        value = use(x, y)
        own = {label: value, f"slope of {label}": ng.deriv(ng.sum(ng.sin(value), out_axes=()), x)}
        try:
            export(own, [x, y])
        except ValueError as error:
            assert label.startswith("linalg") or "random" in str(error) or "uint64" in str(error)
        else:
            results |= own
    given = X.astype(np.float32), Y.astype(np.float32)
    expected = ngt.allocate_transformer("numpy").computation([*results.values()], x, y)(*given)

    found = run(export(results, [x, y]), *given) if results else []

    for label, got, wanted in zip(results, found, expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, err_msg=label, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "float32"])
def test_awkward_values(dtype):
    def results(x, y):
        quotients = x // y, x % y
        return *quotients, x * y, x - y, ng.maximum(x, y), ng.cast(x * 1e10, "int32"), x != y

    values = [0, 1, -1, 7, -128, 127, *[np.inf, np.nan, -2.5] * (dtype == "float32")]
    x, y = np.array(list(itertools.product(values, values))).T.astype(dtype)

    for got, wanted in zip(run(export(results, [x, y]), x, y), reference(results, x, y)):
        assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("taps", "groups", "settings"),
    [
        ((3, 3), 1, {"padding": 1}),
        ((1, 1), 1, {"stride": 2}),
        ((3, 1), 2, {"dilation": 2}),
        ((2, 3), 4, {"stride": (3, 2), "padding": ((0, 2), (1, 0))}),
        ((3,), 1, {}),
        ((2, 2, 2), 2, {"padding": "same"}),
    ],
)
def test_a_convolution_is_one_conv(taps, groups, settings, dtype):
    w, x = normal(8, 4 // groups, *taps).astype(dtype), normal(3, 4, *[7] * len(taps)).astype(dtype)

    def convolved(x):
        return ng.conv(x, w, **settings)

    proto = export(convolved, x[:2])

    assert (operators(proto).count("Conv"), "MatMul" in operators(proto)) == (1, False)
    tolerance = 10 * np.finfo(dtype).eps
    assert_allclose(run(proto, x)[0], reference(convolved, x), tolerance, tolerance)


def test_axes_name_the_dims_and_any_batch_runs(tmp_path):
    batch, steps = ng.make_axis(4, "N"), ng.make_axis(name="REC")
    x = ng.placeholder([batch, steps, ng.make_axis(3, "F")]).named("series")
    w = ng.variable({"F": 3}, initial_value=0).named("slopes")
    transformer = ngt.make_transformer()
    transformer.set(w, [1, 2, 3])
    scores = ng.dot(x, w)
    outputs = {
        "flat": ng.merge_axes(scores, ["N", "REC"], "M"),
        "mean": ng.mean(scores, over="REC"),
    }

    export(outputs, x, tmp_path / "model.onnx", transformer=transformer)

    proto = onnx.load(tmp_path / "model.onnx")
    [given] = proto.graph.input
    assert (given.name, dims(given), dims(proto.graph.output[1])) == (
        x.name,
        ["N", "REC", 3],
        ["N"],
    )
    assert given.type.tensor_type.shape.dim[2].denotation == "F"
    assert (batch.length, steps.length) == (4, None)
    assert w.name in [tensor.name for tensor in proto.graph.initializer]
    for shape in [(1, 1), (6, 5), (0, 2)]:
        data = normal(*shape, 3)
        flat, mean = run(proto, data)
        assert_allclose(flat, (data @ [1, 2, 3]).ravel(), atol=1e-5)
        assert_allclose(mean, (data @ [1, 2, 3]).mean(1), atol=1e-5)


def test_loops_and_branches_take_any_length():
    def f(xs):
        def step(carry, x):
            carry = ng.cond(ng.sum(x) > 0, lambda: carry + x, lambda: carry * x)
            return carry, ng.tanh(carry)

        last, ys = ng.scan(step, ng.ones(2), xs, reverse=True)
        return ng.while_loop(lambda c: ng.sum(c * c) < 99, lambda c: 2 * c, last), ys[::-1]

    xs = normal(9, 2)

    for got, wanted in zip(run(export(f, xs[:4]), xs), reference(f, xs), strict=True):
        assert_allclose(got, wanted, rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:6],
        lambda x: x[:100],
        lambda x: x[-4000:].sum(),
        lambda x: x + np.arange(x.shape[0]),
        lambda x: x + np.arange(8),
    ],
)
def test_a_length_that_cannot_stay_open_is_fixed_with_a_warning(function):
    x = normal(8)

    with pytest.warns(UserWarning, match="cannot take any length of N"):
        proto = export(function, x)

    assert dims(proto.graph.input[0]) == [8]
    assert_allclose(run(proto, x)[0], reference(function, x), rtol=1e-6)
    with pytest.raises(ValueError, match="cannot take any length of N"):
        export(function, x, dynamic=["N"])


def test_an_index_outside_is_still_an_error():
    table, ids = ng.variable({"V": 3}), ng.placeholder({"N": 2}, np.int32)
    proto = export(ng.take(table, "V", ids), ids)

    for bad in (3, -1):
        with pytest.raises(Exception, match="out of data bounds"):
            run(proto, np.int32([0, bad]))


def test_what_cannot_be_exported_is_named_and_writes_no_file(tmp_path):
    x, count = ng.placeholder({"A": 2, "B": 2}), ng.persistent_tensor([])
    refused = {
        "random op": ng.dropout(x, 0.5),
        "writes to": ng.sequential([ng.assign(count, count + 1), x]),
        "cannot export qr": ng.linalg.qr(ng.positional(x))[0],
        "as 'output'": 3,
    }
    for message, output in refused.items():
        with pytest.raises(ValueError, match=message):
            export(output, x, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_inputs_in_a_dict_go_by_name():
    proto = export(lambda a, b: a - b, {"b": normal(2), "a": normal(2)})

    assert load(proto)(a=[1], b=[0]).tolist() == [1]
    with pytest.raises(ValueError, match="name the inputs as its parameters"):
        export(lambda a, b: a - b, {"x": normal(2), "y": normal(2)})


def test_a_table_of_positions_leaves_the_length_open():
    table, x = ng.variable(initial_value=normal(16, 3)), normal(2, 9, 3)

    proto = export(lambda x: x + table[: x.shape[1]], x[:, :4], dynamic=["N", "input_dim1"])

    assert_allclose(run(proto, x)[0], x + table.value[:9])


def test_weights_keep_their_paths_and_statistics_stay_untrained():
    class Scaled(ng.Module):
        def __init__(self):
            self.gain = ng.variable(initial_value=normal(3))
            self.mean = ng.persistent_tensor(initial_value=normal(3))

        def __call__(self, x):
            return (x - self.mean) * self.gain

    again = export(load(export(Scaled(), {"x": normal(2, 3)})), normal(2, 3))

    model = load(again)
    assert (list(model.vars()), model.input_names) == (["gain"], ("x",))


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_model_has_doubles_only_if_it_asks_for_them(is_wide):
    def model(x):
        y = ng.layer_norm(x).mean(axis=0) + ng.rms_norm(x).var(axis=0) + x.std() + ng.norm(x)
        return (y.astype("float64") + 1e9 - 1e9).astype("float32") if is_wide else y

    x = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    exported = export(model, [x])
    casts = {node.attribute[0].i for node in exported.graph.node if node.op_type == "Cast"}
    session = onnxruntime.InferenceSession(exported.SerializeToString())

    assert (onnx.TensorProto.DOUBLE in casts) == is_wide
    assert_allclose(session.run(None, {session.get_inputs()[0].name: x})[0], model(x), 1e-5)
