"""Train an RNN to remember two bits, then see how it does that. Writes fixed_points.png.

Each input channel carries rare pulses of +1 or -1, and its output has to hold the last one. The
network learns four stable fixed points, one for each memory, with unstable ones between them.
"""

import numpy as np
from matplotlib.figure import Figure

import ngraph as ng

BITS, UNITS, TIME, BATCH = 2, 16, 40, 32


class RNN(ng.Module):
    def __init__(self, rng: np.random.Generator) -> None:
        self.inward = ng.variable(initial_value=rng.normal(0, 0.5, (BITS, UNITS)))
        self.around = ng.variable(initial_value=rng.normal(0, 0.2, (UNITS, UNITS)))
        self.outward = ng.variable(initial_value=rng.normal(0, 0.1, (UNITS, BITS)))

    def next_state(self, h: ng.Op, x: ng.Op) -> ng.Op:
        return ng.tanh(h @ self.around + x @ self.inward)

    def __call__(self, xs: ng.Op) -> ng.Op:
        """The state after each step."""
        return ng.scan(lambda h, x: (self.next_state(h, x),) * 2, ng.zeros((BATCH, UNITS)), xs)[1]


def pulses_and_memories(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    pulses = rng.choice(np.float32([-1, 0, 1]), (TIME, BATCH, BITS), p=[0.05, 0.9, 0.05])
    pulses[0] = rng.choice([-1, 1], (BATCH, BITS))
    memories = pulses.copy()
    for t in range(1, TIME):
        memories[t] = np.where(pulses[t], pulses[t], memories[t - 1])
    return pulses, memories


def main(steps: int = 300, path: str = "fixed_points.png") -> tuple[np.ndarray, np.ndarray]:
    """Returns the output at each fixed point, and whether that point is stable."""
    rng = np.random.default_rng(0)
    model = RNN(rng)
    optimizer = ng.optim.Adam(ng.optim.CosineDecay(0.03, steps), gradient_clip_norm=1.0)

    def loss(pulses: ng.Op, memories: ng.Op) -> ng.Op:
        return ng.square(model(pulses) @ model.outward - memories).mean()

    @ng.jit
    def train(*batch: ng.Op) -> ng.Op:
        gradients, value = ng.grad(loss, model.train_vars(), return_value=True)(*batch)
        optimizer.update(model.train_vars(), gradients)
        return value

    losses = [train(*pulses_and_memories(rng)) for _ in range(steps)]

    # Unstable points lie between the states that the network visits, so start from mixtures.
    states = ng.jit(model)(pulses_and_memories(rng)[0])
    candidates = np.concatenate([states[-1], (states[-1] + states[10]) / 2])
    silence = np.zeros(BITS, np.float32)
    found = ng.solvers.find_fixed_points(
        lambda h: model.next_state(h, silence),
        candidates,
        optimizer=ng.optim.Adam(ng.optim.CosineDecay(0.02, 1000)),
        tolerance=1e-12,
        max_steps=1000,
    )
    found = found.filter_loss(1e-8).keep_unique(0.1)
    is_stable = np.abs(np.linalg.eigvals(found.jacobians())).max(axis=1) < 1
    outputs, paths = found.points @ model.outward.value, states @ model.outward.value

    figure = Figure(figsize=(5, 5), layout="constrained")
    plot = figure.add_subplot(xlabel="first output", ylabel="second output", aspect=1)
    plot.plot(paths[..., 0], paths[..., 1], color="0.8", linewidth=0.5)
    plot.plot(*outputs[is_stable].T, "o", label="stable fixed point")
    plot.plot(*outputs[~is_stable].T, "X", label="unstable fixed point")
    figure.legend(loc="outside upper center", ncols=2)
    figure.savefig(path)
    print(f"loss {losses[-1]:.4f}; {is_stable.sum()} of {len(found)} fixed points are stable")
    return outputs, is_stable


if __name__ == "__main__":
    main()
