"""Transformers compile computations and own the storage that those use."""

from ngraph.transformers.base import Cell, Executable, Transformer, UnsupportedTransformerException
from ngraph.transformers.computation import Computation
from ngraph.transformers.registry import (
    allocate_transformer,
    make_transformer,
    make_transformer_factory,
    set_transformer_factory,
    transformer_choices,
)

__all__ = [
    "Cell",
    "Computation",
    "Executable",
    "Transformer",
    "UnsupportedTransformerException",
    "allocate_transformer",
    "make_transformer",
    "make_transformer_factory",
    "set_transformer_factory",
    "transformer_choices",
]
