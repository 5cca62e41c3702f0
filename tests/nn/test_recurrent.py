"""Recurrent layers and cells, against PyTorch's."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import nn
from tests.nn import harness
from tests.nn.harness import Case, drawn

LENGTHS = np.array([2, 4, 1])


def with_pair(layer, x, h, c):
    return layer(x, (h, c))


def padded(layer, x, lengths, *states):
    """`lengths=`, which in PyTorch takes a packed sequence."""
    hx = states if len(states) == 2 else states[0] if states else None
    if isinstance(layer, nn.Module):
        return layer(x, hx, lengths=lengths)
    from torch.nn.utils import rnn

    y, hx = layer(rnn.pack_padded_sequence(x, lengths, layer.batch_first, False), hx)
    return rnn.pad_packed_sequence(y, layer.batch_first)[0], hx


BOTH_WAYS = {"bidirectional": True}
CASES = {
    "rnn": Case(lambda nn: nn.RNN(2, 3), (4, 2, 2), axes=["REC N C"]),
    "rnn relu deep": Case(
        lambda nn: nn.RNN(2, 3, 2, "relu", False, True, **BOTH_WAYS), (2, 4, 2), (4, 2, 3)
    ),
    "rnn lengths": Case(lambda nn: nn.RNN(2, 2, **BOTH_WAYS), (4, 3, 2), LENGTHS, call=padded),
    "lstm": Case(lambda nn: nn.LSTM(2, 3, batch_first=True), (2, 4, 2), axes=["N REC F"]),
    "lstm projected": Case(
        lambda nn: nn.LSTM(2, 3, 2, proj_size=2, **BOTH_WAYS),
        *[(4, 3, 2), LENGTHS, (4, 3, 2), (4, 3, 3)],
        call=padded,
        axes=["REC N C", "N", "L N C", "L N C"],
    ),
    "lstm unbatched": Case(
        lambda nn: nn.LSTM(2, 2, bias=False, batch_first=True),
        *[(3, 2), (1, 2), (1, 2)],
        call=with_pair,
        axes=["REC C", "L C", "L C"],
    ),
    "lstm drops all": Case(lambda nn: nn.LSTM(2, 2, 2, dropout=1.0), (3, 1, 2)),
    "gru": Case(lambda nn: nn.GRU(2, 3), (4, 2, 2), (1, 2, 3), axes=["T B F", "L B H"]),
    "gru lengths": Case(
        lambda nn: nn.GRU(2, 2, 2, False, True, **BOTH_WAYS), (3, 4, 2), LENGTHS, call=padded
    ),
    "rnn cell": Case(lambda nn: nn.RNNCell(2, 3, nonlinearity="relu"), (2, 2), (2, 3)),
    "lstm cell": Case(
        lambda nn: nn.LSTMCell(2, 3), (2, 2), (2, 3), (2, 3), call=with_pair, axes=["N C"] * 3
    ),
    "lstm cell unbatched": Case(lambda nn: nn.LSTMCell(2, 3, False), (2,)),
    "gru cell": Case(lambda nn: nn.GRUCell(2, 3), (2, 2), (2, 3), axes=["N F", "N H"]),
}


@pytest.mark.parametrize("name", CASES)
def test_layer_matches_pytorch(name):
    harness.check("recurrent", name, CASES[name])


@pytest.mark.slow
def test_layers_match_pytorch_natively():
    harness.check_jitted("recurrent", CASES, "cpu")


def test_one_trace_serves_all_batches_and_lengths(default):
    layer, traces = nn.LSTM(2, 3, batch_first=True, **BOTH_WAYS), []

    @ng.jit(dynamic=True)
    def last(x, lengths):
        traces.append(1)
        return layer(x, lengths=lengths)[1][0]

    for lengths in ([2, 5], [3, 1, 2, 7]):
        x = drawn("x", (len(lengths), max(lengths), 2))
        apart = [layer(row[:n], lengths=n)[1][0] for row, n in zip(x, lengths)]
        assert_allclose(last(x, np.array(lengths)), np.stack(apart, 1), atol=1e-6)
    assert len(traces) == 1


def test_padding_reaches_no_gradient_and_an_empty_sequence_keeps_its_state():
    layer, x, h = nn.GRU(2, 3), drawn("x", (3, 2, 2)), drawn("h", (1, 2, 3))
    x[2:], x[:, 1] = np.nan, np.nan
    y, last = layer(x, h, lengths=[2, 0])

    assert np.isfinite(np.asarray(ng.deriv(y.sum(), layer.weight_ih_l0))).all()
    assert_array_equal(last[0, 1], h[0, 1].astype(np.float32))


def test_named_states_have_the_input_s_names_and_can_be_passed_back():
    layer, x = nn.GRU(2, 3, 2), drawn("x", (4, 5, 2))
    _, h = layer(ng.tensor(x[:2], ["REC", "B", "F"]))
    y, _ = layer(ng.tensor(x[2:], ["REC", "B", "F"]), h)

    assert list(h.axes.names) == ["layer", "B", "F"]
    assert_allclose(ng.positional(y), layer(x)[0][2:], atol=1e-6)


def test_weights_start_uniform_within_the_inverse_root_of_the_hidden_size():
    for weight in nn.LSTM(8, 100, proj_size=9).state_dict().values():
        assert 0.09 < weight.max() <= 0.1 and -0.1 <= weight.min() < -0.09


X = np.zeros((4, 3, 2))


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: nn.RNN(2, 3, nonlinearity="gelu"), "RNN's nonlinearity must be one of"),
        (lambda: nn.LSTM(2, 3, proj_size=3), "proj_size=3 must be below"),
        (lambda: nn.GRU(2, 3, dropout=2), "GRU's dropout"),
        (lambda: nn.GRU(5, 3)(X), "GRU has input_size=5, but its input has 2"),
        (lambda: nn.GRU(2, 3)(X[None]), "GRU cannot take an input with 4 axes"),
        (lambda: nn.GRU(2, 3)(ng.tensor(X[0], ["N", "C"])), "input with 2 axes"),
        (lambda: nn.GRUCell(2, 3)(X), "GRUCell cannot take an input with 3 axes"),
        (lambda: nn.GRU(2, 3)(X, np.zeros((3, 3))), r"state h of shape \(1, 3, 3\), not \(3, 3\)"),
        (lambda: nn.GRU(2, 3)(X, (X, X)), "GRU has one state"),
        (lambda: nn.LSTM(2, 3)(X, np.zeros((2, 1, 3, 3))), "two states"),
        (lambda: nn.RNN(2, 3)(SimpleNamespace(data=X, batch_sizes=[3])), "give lengths="),
        (lambda: nn.RNN(2, 3)(X, lengths=[1, 2]), r"lengths of shape \(3,\)"),
        (lambda: nn.RNN(2, 3)(X, lengths=[1.5, 2, 2]), "must be integers"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize("length", [-1, 5])
def test_a_length_beyond_the_input_is_an_error(length):
    with pytest.raises(IndexError, match="possible_lengths=5 of RNN"):
        np.asarray(nn.RNN(2, 3)(X, lengths=[1, length, 2])[0])
