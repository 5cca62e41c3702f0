"""A compiler for training: op graphs over named axes, lowered to native code."""

import importlib as _importlib
import typing as _typing

from ngraph.core import *  # noqa: F403
from ngraph.core import __version__ as __version__
from ngraph.debug import methods as _methods  # noqa: F401
from ngraph.debug.export import to_networkx as to_networkx

_PACKAGES = ("checkpoint", "data", "distributed", "optim", "solvers", "testing")

if _typing.TYPE_CHECKING:
    from ngraph.checkpoint import Saver as Saver
    from ngraph.checkpoint import load as load
    from ngraph.checkpoint import save as save
else:

    def __getattr__(name: str) -> _typing.Any:
        # These load on first use, which keeps `import ngraph` quick.
        if name in (*_PACKAGES, "compiler", "op_graph"):
            return _importlib.import_module(f"ngraph.{name}")
        if name in ("Saver", "load", "save"):
            return getattr(_importlib.import_module("ngraph.checkpoint"), name)
        raise AttributeError(f"module 'ngraph' has no attribute {name!r}")
