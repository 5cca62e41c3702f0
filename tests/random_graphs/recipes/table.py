from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    write: Callable
    weight: float
    smooth: bool
    effect: bool


RECIPES = []


def recipe(weight=1, smooth=True, effect=False):
    """Add a function to the table.

    Without `smooth`, finite differences would not give the op's derivative. An `effect` writes
    storage, and stays out of nested functions.
    """

    def add(write):
        RECIPES.append(Recipe(write, weight, smooth and not effect, effect))
        return write

    return add
