"""A compiler for training: op graphs over named axes, lowered to native code."""

import importlib
from typing import TYPE_CHECKING, Any

from ngraph import transformers as transformers
from ngraph.op_graph.axes import AxesMap as AxesMap
from ngraph.op_graph.axes import Axis as Axis
from ngraph.op_graph.axes import DuplicateAxisNames as DuplicateAxisNames
from ngraph.op_graph.axes import FlattenedAxis as FlattenedAxis
from ngraph.op_graph.axes import IncompatibleAxesError as IncompatibleAxesError
from ngraph.op_graph.axes import slice_axis as slice_axis
from ngraph.op_graph.op_graph import *  # noqa: F403
from ngraph.transformers import UnsupportedTransformerException as UnsupportedTransformerException
from ngraph.util.names import NameableValue as NameableValue
from ngraph.util.names import NameScope as NameScope
from ngraph.util.names import ScopedNameableValue as ScopedNameableValue
from ngraph.util.names import name_scope as name_scope

__version__ = "0.1.0"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # These load on first use, which keeps `import ngraph` quick.
        if name in ("optim", "testing"):
            return importlib.import_module(f"ngraph.{name}")
        raise AttributeError(f"module 'ngraph' has no attribute {name!r}")
