from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    write: Callable
    weight: float
    smooth: bool
    effect: bool
    nests: bool


RECIPES = []


def recipe(weight=1, smooth=True, effect=False, nests=False):
    """Add a function to the table.

    Without `smooth`, finite differences would not give the op's derivative. An `effect` writes
    storage. A recipe that `nests` defines a function.
    """

    def add(write):
        RECIPES.append(Recipe(write, weight, smooth, effect, nests))
        return write

    return add
