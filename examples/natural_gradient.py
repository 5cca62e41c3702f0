"""Natural gradient against SGD, on the digits in one batch. Writes natural_gradient.png."""

import numpy as np
from matplotlib.figure import Figure

import ngraph as ng
from ngraph import optim


def losses_of(optimizer: optim.Optimizer, steps: int) -> list[float]:
    train = ng.data.load_digits().train
    rng = np.random.default_rng(0)
    N, pixel = ng.make_axis(len(train), "N"), ng.make_axis(64, "pixel")
    unit, digit = ng.make_axis(16, "unit"), ng.make_axis(10, "digit")
    x = ng.constant(train.features.reshape(-1, 64) / 16, [N, pixel])
    target = ng.constant(np.eye(10)[train.labels], [N, digit])
    hidden = ng.variable([pixel, unit], initial_value=rng.normal(0, 0.1, (64, 16)))
    last = ng.variable([unit, digit], initial_value=rng.normal(0, 0.1, (16, 10)))
    logits = ng.dot(ng.tanh(ng.dot(x, hidden)), last)
    cost = -ng.sum(target * ng.log_softmax(logits), over=digit)

    # The natural gradient measures a step by how much it changes the output.
    is_natural = isinstance(optimizer, optim.NaturalGradient)
    update = optimizer(cost, output=logits if is_natural else None)
    step = ng.transformers.make_transformer().computation([ng.mean(cost, over=N), update])
    return [float(step()[0]) for _ in range(steps)]


def main(steps: int = 30, path: str = "natural_gradient.png") -> dict[str, list[float]]:
    """Returns the training loss before each step, by optimizer."""
    natural = optim.NaturalGradient(optim.SGD(0.5), "logits", "digit", damp=0.01, maxiter=10)
    optimizers = {f"SGD, rate {rate}": optim.SGD(rate) for rate in (0.5, 1.0, 2.0)}
    curves = {
        name: losses_of(optimizer, steps)
        for name, optimizer in (optimizers | {"natural gradient": natural}).items()
    }
    figure = Figure(figsize=(6, 4), layout="constrained")
    plot = figure.add_subplot(xlabel="step", ylabel="training loss", yscale="log")
    for name, losses in curves.items():
        plot.plot(losses, label=name)
        print(f"{name}: loss {losses[-1]:.4f}")
    plot.legend()
    figure.savefig(path)
    return curves


if __name__ == "__main__":
    main()
