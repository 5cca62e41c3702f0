import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf, softmax

import ngraph as ng
from ngraph.frontends import neon
from tests.neon_checks import check_gradients, drawn, random_init, randomize

X = np.array([-2.0, 0.0, 1.0, 30.0])
Y, N = ng.make_axis(2, "Y"), ng.make_axis(3, "N")


@pytest.mark.parametrize(
    "activation, value, slope",
    [
        (neon.Identity(), X, [1, 1, 1, 1]),
        (neon.Rectlin(), [0, 0, 1, 30], [0, 0, 1, 1]),
        (neon.Rectlin(0.1), [-0.2, 0, 1, 30], [0.1, 0, 1, 1]),
        (neon.Rectlinclip(0.1), [-0.2, 0, 1, 20], [0.1, 0, 1, 0]),
        (neon.Explin(2), [2 * np.expm1(-2), 0, 1, 30], [2 * np.exp(-2), 0, 1, 1]),
        (neon.Normalizer(), X / 128, [1 / 128] * 4),
    ],
)
def test_activations(backend, activation, value, slope):
    x = ng.placeholder({"F": 4})
    y = activation(x)
    assert_allclose(backend.computation([y, ng.deriv(ng.sum(y), x)], x)(X), [value, slope], 1e-6)


@pytest.mark.parametrize(
    "init, draw, settings",
    [
        (neon.GaussianInit(1, 2), "normal", (1, 2)),
        (neon.UniformInit(), "uniform", (-0.01, 0.01)),
        (neon.GlorotInit(), "uniform", (-(0.6**0.5), 0.6**0.5)),
        (neon.XavierInit(), "uniform", (-(0.375**0.5), 0.375**0.5)),
        (neon.KaimingInit(), "normal", (0, 0.5)),
    ],
)
def test_initializers_draw_once_and_count_shadow_axes_as_outputs(init, draw, settings):
    np.random.seed(5)
    value = init(neon.make_shadow_axis(Y) + ng.make_axes({"A": 2, "B": 4}))
    assert_allclose(value, getattr(np.random.RandomState(5), draw)(*settings, (2, 2, 4)))


def test_linear_maps_features_and_keeps_the_rest_in_order(backend):
    x, value = drawn(N=3, Y=4, REC=2, G=2)
    layer = neon.Linear(random_init(), axes=Y)
    y = layer(x, unknown=1)

    assert y.axes.names == ("Y", "N", "REC") and layer.W.metadata["label"] == "weight"
    assert layer.W.axes.names == ("Y__NG_SHADOW", "Y", "G")
    expected = np.einsum("oyg,nytg->ont", backend.get(layer.W), value)
    assert_allclose(backend.computation(y, x)(value), expected)
    assert layer(ng.placeholder({"Y": 4, "G": 2, "N": 9})).axes.lengths == (2, 9)
    assert list(layer.variables) == ["W"]
    with pytest.raises(ValueError, match="lacks the axes"):
        layer(ng.placeholder({"Y": 4, "N": 3}))


def test_linear_sums_over_all_but_keep_axes():
    x = ng.placeholder({"A": 4, "N": 3, "B": 5})
    assert neon.Linear(0, nout=(6, 7), keep_axes=x.axes[2])(x).axes.lengths == (6, 7, 5)
    assert neon.Linear(0, axes=N, keep_axes=[])(x).axes == [N]


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: neon.Linear(0), "nout or axes"),
        (lambda: neon.Linear(0, 2, Y), "nout or axes"),
        (lambda: neon.Linear(0, axes=neon.make_shadow_axis(Y)), "shadow"),
        (lambda: neon.Linear(0, axes=N), "kept"),
        (lambda: neon.Linear(0, axes=Y, keep_axes=[Y]), "kept"),
        (lambda: neon.Linear(0, axes=ng.make_axis()), "no length"),
        (lambda: neon.Linear(0, 2)(np.ones((2, 2))), "named axes"),
        (lambda: neon.Affine(0, 2, bias_init=0, batch_norm=True), "bias_init"),
        (lambda: neon.Affine(0, 2, activation=neon.Tanh), "instance"),
        (lambda: neon.BatchNorm().set_tuning_iteration(1), "call the layer"),
        (lambda: neon.LookupTable(3, 2, 0, pad_idx=3), "pad_idx"),
        (lambda: neon.MultiHeadAttention(2)(drawn(REC=2, F=3)[0]), "among 2 heads"),
        (lambda: neon.MultiHeadAttention(2)(drawn(N=2, F=4)[0]), "REC"),
        (lambda: neon.ResidualModule(neon.Linear(0, 2))(drawn(F=2)[0]), "different axes"),
        (lambda: neon.ResidualModule(neon.Linear(0, axes=Y))(drawn(Y=3)[0]), "'Y'"),
    ],
)
def test_bad_arguments(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_bias_is_shared_over_all_but_channels():
    x = ng.placeholder({"N": 2, "C": 3, "W": 4})
    layers = neon.Bias(None), neon.Bias(1, shared=False)
    assert [layer(x).axes for layer in layers] == [x.axes, x.axes]
    assert [layer.W.axes.names for layer in layers] == [("C",), ("C", "W")]


def test_the_fused_cross_entropy_applies_through_a_container(backend):
    x, t = ng.placeholder({"F": 1, "N": 1}), ng.placeholder({"Y": 2, "N": 1})
    layer = neon.Affine([[200], [0]], axes=Y, activation=neon.Softmax())
    loss = ng.sum(ng.cross_entropy_multi(neon.Sequential([layer])(x), t), out_axes=())
    slope = backend.computation(ng.deriv(loss, layer.bias.W), x, t)
    assert_allclose(slope([[1]], [[0], [1]]), [1, -1])


@pytest.mark.parametrize(
    "lengths, order",
    [({"N": 4, "H": 2, "C": 3}, (2, 0, 1)), ({"N": 4, "F": 3, "REC": 2}, (1, 2, 0))],
)
def test_batch_norm_trains_on_the_batch_and_infers_from_averages(backend, lengths, order):
    (x, value), layer = drawn(**lengths), neon.BatchNorm(0.8, 0.01, init_gamma=2, init_beta=1)
    y = layer(x)
    with neon.Layer.inference_mode_on():
        inferred = layer(x)
    ordered = value.transpose(order)
    mean, variance = (f(ordered, axis=(1, 2), keepdims=True) for f in (np.mean, np.var))

    train = backend.computation(y, x)
    assert_allclose(train(value), 2 * (ordered - mean) / np.sqrt(variance + 0.01) + 1)
    expected = 2 * (ordered - 0.2 * mean) / np.sqrt(0.8 + 0.2 * variance + 0.01) + 1
    assert_allclose(backend.computation(inferred, x)(value), expected)
    backend.computation(layer.set_tuning_iteration(0))()
    train(value)
    assert_allclose(backend.get(layer.gmean), mean.ravel())
    assert list(layer.variables) == ["gamma", "beta"]
    check_gradients(backend, y, x, value)


def test_dropout_shares_its_mask_over_the_batch(backend):
    ng.seed(0)
    x, layer = ng.placeholder({"N": 2, "F": 2000}), neon.Dropout(0.75)
    y, mask = layer(x), layer.mask
    again = layer(x)
    with neon.Layer.inference_mode_on():
        inferred = layer(x)
    y, mask, again, inferred = backend.computation([y, mask, again, inferred], x)(2)

    assert_array_equal(y, [2 * mask] * 2)
    assert abs(mask.mean() - 0.75) < 0.04 and (again != y).any() and (inferred == 1.5).all()


@pytest.mark.parametrize("update, pad_idx", [(True, None), (True, 0), (False, None)])
def test_lookup_table(backend, update, pad_idx):
    ids, value = ng.placeholder({"N": 2, "REC": 3}), np.array([[0, 2, 2], [1, 0, 2]])
    table = np.arange(1.0, 9).reshape(4, 2)
    layer = neon.LookupTable(4, 2, table, update, pad_idx)
    y = layer(ids)
    slope = ng.deriv(ng.sum(y, out_axes=()), layer.W)
    is_real = (np.arange(4) != pad_idx)[:, None]

    rows, slope = backend.computation([y, slope], ids)(value)
    assert y.axes.names == ("F", "REC", "N") and list(layer.variables) == ["LutW"]
    assert_array_equal(rows, (table * is_real)[value].T)
    assert_array_equal(slope, np.repeat([[2], [1], [3], [0]], 2, 1) * is_real * update)


def test_embedding_takes_any_axes(backend):
    layer, ids = neon.Embedding(500, 3, neon.XavierInit()), np.array([[4, 0], [499, 4]])
    y = layer(ng.tensor(ids, ["V", "B"]))
    assert y.axes.names == ("V", "B", "F") and abs(backend.get(layer.W)).max() > 0.9
    assert_array_equal(backend.computation(y)(), backend.get(layer.W)[ids])


def layer_norm(get, layer, x):
    unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return unit * get(layer.gamma) + get(layer.beta)


def attention(get, layer, x, context, allowed):
    q, k, v = (
        np.einsum("hdf,ntf->nthd", get(layer.W[role]), source) + get(layer.b[role])
        for role, source in [("query", x), ("key", context), ("value", context)]
    )
    scores = np.einsum("nqhd,nkhd->hnqk", q, k) / np.sqrt(q.shape[-1])
    mixed = np.einsum("hnqk,nkhd->nqhd", softmax(np.where(allowed, scores, -np.inf), -1), v)
    return np.einsum("fhd,nqhd->nqf", get(layer.W["output"]), mixed) + get(layer.b["output"])


@pytest.mark.parametrize("pairwise", [False, True])
def test_attention_to_a_masked_context(backend, pairwise):
    (x, value), (context, other) = drawn(N=2, REC=3, F=6), drawn(N=2, REC=4, G=5)
    allowed = np.random.RandomState(0).rand(2, 3 if pairwise else 1, 4) < [1, 0.5, 0.5, 0.5]
    mask = ng.tensor(allowed, ["N", "REC", "KEY"]) if pairwise else None
    layer = neon.MultiHeadAttention(2)
    y = layer(x, context, ng.tensor(allowed[:, 0], ["N", "REC"]) if mask is None else mask)
    randomize(backend, layer)

    expected = attention(backend.get, layer, value, other, allowed)
    assert_allclose(backend.computation(y, x, context)(value, other), expected)


def test_transformer_block(backend):
    (x, value), get = drawn(N=2, REC=3, F=4), backend.get
    block = neon.TransformerBlock(2, mlp_ratio=1.5, causal=True, dropout=0.5).eval()
    y = block(x)
    randomize(backend, block)

    normal = layer_norm(get, block.attention_norm, value)
    middle = value + attention(get, block.attention, normal, normal, np.tri(3))
    z = layer_norm(get, block.mlp_norm, middle) @ get(block.W["hidden"]).T + get(block.b["hidden"])
    mlp = z * (1 + erf(z / 2**0.5)) / 2 @ get(block.W["output"]).T + get(block.b["output"])
    assert y.axes == x.axes and z.shape[-1] == 6
    assert_allclose(backend.computation(y, x)(value), middle + mlp)
    check_gradients(backend, y, x, value)


def test_containers(backend):
    x, value = drawn(C=2, N=3)
    branches = [neon.Activation(None), neon.Preprocess(ng.square)]
    joined = [neon.Parallel(branches)(x), neon.Parallel(branches)(x, merge_axis="N")]
    chained = neon.Sequential([lambda x, k: x + k, lambda x, k: x * k])(x, k=2)
    sums = [neon.ResidualModule(ng.square)(x), neon.ResidualModule(ng.square, ng.negative)(x)]
    results = [*joined, *neon.Parallel(branches, mode=None)(x), chained, *sums]

    pair = [value, value**2]
    expected = [np.vstack(pair), np.hstack(pair), *pair, 2 * value + 4]
    expected += [value**2 + value, value**2 - value]
    for result, wanted in zip(backend.computation(results, x)(value), expected, strict=True):
        assert_allclose(result, wanted)
    assert branches[1].name.startswith("square")
    with pytest.raises(NotImplementedError):
        neon.Parallel(branches, mode="sum")(x)
