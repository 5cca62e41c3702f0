"""One step of a recurrent cell, from its products with the weights, which the caller lays out."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ngraph.graph.op import Op
from ngraph.ops.elementwise.functions import sigmoid, tanh
from ngraph.ops.elementwise.logic import where

Activation: TypeAlias = Callable[[Op], Op]


def rnn_step(driven: Op, recurrent: Op, activation: Activation = tanh) -> Op:
    """The next `h`, from the input's share and that of the `h` before."""
    return activation(driven + recurrent)


def lstm_step(
    sums: Sequence[Op],
    c: Op,
    gate: Activation = sigmoid,
    candidate: Activation = tanh,
    output: Activation = tanh,
    peepholes: Sequence[Op] | None = None,
    is_coupled: bool = False,
) -> tuple[Op, Op]:
    """The next `h` and `c`, from the `sums` for `i`, `f`, `g` and `o`.

        c = f * c + i * g
        h = o * output(c)

    `peepholes` weigh `c` in the sums for `i`, `f` and `o`. If `is_coupled`, `f` is `1 - i`.
    """

    def gated(total: Op, n: int, c: Op) -> Op:
        return gate(total if peepholes is None else total + peepholes[n] * c)

    i = gated(sums[0], 0, c)
    f = 1 - i if is_coupled else gated(sums[1], 1, c)
    c = f * c + i * candidate(sums[2])
    return gated(sums[3], 2, c) * output(c), c


def gru_step(
    driven: Sequence[Op],
    recurrent: Sequence[Op],
    recalled: Callable[[Op], Op],
    h: Op,
    gate: Activation = sigmoid,
    candidate: Activation = tanh,
) -> Op:
    """The next `h`, from the input's share of `r`, `z` and `n`, and that of `h` in `r` and `z`.

        n = candidate(driven[2] + recalled(r))
        h = (1 - z) * n + z * h

    `recalled` applies `r` to the product of `h` with its weights, or to `h` before that product.
    """
    r, z = (gate(driven[n] + recurrent[n]) for n in range(2))
    return (1 - z) * candidate(driven[2] + recalled(r)) + z * h


def unless_ended(is_live: Op, new: Sequence[Op], old: Sequence[Op]) -> tuple[list[Op], Op]:
    """A step's states and its output: a sequence that has ended keeps the old, and gives zeros."""
    return [where(is_live, *pair) for pair in zip(new, old)], where(is_live, new[0], 0)
