"""Attention and transformers, against PyTorch's."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import nn
from ngraph.nn import functional
from tests.nn import harness
from tests.nn.harness import Case, drawn

PADDING = np.array([[0, 0, 0, 1], [0, 1, 0, 0]], bool)
AHEAD = ~np.tri(3, 4, dtype=bool)
BY_HEAD = (drawn("mask", (4, 3, 4)) > 0) & (np.arange(4) > 0)
QUERY, KEY = (3, 2, 4), (4, 2, 4)


def on_itself(layer, x, **options):
    return layer(x, x, x, **options)


def masked(layer, q, k, padding, mask, **options):
    return layer(q, k, k, padding, attn_mask=mask, **options)


def attention(*settings, **options):
    return lambda nn: nn.MultiheadAttention(4, 2, *settings, **options)


def sdpa(nn):
    return nn.functional.scaled_dot_product_attention


def transformer(nn):
    return nn.Transformer(4, 2, 1, 2, 3, 0.0, "gelu", batch_first=True, norm_first=True, bias=False)


def encoder(nn):
    layer = nn.TransformerEncoderLayer(4, 2, 3, 0.0, lambda x: x * x, 1e-3)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


CASES = {
    "self": Case(attention(), QUERY, call=on_itself, axes=["REC N C"]),
    "widths": Case(
        attention(bias=False, kdim=3, vdim=2, batch_first=True),
        *[(2, 3, 4), (2, 4, 3), (2, 4, 2)],
        average_attn_weights=False,
        axes=["N T F", "N S G", "N S H"],
    ),
    "bool masks": Case(
        attention(),
        QUERY,
        KEY,
        PADDING,
        AHEAD,
        call=masked,
        axes=["T N C", "REC N C", "N REC", "T S"],
    ),
    "float masks": Case(attention(), QUERY, KEY, (2, 4), (4, 3, 4), call=masked),
    "mask by head": Case(
        attention(), QUERY, KEY, PADDING, BY_HEAD, call=masked, need_weights=False
    ),
    "causal": Case(attention(), QUERY, KEY, PADDING, AHEAD, call=masked, is_causal=True),
    "more keys": Case(
        attention(add_bias_kv=True, add_zero_attn=True),
        *[QUERY, KEY, PADDING, AHEAD],
        call=masked,
        is_causal=True,
        axes=["T N C", "REC N C", "N REC", "T S"],
    ),
    "unbatched": Case(attention(add_zero_attn=True), (3, 4), (4, 4), (4,), (2, 3, 4), call=masked),
    "drops all": Case(attention(1.0), QUERY, call=on_itself),
    "sdpa": Case(sdpa, (2, 3, 2), (2, 4, 2), (2, 4, 3), (3, 4), scale=0.3),
    "sdpa mask": Case(sdpa, (3, 2), (4, 2), (4, 3), AHEAD),
    "sdpa causal": Case(sdpa, (4, 2, 2), (2, 3, 2), (2, 3, 2), is_causal=True, enable_gqa=True),
    "encoder layer": Case(
        lambda nn: nn.TransformerEncoderLayer(4, 2, 3, 0.0), QUERY, axes=["REC N C"]
    ),
    "decoder layer drops all": Case(
        lambda nn: nn.TransformerDecoderLayer(4, 2, 3, 1.0), QUERY, KEY, axes=["REC N F", "S N G"]
    ),
    "encoder": Case(encoder, KEY, ~np.tri(4, dtype=bool), PADDING, is_causal=True),
    "transformer": Case(
        transformer,
        *[(2, 4, 4), (2, 3, 4), np.eye(4, k=1, dtype=bool), AHEAD[:, :3], AHEAD],
        *[PADDING, PADDING[:, :3], PADDING[::-1].copy()],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_layer_matches_pytorch(name):
    harness.check("attention", name, CASES[name])


@pytest.mark.slow
def test_layers_match_pytorch_natively():
    harness.check_jitted("attention", CASES, "cpu")


def test_the_ways_to_be_causal_agree_for_all_lengths_in_one_trace(default):
    layer, traces = nn.TransformerEncoderLayer(4, 2, 3, batch_first=True).eval(), []

    @ng.jit(dynamic=True)
    def encoded(x):
        traces.append(1)
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        return layer(x, is_causal=True), layer(x, mask)

    for batch, tokens in [(2, 5), (3, 7)]:
        x = drawn("x", (batch, tokens, 4))
        for y in encoded(x):
            assert_allclose(y, layer(x, ~np.tri(tokens, dtype=bool)), atol=1e-5)
    assert len(traces) == 1


def test_the_subsequent_mask():
    mask = np.asarray(nn.Transformer.generate_square_subsequent_mask(2))
    assert mask.dtype == np.float32 and mask.tolist() == [[0, -np.inf], [0, 0]]


@pytest.mark.slow
def test_attention_is_fused_and_skips_tiles_when_its_weights_are_not_used():
    layer, x = nn.MultiheadAttention(64, 2), np.zeros((512, 2, 64), np.float32)
    step = ng.grad(lambda x: layer(x, x, x, is_causal=True)[0].sum(), layer.train_vars())

    with ng.transformers.allocate_transformer("cpu").as_default():
        text = str(ng.jit(step).explain(x))
    bands = re.findall(r"Blockwise\(.*band=\((.*?)\)", text)
    assert bands and set(bands) <= {"-512, 0", "0, 512"}


def test_a_query_that_sees_no_key_has_weights_of_zero():
    x = drawn("x", QUERY)
    _, weights = nn.MultiheadAttention(4, 2)(x, x, x, np.ones((2, 3), bool))
    assert_array_equal(weights, np.zeros((2, 3, 3)))


def test_the_functional_drops_whatever_the_mode_of_the_module_that_calls_it():
    class Attending(nn.Module):
        def forward(self, x):
            return functional.scaled_dot_product_attention(x, x, x, dropout_p=1.0)

    assert_array_equal(Attending().eval()(np.ones((2, 2))), np.zeros((2, 2)))


def test_first_values_are_pytorch_s():
    state = nn.MultiheadAttention(64, 2).state_dict()
    assert_allclose(abs(state["in_proj_weight"]).max(), (6 / 256) ** 0.5, rtol=0.01)
    assert not state["in_proj_bias"].any() and not state["out_proj.bias"].any()

    first, second = (x.linear1.weight.value for x in nn.Transformer(32, 2, 2, 0, 64).encoder.layers)
    assert_allclose(abs(first).max(), (6 / 96) ** 0.5, rtol=0.02)
    assert (first != second).any()


X, Y = np.zeros(QUERY), np.zeros(KEY)
NAMED_FLOATS = ng.tensor(np.zeros((2, 3), np.float32), ["N", "REC"])


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda _: nn.MultiheadAttention(5, 2), "embed_dim=5 is no multiple of num_heads=2"),
        (
            lambda _: nn.TransformerEncoderLayer(4, 2, activation="tanh"),
            "activation must be one of",
        ),
        (lambda layer: layer(X, X[..., :3], X), "kdim=4, but its input has 3"),
        (lambda layer: layer(X, X, Y), "key and value of MultiheadAttention have different"),
        (lambda layer: layer(X, X[:, :1], X[:, :1]), "different batches"),
        (lambda layer: layer(X, X, X, PADDING), r"key_padding_mask of shape \(2, 3\)"),
        (lambda layer: layer(X, X, X, attn_mask=AHEAD), r"attn_mask of shape \(3, 3\)"),
        (lambda layer: layer(X, X, X, attn_mask=np.eye(3, dtype=int)), "cannot be int64"),
        (lambda layer: layer(X, X, X, NAMED_FLOATS), "cast it to bool"),
        (lambda _: sdpa(nn)(Y, Y[:2], Y[:2]), "enable_gqa=True"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(nn.MultiheadAttention(4, 2))


def test_an_additive_mask_is_not_taken_for_truth_values(default):
    x, mask = np.ones((2, 2)), np.triu(np.full((2, 2), -np.inf), 1)
    for attend in (ng.attention, ng.jit(ng.attention)):
        with pytest.raises(ValueError, match="is `bias`, but `mask` is negative"):
            attend(x, x, x, mask=mask)
