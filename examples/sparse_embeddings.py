"""Learn ratings from two embedding tables. Each step touches only the rows in its batch."""

import numpy as np

import ngraph as ng

# The tables have room for many more users and items than the data mentions.
ROWS, ACTIVE, WIDTH = 100_000, 50, 8


class Ratings(ng.Module):
    def __init__(self, rng: np.random.Generator) -> None:
        self.users = ng.variable(initial_value=rng.normal(0, 0.1, (ROWS, WIDTH)))
        self.items = ng.variable(initial_value=rng.normal(0, 0.1, (ROWS, WIDTH)))

    def __call__(self, users: ng.Op, items: ng.Op) -> ng.Op:
        return (self.users[users] * self.items[items]).sum(axis=1)


def main(steps: int = 400) -> tuple[list[float], int]:
    """Returns the loss of each step, and how many users' rows have changed."""
    rng = np.random.default_rng(0)
    truth = (rng.normal(size=(ACTIVE, 3)) @ rng.normal(size=(3, ACTIVE))).astype(np.float32)
    model = Ratings(rng)
    optimizer = ng.optim.AdamW(0.03, sparse="lazy")

    def loss(users: ng.Op, items: ng.Op, ratings: ng.Op) -> ng.Op:
        return ng.square(model(users, items) - ratings).mean()

    @ng.jit
    def train(*batch: ng.Op) -> ng.Op:
        # The tables are read only through lookups, so these gradients are `IndexedSlices`.
        gradients, value = ng.grad(loss, model.train_vars(), return_value=True)(*batch)
        optimizer.update(model.train_vars(), gradients)
        return value

    before, losses = model.users.value, []
    for _ in range(steps):
        users, items = rng.integers(ACTIVE, size=(2, 256))
        losses.append(float(train(users, items, truth[users, items])))
    changed = int((model.users.value != before).any(axis=1).sum())
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.4f}; {changed} of {ROWS} rows changed")
    return losses, changed


if __name__ == "__main__":
    main()
