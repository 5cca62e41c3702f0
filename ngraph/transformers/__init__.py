"""Transformers compile computations and own the storage that those use."""

from ngraph.transformers.base import Transformer
from ngraph.transformers.computation import Computation
from ngraph.transformers.executable import Cell, Executable
from ngraph.transformers.plugins import UnsupportedTransformerException, transformer_choices
from ngraph.transformers.registry import (
    allocate_transformer,
    make_transformer,
    make_transformer_factory,
    set_transformer_factory,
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
