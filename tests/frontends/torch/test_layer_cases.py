"""What PyTorch's samples leave out: kinks, state, randomness, open lengths and refusals."""

import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ngraph as ng
from ngraph.frontends.torch import load
from ngraph.frontends.torch.model import ImportedModule
from tests.frontends.torch.comparing import Function, assert_close, assert_same
from tests.frontends.torch.compiling import assert_compiles_the_same

aten = torch.ops.aten
pytestmark = [
    pytest.mark.parametrize("backend", ["numpy"], indirect=True),
    pytest.mark.usefixtures("backend"),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same_both_ways(function, *tensors):
    assert_same(function, *tensors)
    assert_compiles_the_same(function, *tensors)


def test_kinks():
    def function(x):
        plain = [F.relu, F.relu6, F.hardtanh, F.leaky_relu, F.elu, F.selu, F.celu, F.logsigmoid]
        plain += [F.hardswish, F.hardshrink, F.softshrink, F.softplus, F.silu, F.mish]
        losses = [F.huber_loss, F.smooth_l1_loss, F.l1_loss]
        others = [F.prelu(x, x[:1]), F.threshold(x, 1, 2), aten.elu(x, 0.5, 2, 3)]
        return [*(f(x) for f in plain), *(f(x, x * 0) for f in losses), *others]

    kinks = [-3, -1, -0.5, 0, 0.5, 1, 3, 6, 20]
    assert_same_both_ways(function, torch.tensor(kinks, dtype=torch.float64, requires_grad=True))


def test_the_first_of_tied_maxima_takes_the_gradient():
    def function(x):
        ids, table = torch.tensor([[2, 0, 1], [3, 3, 4]]), x[0, 0]
        pooled = F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x.relu(), 2), F.adaptive_max_pool2d(x, 3)
        return [*pooled, F.embedding_bag(ids, table, mode="max"), torch.cdist(table, table, 1.5)]

    assert_same_both_ways(function, torch.randint(-1, 2, (2, 2, 5, 5)).double().requires_grad_())


def test_attention_with_masks_and_shared_heads():
    def function(q, k, v, bias, mask):
        hidden = torch.zeros_like(bias).masked_fill(~mask, -math.inf).detach()
        settings = [{"attn_mask": x} for x in (mask, bias, hidden)]
        settings += [{"is_causal": True}, {"scale": 0.3}]
        shared = [F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **x) for x in settings]
        flash = aten._scaled_dot_product_flash_attention_for_cpu
        direct = [*flash(q, q, q, is_causal=True), *flash(q, k, v, attn_mask=hidden, scale=0.3)]
        return [*shared, *direct]

    # The second query sees no key.
    mask = (torch.rand(3, 5) < 0.7) & torch.tensor([[True], [False], [True]])
    q, k, v = normal(2, 4, 3, 6), normal(2, 2, 5, 6), normal(2, 2, 5, 6)
    assert_same_both_ways(function, q, k, v, normal(3, 5), mask)


@pytest.mark.filterwarnings("ignore:Using padding=.same")
def test_patches_weight_norm_and_resizing():
    def function(x, size):
        return [
            F.fold(x.flatten(2), (3, 4), 2, padding=1),
            F.fold(x[0].flatten(1), (7, 9), 2, dilation=2, padding=1, stride=2),
            torch._weight_norm(x, size, 0),
            F.conv2d(x, x[..., :2, :3], padding="same"),
            aten.upsample_nearest2d(x, [8, 12], 2.0, 2.5),
            F.interpolate(x, scale_factor=1.7, mode="bicubic", antialias=True),
            F.linear(x, x[0, 0, 0]),
        ]

    assert_same_both_ways(function, normal(2, 4, 4, 5), normal(2, 1, 1, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bits_against_64(dtype):
    """PyTorch's own kernels round too often to compare with."""

    def function(x, weight):
        return [
            F.scaled_dot_product_attention(x, x, x, is_causal=True),
            F.conv_transpose2d(x, weight),
            F.batch_norm(x, None, None, training=True),
            F.grid_sample(x, x[..., :2], align_corners=True),
            F.binary_cross_entropy_with_logits(x, x.detach().sigmoid()),
            F.cross_entropy(x, x.detach().softmax(1), label_smoothing=0.1),
        ]

    def exact(*tensors):
        return [y.to(dtype) for y in function(*(x.double() for x in tensors))]

    tensors = [normal(*s).detach().to(dtype).requires_grad_() for s in [(2, 3, 4, 4), (3, 2, 2, 2)]]
    assert_same(exact, *tensors, imported=load(Function(function), tensors))


def test_empty_and_padded_bags():
    def function(table, weights, ids, offsets):
        bags = [F.embedding_bag(ids, table, offsets, mode=x, padding_idx=1) for x in modes]
        return [*bags, F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=weights)]

    modes = "sum", "mean", "max"
    ids, offsets = torch.tensor([0, 2, 1, 1, 3, 3]), torch.tensor([0, 3, 3, 4])
    assert_same_both_ways(function, normal(4, 3), normal(6), ids, offsets)


def test_ctc():
    def function(logits, labels, steps, lengths):
        log_p, flat = logits.log_softmax(-1), torch.cat([labels[0], labels[1, :2]])
        return [
            F.ctc_loss(log_p, labels, steps, lengths, reduction="none"),
            F.ctc_loss(log_p, labels - 1, steps, lengths, blank=3),
            F.ctc_loss(log_p, flat, (6, 2, 4), (3, 2, 0), reduction="sum", zero_infinity=True),
            F.ctc_loss(log_p[:, 0], labels[0], steps[0], lengths[0], reduction="none"),
        ]

    labels = torch.tensor([[1, 2, 3], [2, 2, 1], [3, 1, 1]])
    assert_same(function, normal(6, 3, 4), labels, torch.tensor([6, 5, 3]), torch.tensor([3, 2, 0]))


def assert_module_agrees(module, *tensors):
    """Its results, its gradients by inputs and weights, and then its buffers."""
    imported = load(Function(module), tensors)
    assert_same(copy.deepcopy(module), *tensors, imported=imported)
    imported = load(Function(module), tensors)
    weights, arrays = imported.train_vars(), [x.detach().numpy() for x in tensors]
    gradients = ng.jit(ng.grad(lambda: (imported(*arrays)[0] ** 3).sum(), weights))()
    (Function(module)(*tensors)[0] ** 3).sum().backward()

    for name, x in module.named_parameters("function"):
        assert_close(gradients[name], x.grad)
    torch.testing.assert_close(imported.state_dict(), Function(module).state_dict())


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.BatchNorm1d(3, momentum=0.3),
        lambda: nn.Sequential(nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3, affine=False)),
        lambda: nn.BatchNorm1d(3, track_running_stats=False),
        lambda: nn.BatchNorm1d(3).eval(),
        lambda: nn.InstanceNorm1d(3, affine=True, track_running_stats=True),
        lambda: nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True, proj_size=2),
        lambda: nn.GRU(4, 5, 2, bias=False, dropout=0.5).eval(),
        lambda: nn.RNN(4, 5, nonlinearity="relu", bidirectional=True),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_modules(make):
    assert_module_agrees(make().double(), normal(2, 3, 4))


def test_given_states_and_cells():
    lstm, rnn, lstm_cell, gru_cell = (
        kind(4, 4).double() for kind in (nn.LSTM, nn.RNN, nn.LSTMCell, nn.GRUCell)
    )

    def function(x, h, c):
        cells = lstm_cell(x[0], (h[0], c[0])), gru_cell(x[0], h[0])
        return lstm(x, (h, c)), rnn(x[:, 0], h[:, 0]), cells

    module = Function(function)
    module.parts = nn.ModuleList([lstm, rnn, lstm_cell, gru_cell])
    tensors = normal(3, 2, 4), normal(1, 2, 4), normal(1, 2, 4)
    assert_same(function, *tensors, imported=load(module, tensors))


def test_batch_norm_compiled():
    def function(x, weight, mean, variance):
        running = mean.clone(), variance.clone()
        trained = F.batch_norm(x, *running, weight, weight, training=True)
        return [trained, F.batch_norm(x, mean, variance, weight), *running]

    assert_compiles_the_same(function, normal(4, 3, 2), normal(3), *torch.rand(2, 3).double())


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_an_encoder_layer_compiled_for_inference(norm_first, activation):
    def function(x, padding, ahead):
        return [layer(x), layer(x, src_key_padding_mask=padding), layer(x, ahead, padding)]

    layer = nn.TransformerEncoderLayer(
        4, 2, 8, 0, activation, batch_first=True, norm_first=norm_first
    )
    layer.eval()
    padding, ahead = torch.arange(3) >= torch.tensor([[2], [3]]), torch.ones(3, 3).bool().triu(1)
    tensors = torch.randn(2, 3, 4), padding, ahead
    torch.compiler.reset()
    with torch.no_grad():
        for weight in layer.parameters():
            weight.normal_()
        actual = torch.compile(function, backend="ngraph", fullgraph=True)(*tensors)
        torch.testing.assert_close(actual, function(*tensors))


def test_a_recurrent_layer_draws_no_weights():
    module, x = nn.LSTM(3, 4), torch.randn(5, 2, 3)
    load(module, (x,))(x)

    assert np.random.rand() == np.random.RandomState(0).rand()


def test_the_gradient_of_an_embedding_is_slices():
    ids = torch.tensor([[1, 0], [3, 1]])
    imported = load(nn.Embedding(5, 2, padding_idx=0), (ids,))
    gradient = ng.jit(ng.grad(lambda: imported(ids).sum(), imported.train_vars()))()["weight"]

    assert isinstance(gradient, ng.IndexedSlices)
    np.testing.assert_array_equal(np.asarray(gradient)[:, 0], [0, 2, 0, 1, 0])


def _loaded_with_slope(function, x):
    imported = load(Function(function), (x,))
    slope, y = ng.jit(ng.grad(lambda x: ((y := imported(x)[0]).sum(), y), has_aux=True))(x.numpy())
    return y, slope


def _compiled_with_slope(function, x):
    torch.compiler.reset()
    y = torch.compile(function, backend="ngraph")(x.requires_grad_())
    return y.detach().numpy(), torch.autograd.grad(y.sum(), x)[0].numpy()


def _attention_dropout(x):
    """Each query has one key, whose weight is 1 before the dropout."""
    v = x[..., None, None]
    return F.scaled_dot_product_attention(v.detach(), v.detach(), v, dropout_p=0.25)[..., 0, 0]


@pytest.mark.parametrize("with_slope", [_loaded_with_slope, _compiled_with_slope])
@pytest.mark.parametrize("function", [nn.Dropout(0.25), nn.Dropout1d(0.25), _attention_dropout])
def test_dropout_keeps_the_mean_and_its_mask(with_slope, function):
    y, slope = with_slope(function, torch.ones(100, 100, 2))

    np.testing.assert_allclose(np.unique(y), [0, 4 / 3], 1e-6)
    # That is more than four standard deviations.
    assert abs((y == 0).mean() - 0.25) < 0.02
    assert (y[..., 0] == y[..., 1]).all() == isinstance(function, nn.Dropout1d)
    np.testing.assert_allclose(slope, y, 1e-6)


def test_dropout_of_all_or_nothing():
    def function(x):
        return [y for p in (0.0, 1.0) for y in torch.native_dropout(x, p, True)]

    assert_same(function, normal(5))


def test_dropout_between_recurrent_layers():
    module, x = nn.GRU(3, 8, 2, dropout=0.5), torch.randn(4, 2, 3)
    (_, last), (_, expected) = load(module, (x,))(x), module.eval()(x)

    assert_close(last[0], expected[0])
    assert abs(last[1] - expected[1].detach().numpy()).max() > 0.01


class _Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(6, 4), nn.LSTM(4, 2, bidirectional=True)
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True)
        self.norms = nn.Sequential(nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.InstanceNorm1d(4))
        self.convolution = nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect")
        self.head = nn.Sequential(nn.RMSNorm(4), nn.Linear(4, 12), nn.GLU())

    def forward(self, ids):
        x = self.layer(self.lstm(self.embedding(ids))[0], src_key_padding_mask=ids == 0)
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        y = self.norms(self.convolution(x.mT))
        logits = self.head(y.mT)
        pooled = F.max_pool1d(y, 3, 1), F.avg_pool1d(y, 3, 1), F.adaptive_avg_pool1d(y, 1)
        losses = F.cross_entropy(logits.view(-1, 6), ids.view(-1)), F.mse_loss(x, y.mT)
        bags = F.embedding_bag(ids, self.embedding.weight, mode="max")
        return *pooled, *losses, bags, F.interpolate(y, scale_factor=2)


def test_batch_and_time_stay_open(monkeypatch):
    module = _Sequences().double()
    imported, traces, run = (
        load(module, (torch.ones(3, 5).long(),), dynamic=True),
        [],
        ImportedModule._run,
    )
    monkeypatch.setattr(ImportedModule, "_run", lambda *x: traces.append(1) or run(*x))
    for shape in [(3, 5), (2, 9), (7, 6)]:
        ids = torch.randint(1, 6, shape)
        for actual, expected in zip(imported(ids), module(ids), strict=True):
            assert_close(actual, expected)

    assert len(traces) == 1


def test_backward_operators_with_open_lengths():
    def function(x, weight, ids):
        y = F.conv2d(x, weight, padding=1)
        y = F.scaled_dot_product_attention(y, y, y, is_causal=True)
        pooled = F.max_pool2d(y, 2), F.avg_pool2d(y, 2), F.group_norm(y, 1)
        return [*pooled, F.cross_entropy(F.embedding(ids, y[0, 0]), ids)]

    tensors = normal(5, 2, 6, 7), normal(4, 2, 3, 3), torch.randint(6, (9,))
    assert_compiles_the_same(function, *tensors, dynamic=True)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: F.embedding(x, torch.ones(2, 2), scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda x: F.conv2d(x, x), "int64"),
        (lambda x: F.interpolate(x.byte(), 3, mode="bilinear"), "uint8"),
        (lambda x: aten.elu(x.float(), 1, 1, -1), "input_scale"),
    ],
)
def test_refusals_name_the_argument(function, named):
    with pytest.raises(NotImplementedError, match=named):
        load(Function(function), (torch.ones(1, 1, 2, 2).long(),))
