"""A compiler for training: op graphs over named axes, lowered to native code."""

import importlib as _importlib
import typing as _typing

from ngraph import linalg as linalg
from ngraph import transformers as transformers
from ngraph.debug.errors import NotFiniteError as NotFiniteError
from ngraph.debug.export import to_networkx as to_networkx
from ngraph.op_graph.axes import AxesMap as AxesMap
from ngraph.op_graph.axes import Axis as Axis
from ngraph.op_graph.axes import DuplicateAxisNames as DuplicateAxisNames
from ngraph.op_graph.axes import FlattenedAxis as FlattenedAxis
from ngraph.op_graph.axes import IncompatibleAxesError as IncompatibleAxesError
from ngraph.op_graph.axes import slice_axis as slice_axis
from ngraph.op_graph.op_graph import *  # noqa: F403
from ngraph.tracing.calls import cond as cond
from ngraph.tracing.calls import custom_gradient as custom_gradient
from ngraph.tracing.calls import remat as remat
from ngraph.tracing.grad import grad as grad
from ngraph.tracing.grad import hessian as hessian
from ngraph.tracing.grad import jacobian as jacobian
from ngraph.tracing.jit import jit as jit
from ngraph.tracing.loops import scan as scan
from ngraph.tracing.loops import while_loop as while_loop
from ngraph.tracing.module import Module as Module
from ngraph.tracing.vmap import vmap as vmap
from ngraph.transformers import UnsupportedTransformerException as UnsupportedTransformerException
from ngraph.transformers.default import default_transformer as default_transformer
from ngraph.util.names import NameableValue as NameableValue
from ngraph.util.names import NameScope as NameScope
from ngraph.util.names import ScopedNameableValue as ScopedNameableValue
from ngraph.util.names import name_scope as name_scope

__version__ = "0.1.0"

if _typing.TYPE_CHECKING:
    from ngraph.checkpoint import Saver as Saver
    from ngraph.checkpoint import load as load
    from ngraph.checkpoint import save as save
else:

    def __getattr__(name: str) -> _typing.Any:
        # These load on first use, which keeps `import ngraph` quick.
        if name in ("checkpoint", "data", "distributed", "optim", "solvers", "testing"):
            return _importlib.import_module(f"ngraph.{name}")
        if name in ("Saver", "load", "save"):
            return getattr(_importlib.import_module("ngraph.checkpoint"), name)
        raise AttributeError(f"module 'ngraph' has no attribute {name!r}")
