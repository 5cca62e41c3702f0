"""An LSTM with a linear layer and cross entropy at every step; Adam. Gates are i, f, g, o."""

from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Array, Problem, Step, normal

RATE = 1e-3


def problem(odd: bool, scale: int = 1) -> Problem:
    batch, steps, inputs, hidden, classes = (29, 61, 59, 123, 67) if odd else (32, 64, 64, 128, 64)
    rng, batch = np.random.default_rng(0), batch * scale
    weights = [
        normal(rng, inputs, 4, hidden, fan_in=inputs),
        normal(rng, hidden, 4, hidden, fan_in=hidden),
        np.zeros((4, hidden), np.float32),
        normal(rng, hidden, classes, fan_in=hidden),
        np.zeros(classes, np.float32),
    ]
    xs = [normal(rng, steps, batch, inputs) for _ in range(BATCHES // 2)]
    return Problem(weights, [(x, rng.integers(classes, size=(steps, batch))) for x in xs * 2])


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.optim import Adam

    w_input, w_hidden, bias, w_out, bias_out = (
        ng.variable(dict(zip(names, array.shape)), initial_value=array)
        for array, names in zip(problem.weights, ["FGK", "HGK", "GK", "HY", "Y"])
    )
    x = ng.placeholder(dict(zip("TNF", problem.batches[0][0].shape)))
    labels = ng.placeholder(x.axes[:2], np.int64)

    def cell(state: tuple[ng.Op, ng.Op], driven: ng.Op) -> tuple[Any, ng.Op]:
        h, c = state
        z = ng.rename(driven + ng.dot(h, w_hidden), {"K": "H"})
        i, f, g, o = (ng.slice_along_axis(z, bias.axes[0], n) for n in range(4))
        c = ng.sigmoid(f) * c + ng.sigmoid(i) * ng.tanh(g)
        h = ng.sigmoid(o) * ng.tanh(c)
        return (h, c), h

    zeros = ng.zeros([x.axes[1], w_hidden.axes[0]])
    _, hs = ng.scan(cell, (zeros, zeros), ng.dot(x, w_input) + bias, axis="T")
    loss = ng.mean(ng.softmax_cross_entropy(ng.dot(hs, w_out) + bias_out, labels, "Y"), out_axes=())
    train = ng.transformers.make_transformer().computation([loss, Adam(RATE)(loss)], x, labels)
    return lambda x, labels: float(train(x, labels)[0])


def with_nn(problem: Problem) -> Step:
    from ngraph import nn
    from tools.bench.networks.modules import training_step

    w_input, w_hidden, bias, w_out, bias_out = problem.weights

    class Network(nn.Module):
        def __init__(self) -> None:
            self.cell, self.head = nn.LSTM(len(w_input), len(w_hidden)), nn.Linear(*w_out.shape)

        def forward(self, x: Any) -> Any:
            return self.head(self.cell(x)[0]).reshape(-1, len(bias_out))

    network = Network().freeze("cell/bias_hh_l0")
    matrices = [w.reshape(len(w), -1).T for w in (w_input, w_hidden)]
    starts = [*matrices, bias.ravel(), 0 * bias.ravel(), w_out.T, bias_out]
    network.load_state_dict(dict(zip(network.state_dict(), starts)))
    return training_step(network, lambda z, y: nn.functional.cross_entropy(z, y.ravel()), RATE)


def batch_last(x: Array, labels: Array) -> tuple[Array, Array]:
    return x.transpose(2, 0, 1).copy(), labels


def with_layers(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.frontends import neon

    w_input, w_hidden, _, w_out, bias_out = problem.weights
    x = ng.placeholder(dict(zip(["F", "REC", "N"], problem.batches[0][0].shape)))
    labels, classes = ng.placeholder(x.axes[1:], np.int64), ng.make_axis(len(bias_out), "Y")

    def by_gate(w: Array) -> Any:
        gates = (w[:, "ifgo".index(gate)].T for gate in neon.LSTM.metadata["gates"])
        return lambda axes: next(gates)

    h = neon.LSTM(len(w_out), by_gate(w_input), by_gate(w_hidden), neon.Tanh(), neon.Logistic())(x)
    y = neon.Affine(w_out.T, None, bias_out, neon.Softmax(), axes=classes)(h)
    loss = ng.mean(ng.cross_entropy_multi(y, ng.one_hot(labels, classes)), out_axes=())
    train = ng.transformers.make_transformer().computation([loss, neon.Adam(RATE)(loss)], x, labels)
    return lambda x, labels: float(train(x, labels)[0])


def with_jax(problem: Problem) -> Step:
    import jax
    import optax
    from jax import numpy as jnp
    from jax.nn import sigmoid

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        w_input, w_hidden, bias, w_out, bias_out = weights

        def cell(state: Any, driven: Any) -> Any:
            h, c = state
            i, f, g, o = jnp.split(driven + h @ w_hidden, 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((x.shape[1], len(w_hidden)))
        _, hs = jax.lax.scan(cell, (zeros, zeros), x @ w_input + bias)
        return optax.softmax_cross_entropy_with_integer_labels(hs @ w_out + bias_out, labels).mean()

    flat = [w.reshape(*w.shape[:-2], -1) for w in problem.weights[:3]]
    return peers.jax_step(loss, flat + problem.weights[3:], optax.adam(RATE))


def with_torch(problem: Problem, compiled: bool) -> Step:
    import torch
    from torch.nn.functional import cross_entropy, linear

    w_input, w_hidden, bias, w_out, bias_out = problem.weights
    cell = torch.nn.LSTM(len(w_input), len(w_hidden), device=peers.TORCH_DEVICE)
    starts = [
        *(w.reshape(len(w), -1).T for w in (w_input, w_hidden)),
        bias.ravel(),
        0 * bias.ravel(),
    ]
    for parameter, start in zip(cell.parameters(), starts):
        parameter.data.copy_(torch.from_numpy(start))
    # PyTorch has two biases, and the others one.
    *trained, spare = cell.parameters()
    spare.requires_grad_(False)
    last = peers.torch_parameters([w_out.T, bias_out])

    def loss(x: Any, labels: Any) -> Any:
        return cross_entropy(linear(cell(x)[0].flatten(0, 1), *last), labels.flatten())

    return peers.torch_step(loss, torch.optim.Adam(trained + last, RATE, fused=True), compiled)
