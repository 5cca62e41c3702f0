"""A tanh network on the digits. Each step makes 40 iterations of CG on Fisher products."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench.workloads import BATCHES, Array, Problem, Step, normal

RATE, DAMP, ITERATIONS = 0.01, 1e-2, 40
DIGITS = Path(__file__).parents[3] / "ngraph" / "data" / "digits.csv.gz"


def problem(odd: bool, scale: int = 1) -> Problem:
    batch, hidden = (251, 61) if odd else (256, 64)
    table = np.loadtxt(gzip.decompress(DIGITS.read_bytes()).splitlines(), int, delimiter=",")
    rng = np.random.default_rng(0)
    weights = [normal(rng, 64, hidden, fan_in=64), np.zeros(hidden, np.float32)]
    weights += [normal(rng, hidden, 10, fan_in=hidden), np.zeros(10, np.float32)]
    table = np.tile(table, (scale, 1))
    picks = [rng.permutation(table)[: batch * scale] for _ in range(BATCHES // 2)]
    # Each image meets two labels. Once a model fits, CG converges before its last iteration.
    batches = [
        (rows[:, :-1].astype(np.float32) / 16, (rows[:, -1] + shift) % 10)
        for shift in (0, 1)
        for rows in picks
    ]
    return Problem(weights, batches)


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.optim import SGD, NaturalGradient

    w1, b1, w2, b2 = (
        ng.variable(dict(zip(names, array.shape)), initial_value=array)
        for array, names in zip(problem.weights, ["FH", "H", "HY", "Y"])
    )
    x = ng.placeholder(dict(zip("NF", problem.batches[0][0].shape)))
    labels = ng.placeholder(x.axes[0], np.int64)
    logits = ng.dot(ng.tanh(ng.dot(x, w1) + b1), w2) + b2
    loss = ng.mean(ng.softmax_cross_entropy(logits, labels, "Y"), over="N")
    optimizer = NaturalGradient(SGD(RATE), "logits", "Y", damp=DAMP, rtol=0, maxiter=ITERATIONS)
    results = [loss, optimizer(loss, output=logits), optimizer.info.iterations]
    train = ng.transformers.make_transformer().computation(results, x, labels)

    def step(x: Array, labels: Array) -> float:
        loss, _, iterations = train(x, labels)
        if iterations != ITERATIONS:
            raise RuntimeError(f"the solver stopped after {iterations} iterations")
        return float(loss)

    return step


def with_jax(problem: Problem) -> Step:
    import jax
    import optax
    from jax import numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def update(weights: Any, x: Any, labels: Any) -> Any:
        logits, push = jax.linearize(lambda w: jnp.tanh(x @ w[0] + w[1]) @ w[2] + w[3], weights)
        pull, q = jax.linear_transpose(push, weights), jax.nn.softmax(logits)

        def fisher(v: Any) -> Any:
            u = push(v)
            [product] = pull(q * (u - (q * u).sum(1, keepdims=True)) / len(x))
            return [a + DAMP * b for a, b in zip(product, v)]

        [gradient] = pull((q - jax.nn.one_hot(labels, 10)) / len(x))
        direction, _ = jax.scipy.sparse.linalg.cg(fisher, gradient, tol=0, maxiter=ITERATIONS)
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
        return [w - RATE * d for w, d in zip(weights, direction)], loss

    jitted, weights = jax.jit(update, donate_argnums=0), list(map(jnp.array, problem.weights))

    def step(x: Array, labels: Array) -> float:
        nonlocal weights
        weights, loss = jitted(weights, x, labels)
        return float(loss)

    return step
