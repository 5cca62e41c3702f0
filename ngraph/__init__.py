"""A compiler for training: op graphs over named axes, lowered to native code."""

import importlib as _importlib
import typing as _typing

from ngraph import dispatch as _dispatch  # noqa: F401
from ngraph.core import *  # noqa: F403
from ngraph.core import __version__ as __version__
from ngraph.debug import methods as _methods  # noqa: F401
from ngraph.debug.export import to_networkx as to_networkx

_PACKAGES = (
    "checkpoint",
    "data",
    "distributed",
    "fft",
    "nn",
    "numpy",
    "optim",
    "solvers",
    "special",
    "testing",
)
# A star import leaves these out, as it must not hide more of Python's own names than it has.
_FROM_NUMPY = ("abs", "all", "any", "roll", "segment_sum", "tile")
# Nor these, which would replace a program's own `beta` or `gamma`.
_DRAWS = (
    *("bernoulli", "beta", "exponential", "gamma"),
    *("permutation", "poisson", "randint", "truncated_normal"),
)

if _typing.TYPE_CHECKING:
    from ngraph.checkpoint import Saver as Saver
    from ngraph.checkpoint import load as load
    from ngraph.checkpoint import save as save
    from ngraph.draws import *  # noqa: F403
else:

    def __getattr__(name: str) -> _typing.Any:
        # These load on first use, which keeps `import ngraph` quick.
        if name in (*_PACKAGES, "compiler", "op_graph"):
            return _importlib.import_module(f"ngraph.{name}")
        if name in ("Saver", "load", "save"):
            return getattr(_importlib.import_module("ngraph.checkpoint"), name)
        if name in _DRAWS:
            return getattr(_importlib.import_module("ngraph.draws"), name)
        problem = f"module 'ngraph' has no attribute {name!r}"
        if name in _FROM_NUMPY:
            return getattr(_importlib.import_module("ngraph.numpy"), name)
        if not name.startswith("_") and hasattr(_importlib.import_module("ngraph.numpy"), name):
            problem += f"\nFix: use ngraph.numpy.{name}."
        raise AttributeError(problem)
