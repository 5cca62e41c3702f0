"""Sample a hierarchical model by Hamiltonian Monte Carlo. All chains run in one native call.

The model is that of the eight schools (Rubin, 1981):

    mu ~ Normal(0, 5)      tau ~ HalfCauchy(5)
    effect[j] ~ Normal(mu, tau)      score[j] ~ Normal(effect[j], error[j])
"""

import numpy as np

import ngraph as ng

SCORES = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
CHAINS, WARMUP, LEAPS, STEP = 8, 200, 12, 0.25


def parameters(q: ng.Op) -> tuple[ng.Op, ng.Op, ng.Op]:
    """mu, tau and the effects, from coordinates in which the posterior has no funnel."""
    mu, tau = 5 * q[0], ng.exp(q[1])
    return mu, tau, mu + tau * q[2:]


def potential(q: ng.Op) -> ng.Op:
    """Minus the log of the posterior density of `q`, up to a constant."""
    _, tau, effects = parameters(q)
    squares = q[0] ** 2 + (q[2:] ** 2).sum() + (((SCORES - effects) / ERRORS) ** 2).sum()
    return squares / 2 + ng.log1p((tau / 5) ** 2) - q[1]


def transition(q: ng.Op, _: None) -> tuple[ng.Op, tuple[ng.Op, ...]]:
    momentum, step = ng.normal(q), ng.uniform(q[0], STEP / 2, 3 * STEP / 2)

    def leap(state: tuple[ng.Op, ng.Op], _: None) -> tuple[tuple[ng.Op, ng.Op], None]:
        q, p = state
        q += step / 2 * p
        p -= step * ng.grad(potential)(q)
        return (q + step / 2 * p, p), None

    (proposal, p), _ = ng.scan(leap, (q, momentum), length=LEAPS)
    gain = potential(q) - potential(proposal) + (momentum**2 - p**2).sum() / 2
    # A trajectory that diverged to NaN fails this test too.
    q = ng.where(ng.log(ng.uniform(gain)) < gain, proposal, q)
    return q, parameters(q)


def exact_means() -> np.ndarray:
    """Given tau all else is normal, which leaves one integral. It is taken over tau's prior."""
    tau = 5 * np.tan(np.pi / 2 * (np.arange(10_000) + 0.5) / 10_000)
    weights = 1 / (ERRORS**2 + tau[:, None] ** 2)
    precision = weights.sum(axis=1) + 1 / 25
    mu = weights @ SCORES / precision
    misfit = weights @ SCORES**2 - precision * mu**2
    evidence = np.sqrt(weights.prod(axis=1) / precision) * np.exp(-misfit / 2)
    effects = SCORES + (mu[:, None] - SCORES) * ERRORS**2 * weights
    return np.average(np.column_stack([mu, tau, effects]), axis=0, weights=evidence)


def main(draws: int = 10_000) -> np.ndarray:
    """Returns mu, tau and the effects, by chain and draw."""
    ng.seed(0)
    sample = ng.jit(ng.vmap(lambda q: ng.scan(transition, q, length=WARMUP + draws)[1]))
    starts = np.random.default_rng(0).normal(size=(CHAINS, 2 + len(SCORES)))
    samples = np.dstack(sample(starts))[:, WARMUP:]
    print("sampled", samples.mean(axis=(0, 1)).round(2))
    print("exact  ", exact_means().round(2))
    return samples


if __name__ == "__main__":
    main()
