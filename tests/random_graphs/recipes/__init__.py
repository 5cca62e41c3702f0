"""The table of ops. A recipe takes a `Builder` and returns the source of one expression."""

from tests.random_graphs.recipes import effects, elementwise, higher_order, reductions, views
from tests.random_graphs.recipes.table import RECIPES

__all__ = ["RECIPES", "effects", "elementwise", "higher_order", "reductions", "views"]
