"""What tells the arguments of one call of a jitted function from those of another."""

from __future__ import annotations

import enum
import functools
import types
from typing import Any

import numpy as np
from numpy import ndarray

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.graph.positions import has_named
from ngraph.tracing.module import Module
from ngraph.tracing.retracing import Fact, shown
from ngraph.tracing.transformed import Transformed
from ngraph.tracing.values import is_python_number, is_tensor, type_of
from ngraph.util.device_arrays import is_on_gpu
from ngraph.util.scipy_sparse import is_scipy_sparse

_ALWAYS_STATIC = str | bytes | np.dtype | enum.Enum | range | Axis | Axes | Module
_KNOWN_BY_IDENTITY = Module, Transformed, types.FunctionType, functools.partial


def owner_of(x: Any) -> Any:
    """What `x` is known by the identity of, if anything. Its traces go when that does."""
    x = x.__self__ if isinstance(x, types.MethodType) else x
    return x if isinstance(x, _KNOWN_BY_IDENTITY) else None


def static_key(x: Any) -> Any:
    """Equal only for values that a function could not tell apart."""
    if (owner := owner_of(x)) is not None:
        return id(owner), x is owner or x.__func__
    if isinstance(x, tuple | list):
        return type(x), *map(static_key, x)
    if isinstance(x, dict):
        return dict, *((type(key), key, static_key(value)) for key, value in x.items())
    if isinstance(x, Axis | Axes | float | np.floating):
        return type(x), repr(x)
    try:
        hash(x)
    except TypeError:
        problem = f"a static argument must be hashable, and a {type(x).__name__} is not"
        raise ValueError(explain(problem, [], "give a tuple, or leave it traced")) from None
    return type(x), x


def leaf_key(x: Any) -> Any:
    if type(x) is ndarray:
        return x.shape, x.dtype
    if is_python_number(x) and (type(x) is not int or x.bit_length() < 64):
        return type(x)
    if is_tensor(x):
        axes, dtype = type_of(x)
        if is_on_gpu(x):
            # It shares the trace of an array on the host.
            return axes.lengths, dtype
        return axes.names, axes.lengths, dtype, isinstance(x, Op)
    if isinstance(x, _ALWAYS_STATIC) or callable(x):
        return static_key(x)
    if is_scipy_sparse(x):
        problem = f"an argument of a jitted function is SciPy's {type(x).__name__}"
        raise ValueError(explain(problem, [], "pass ng.SparseMatrix(matrix), made once"))
    problem = f"an argument of a jitted function is {x!r}, which is no tensor"
    raise ValueError(explain(problem, [], "list it in static_argnums or static_argnames"))


def open_leaf_key(x: Any) -> Any:
    """As `leaf_key`, without lengths."""
    if type(x) is ndarray:
        return x.ndim, x.dtype
    if is_tensor(x) and not is_python_number(x):
        axes, dtype = type_of(x)
        return (len(axes), dtype) if is_on_gpu(x) else (axes.names, dtype, isinstance(x, Op))
    return leaf_key(x)


def static_facts(x: Any) -> dict[str, Fact]:
    return {"type": Fact(*[type(x).__name__] * 2), "static value": Fact(static_key(x), shown(x))}


def leaf_facts(x: Any) -> dict[str, Fact]:
    if not is_tensor(x):
        return static_facts(x)
    axes, dtype = type_of(x)
    texts: dict[str, object] = {"type": "tensor" if isinstance(x, Op) else type(x).__name__}
    if not is_python_number(x):
        texts |= {"shape": axes.lengths, "dtype": str(dtype)}
        texts |= {"axes": str(axes.names) if has_named(axes) else "positional"}
    return {aspect: Fact(key, str(key)) for aspect, key in texts.items()}
