"""Single operations, as inference workloads that are written once for every library."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tools.bench.namespaces import AnyNamespace, Model, Tensor
from tools.bench.networks import Network
from tools.bench.networks.layers import Builder, mixture
from tools.bench.workloads import Array, Step, normal

SAMPLES = 1024


def fingerprinted(run: Callable[..., Array]) -> Step:
    """`run`, giving a sum over samples of its result where a training step gives its loss.

    The samples' weights have both signs, so that the right values in the wrong places show too.
    """

    @functools.cache
    def samples(shape: tuple[int, ...]) -> tuple[tuple[Array, ...], Array]:
        rng = np.random.default_rng(0)
        return tuple(rng.integers(n, size=SAMPLES) for n in shape), rng.standard_normal(SAMPLES)

    def step(*batch: Array) -> float:
        result = run(*batch)
        places, weights = samples(result.shape)
        return float((result[places] * weights).sum())

    return step


class Operation(Network):
    IS_INFERENCE = True

    def with_ngraph(self, model: Model) -> Step:
        from tools.bench.namespaces import ngraph_ops

        return fingerprinted(ngraph_ops.inference(model))

    def with_torch(self, model: Model, compiled: bool) -> Step:
        from tools.bench.namespaces import torch_ops

        return fingerprinted(torch_ops.inference(model, compiled))

    def with_jax(self, model: Model) -> Step:
        from tools.bench.namespaces import jax_ops

        return fingerprinted(jax_ops.inference(model))


def _products(batch: int, matrices: int, inputs: int, outputs: int) -> Model:
    build = Builder()
    for _ in range(matrices):
        build.weight(inputs, outputs, fan_in=inputs)
    return build.model(
        lambda xp, x: functools.reduce(operator.add, [x @ w for w in xp.weights]),
        lambda: (normal(build.rng, batch, inputs),),
    )


def _square_product(batch: int) -> Model:
    build = Builder()
    return build.model(lambda xp, a, b: a @ b, lambda: tuple(normal(build.rng, 2, batch, batch)))


def _power(exponent: int, batch: int) -> Model:
    build = Builder()
    return build.model(lambda xp, x: x**exponent, lambda: (build.rng.uniform(0.5, 2, batch),))


def _cos(batch: int) -> Model:
    build = Builder()
    return build.model(lambda xp, x: xp.cos(x), lambda: (10 * normal(build.rng, batch),))


def _ordering(function: Callable[..., Tensor], batch: int, length: int) -> Model:
    """The rows have no ties, which libraries may order as they like."""
    build = Builder()
    rows = np.tile(np.linspace(-4, 4, length, dtype=np.float32), (batch, 1))
    return build.model(function, lambda: (build.rng.permuted(rows, axis=1),))


def _experts_forward(batch: int, experts: int, width: int, hidden: int) -> Model:
    build = Builder()
    layer = mixture(build, experts, width, hidden)
    return build.model(layer, lambda: (normal(build.rng, batch, width),), is_data_dependent=True)


def _adaptive_loop(batch: int) -> Model:
    """Solves `y' = -rate * y**3` from `y = 1` until time 1, with a step size for each rate."""
    build, tolerance = Builder(), 1e-5

    def solve(xp: AnyNamespace, rates: Tensor) -> Tensor:
        def advance(state: Any) -> Any:
            rate, y, remaining, size = state
            size = xp.minimum(size, remaining)
            slope = -rate * y * y * y
            euler = y + size * slope
            heun = y + size / 2 * (slope - rate * euler * euler * euler)
            is_accurate = abs(heun - euler) < tolerance
            return (
                rate,
                xp.where(is_accurate, heun, y),
                xp.where(is_accurate, remaining - size, remaining),
                xp.where(is_accurate, size * 1.1, size / 2),
            )

        ones = rates * 0 + 1
        start = (rates, ones, ones, ones / 100)
        return xp.vmap_while(lambda state: state[2] > 0, advance, start)[1]

    # In float32, rounding would decide which steps are accepted.
    return build.model(solve, lambda: (build.rng.uniform(1, 10, batch),), is_data_dependent=True)


_MATRICES = {"matrices": (16, 16, 2), "inputs": (768, 761, 5), "outputs": (3072, 3067, 7)}
_MILLION = (1_000_000, 1_000_003, 11)
_ROWS = {"batch": (256, 251, 3), "length": (4096, 4093, 9)}

OPERATIONS = {
    "one_row": Operation.sized(_products, batch=(1, 1, 1), **_MATRICES),
    "few_rows": Operation.sized(_products, batch=(16, 13, 3), **_MATRICES),
    "square_product": Operation.sized(_square_product, batch=(2048, 2039, 5)),
    "sixth_power": Operation.sized(functools.partial(_power, 6), batch=_MILLION),
    "inverse_square": Operation.sized(functools.partial(_power, -2), batch=_MILLION),
    "cos": Operation.sized(_cos, batch=_MILLION),
    "top_k": Operation.sized(
        functools.partial(_ordering, lambda xp, x: xp.top_k(x, 50)[1]),
        batch=(1, 1, 2),
        length=(50_257, 50_021, 61),
    ),
    "sort": Operation.sized(functools.partial(_ordering, lambda xp, x: xp.sort(x)), **_ROWS),
    "argsort": Operation.sized(functools.partial(_ordering, lambda xp, x: xp.argsort(x)), **_ROWS),
    "experts_forward": Operation.sized(
        _experts_forward,
        batch=(1024, 1021, 9),
        experts=(16, 16, 4),
        width=(256, 251, 6),
        hidden=(512, 509, 10),
    ),
    "adaptive_loop": Operation.sized(_adaptive_loop, batch=(4096, 4093, 5)),
}
