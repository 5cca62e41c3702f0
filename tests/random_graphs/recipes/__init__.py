"""The table of ops. A recipe takes a `Builder` and returns an expression's source, or several."""

from tests.random_graphs.recipes import (
    complex_numbers,
    control,
    derivatives,
    effects,
    elementwise,
    lookups,
    matrices,
    networks,
    positional,
    reductions,
    sparse_products,
    statistics,
    transforms,
    views,
)
from tests.random_graphs.recipes.table import RECIPES

__all__ = [
    "RECIPES",
    "complex_numbers",
    "control",
    "derivatives",
    "effects",
    "elementwise",
    "lookups",
    "matrices",
    "networks",
    "positional",
    "reductions",
    "sparse_products",
    "statistics",
    "transforms",
    "views",
]
