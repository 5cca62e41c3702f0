import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph.frontends import neon
from tests.neon_checks import check_gradients, drawn, random_init, randomize, sigmoid

KINDS = [neon.Recurrent, neon.LSTM, neon.GRU]


def make(kind, **keywords):
    if kind is neon.LSTM:
        keywords["gate_activation"] = neon.Logistic()
    return kind(3, random_init(), activation=None if kind is neon.GRU else ng.tanh, **keywords)


def reference(get, layer, xs, h=0, c=0):
    """All `h` and all `c`, for inputs over (features, time, batch)."""
    h, states = h + np.zeros((3, xs.shape[2])), []
    for x in xs.transpose(1, 0, 2)[:: -1 if layer.backward else 1]:
        if type(layer) is neon.Recurrent:
            h = np.tanh(get(layer.W_input) @ x + get(layer.W_recur) @ h + get(layer.b)[:, None])
        else:
            outer = {k: get(w) @ x + get(layer.b[k])[:, None] for k, w in layer.W_input.items()}
            inner = {k: get(w) @ h for k, w in layer.W_recur.items()}
            gate = {k: sigmoid(outer[k] + inner[k]) for k in outer}
        if type(layer) is neon.LSTM:
            c = gate["f"] * c + gate["i"] * np.tanh(outer["g"] + inner["g"])
            h = gate["o"] * np.tanh(c)
        if type(layer) is neon.GRU:
            n = np.tanh(outer["n"] + gate["r"] * (inner["n"] + get(layer.b_recur)[:, None]))
            h = (1 - gate["z"]) * n + gate["z"] * h
        states.append([h, c + 0 * h])
    return np.stack(states[:: -1 if layer.backward else 1], axis=2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backward", [False, True])
def test_sequences_and_last_steps(backend, kind, backward):
    (x, value), layer = drawn(N=2, REC=4, F=5), make(kind, backward=backward)
    y = layer(x)
    layer.return_sequence = False
    last = layer(x)
    randomize(backend, layer)

    expected = reference(backend.get, layer, value.T)[0]
    results = backend.computation([y, last], x)(value)
    assert y.axes.names == ("F", "REC", "N") and len(layer.outputs) == 2
    assert_allclose(results[0], expected)
    assert_allclose(results[1], expected[:, 0 if backward else -1])


@pytest.mark.parametrize("kind", KINDS)
def test_gradients(backend, kind):
    x, value = drawn(F=2, REC=3, N=2)
    check_gradients(backend, make(kind, batch_norm=kind is neon.Recurrent)(x), x, value)


def test_a_given_state_names_the_result(backend):
    (x, value), (h, start), layer = drawn(F=2, REC=3, N=2), drawn(N=2, H=3), make(neon.LSTM)
    layer(x)
    ys = layer(x, init_state=(h, 2 * h), return_cell_state=True)

    assert [y.axes.names for y in ys] == [("H", "REC", "N")] * 2 and layer.h_init is h
    expected = reference(backend.get, layer, value, start.T, 2 * start.T)
    assert_allclose(backend.computation(ys, x, h)(value, start), expected)
    assert set(layer.variables) == {f"{a}_{b}" for a in ("W_in", "W_re", "bias") for b in "ifog"}


@pytest.mark.parametrize("traced", [False, True])
def test_state_is_carried_from_call_to_call(backend, traced):
    value, layer = drawn(F=2, REC=6, N=2)[1], make(neon.LSTM, reset_cells=False)
    x = drawn(F=2, REC=3, N=2)[0]
    with backend.as_default():
        if traced:
            run = ng.jit(lambda x: layer(x, return_cell_state=True), axes=x.axes.names)
        else:
            run = backend.computation(layer(x, return_cell_state=True), x)
        halves = [run(value[:, :3]), run(value[:, 3:])]

    assert_allclose(np.concatenate(halves, axis=2), reference(backend.get, layer, value))
    assert layer.vars()["h_init"] is layer.h_init and not layer.h_init.is_trainable
    assert layer.c_init.name == f"{layer.name}/c_init"
    assert layer(drawn(F=2, REC=1, N=5)[0]).axes.lengths == (3, 1, 5)


def test_lengths_may_come_late_and_the_activation_may_be_none(backend):
    x = ng.placeholder({"F": 1, "REC": None, "N": None})
    y = neon.Recurrent(1, 1, 2)(x)
    x.axes.set_shape((1, 3, 1))
    assert backend.computation(y, x)([[[1], [1], [1]]]).ravel().tolist() == [1, 3, 7]


def test_birnn(backend):
    x, value = drawn(A=2, B=1, REC=3, N=2)
    layer = make(neon.BiRNN, reset_cells=True)
    pair = layer((x, 2 * x))
    layer.sum_out = True
    summed = layer((x, 2 * x))
    layer.sum_out, layer.concat_out = False, True
    results = backend.computation([*pair, summed, layer((x, 2 * x))], x)(value)

    def get(weight):
        return backend.get(weight).reshape(3, -1) if weight.ndim > 1 else backend.get(weight)

    ways = [
        reference(get, layer.fwd_rnn, value[:, 0]),
        reference(get, layer.bwd_rnn, 2 * value[:, 0]),
    ]
    expected = [way[0] for way in ways]
    assert pair[0].axes == pair[1].axes
    for result, wanted in zip(results, [*expected, sum(expected), np.concatenate(expected)]):
        assert_allclose(result, wanted)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("batch_norm", [False, True])
def test_unroll_carries_the_states_that_it_is_given(backend, reverse, batch_norm):
    x, value = drawn(F=2, REC=4, N=3)
    cell = neon.RNNCell(2, random_init(), activation=ng.tanh, batch_norm=batch_norm)
    state = ng.persistent_tensor({"A": 2, "B": 3}, np.float64, 0.5)
    y = neon.unroll(cell, 3, x, {"h": state}, reset_cells=False, reverse_mode=reverse)

    h, hs, average = np.full((2, 3), 0.5), [], 0
    for t in [3, 2, 1] if reverse else [0, 1, 2]:
        z = backend.get(cell.i2h.linear.W) @ value[:, t]
        if batch_norm:
            average = 0.9 * average + 0.1 * z.mean(1)
            z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-3)
        hs.append(h := np.tanh(z + backend.get(cell.h2h.W) @ h))
    assert_allclose(backend.computation(y, x)(value), np.stack(hs[:: -1 if reverse else 1], 1))
    assert_allclose(backend.get(state), h)
    if batch_norm:
        assert_allclose(backend.get(cell.i2h.batch_norm_layer.gmean), average)


def test_a_cell_of_ones_own_keeps_its_state(backend):
    class Total(neon.BaseRNNCell):
        feature_axes = ng.make_axes({"F": 1})

        @neon.SubGraph.scope_op_creation
        def __call__(self, inputs, states):
            if not self.initialized:
                self.gain = ng.variable([], initial_value=10)
            states["h"] = states["h"] + inputs
            return self.gain * states["h"], states

    x = ng.tensor(np.float32([[[1], [2]]]), ["F", "REC", "N"])
    run = backend.computation(neon.unroll(Total(), 2, x, None, False, return_sequence=False))
    assert [run().item(), run().item()] == [30, 60]
    assert backend.computation(neon.unroll(Total(), 2, x))().ravel().tolist() == [10, 30]


def test_one_step_of_a_cell_starts_from_zeros(backend):
    h, states = neon.RNNCell(2, 1, bias_init=3)(ng.ones(ng.make_axes({"F": 2, "N": 1})), None)
    assert states == {"h": h} and backend.computation(h)().tolist() == [[5], [5]]


@pytest.mark.parametrize(
    "use, cause",
    [
        (lambda x: neon.BiRNN(2, 0, sum_out=True, concat_out=True), "both"),
        (lambda x: neon.BiRNN(2, 0)([x, x, x]), "pair"),
        (lambda x: neon.LSTM(2, 0)(x, init_state=x), "two states"),
        (lambda x: neon.GRU(5, 0)(x, init_state=x[:, 0]), "length 5"),
        (lambda x: neon.Recurrent(2, 0)(x[:, 0]), "REC"),
        (lambda x: neon.unroll(neon.RNNCell(2, 0), 4, x), "4 steps"),
    ],
)
def test_bad_arguments(use, cause):
    with pytest.raises(ValueError, match=cause):
        use(drawn(F=2, REC=3, N=2)[0])
