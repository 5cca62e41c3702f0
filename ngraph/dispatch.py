"""NumPy's functions, the array API and further methods on ops, all by way of `ngraph.numpy`.

That namespace loads on first use, which keeps `import ngraph` quick.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ngraph.graph.context import building
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.graph.operators import Operators
from ngraph.graph.origins import is_concrete
from ngraph.ops.keywords import FIXES, require_known
from ngraph.util import trees
from ngraph.util.extension import implements

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# NumPy turns `array * op` into a ufunc call, which must mean what the op's operator does.
_REFLECTED = {
    "add": "radd",
    "subtract": "rsub",
    "multiply": "rmul",
    "divide": "rtruediv",
    "floor_divide": "rfloordiv",
    "remainder": "rmod",
    "power": "rpow",
    "matmul": "rmatmul",
    "bitwise_and": "rand",
    "bitwise_or": "ror",
    "bitwise_xor": "rxor",
    "equal": "eq",
    "not_equal": "ne",
    "less": "gt",
    "greater": "lt",
    "less_equal": "ge",
    "greater_equal": "le",
}


def _namespace(name: str = "numpy") -> ModuleType:
    return importlib.import_module(f"ngraph.{name}")


def _counterpart(function: Any) -> Any:
    """Our function of the name of NumPy's, or None."""
    home = getattr(function, "__module__", None) or "numpy"
    if home not in ("numpy", "numpy.fft", "numpy.linalg"):
        return None
    if isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is not function:
        return None
    is_method = isinstance(getattr(function, "__self__", None), np.ufunc)
    return None if is_method else getattr(_namespace(home), function.__name__, None)


def _bound(function: Any, args: Any, kwargs: Mapping[str, Any]) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return None


def _without_defaults(function: Any, args: Any, kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    """The arguments of a call of NumPy's function, but for those that change nothing."""
    if (bound := _bound(function, args, kwargs)) is None:
        return args, kwargs
    for name, x in list(bound.arguments.items()):
        default = bound.signature.parameters[name].default
        if type(x) is type(default) and x == default:
            del bound.arguments[name]
    return bound.args, bound.kwargs


def _ours(function: Any, args: Any, kwargs: Mapping[str, Any]) -> Callable[[], Any] | None:
    """A call of our function in place of NumPy's, if there is one that takes these arguments."""
    if (found := _counterpart(function)) is None:
        return None
    bound = _bound(found, args, kwargs) or _bound(found, *_without_defaults(function, args, kwargs))
    return functools.partial(found, *bound.args, **bound.kwargs) if bound else None


def _refusal(name: str, function: Any, args: Any, kwargs: Mapping[str, Any]) -> TypeError:
    problem = f"np.{name} was given an op that is traced or has no value, and ngraph.numpy lacks"
    fix = "build it from the functions of ngraph.numpy, or run NumPy in the step with ng.callback"
    if (found := _counterpart(function)) is None:
        return TypeError(explain(f"{problem} this function", [], fix))
    own = inspect.signature(found).parameters
    args, kwargs = _without_defaults(function, args, kwargs)
    given = list(bound.arguments) if (bound := _bound(function, args, kwargs)) else list(kwargs)
    for key in given:
        if key not in own and (key in kwargs or key in FIXES):
            return TypeError(explain(f"{problem} its argument {key!r}", [], FIXES.get(key, fix)))
    return TypeError(explain(f"{problem} one of these arguments", [], fix))


def _are_values(leaves: Sequence[Any]) -> bool:
    """Under `disable_jit` a traced op has a value, but NumPy would lose its derivative."""
    ops = [x for x in leaves if isinstance(x, Op)]
    return all(is_concrete(x) and not (x.is_traced and building.trace) for x in ops)


def _by_either(ours: Any, function: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """NumPy takes more than we do, such as strings, and has the last word on what is an error."""
    try:
        return ours()
    except (TypeError, ValueError, NotImplementedError):
        if building.trace is not None or not _are_values(trees.flatten((args, dict(kwargs)))[0]):
            raise
    return _on_values(function.__name__, function, args, kwargs)


def _on_values(name: str, function: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """What has no op runs in NumPy, on values, and so gives arrays."""
    leaves, structure = trees.flatten((args, dict(kwargs)))
    if any(isinstance(x, Op) for x in trees.flatten(kwargs.get("out"))[0]):
        raise TypeError(f"np.{name} cannot write to an op\nFix: use its result in place of `out`.")
    if not _are_values(leaves):
        raise _refusal(name, function, args, kwargs)
    args, kwargs = structure.build(np.asarray(x) if isinstance(x, Op) else x for x in leaves)
    return function(*args, **kwargs)


def _method(name: str) -> Callable[..., Any]:
    def method(self: Op, *args: Any, **kwargs: Any) -> Any:
        require_known(function := getattr(_namespace(), name), kwargs)
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"`ngraph.numpy.{name}` of this op."
    return method


@implements(Operators)
class _Dispatch:
    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _VERSIONS:
            raise ValueError(f"the array API has the versions {_VERSIONS}, not {api_version!r}")
        return _namespace()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__":
            return _on_values(f"{name}.{method}", getattr(ufunc, method), inputs, kwargs)
        if name in _REFLECTED and not kwargs and not isinstance(inputs[0], Op):
            return getattr(inputs[1], f"__{_REFLECTED[name]}__")(inputs[0])
        if ours := _ours(ufunc, inputs, kwargs):
            return _by_either(ours, ufunc, inputs, kwargs)
        return _on_values(name, ufunc, inputs, kwargs)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        # NumPy's own code for these asks the op, which is what graphs over names rely on.
        asks_op = name in Operators.__annotations__ or name in ("shape", "ndim", "size")
        # The shape of a named op is its axes.
        if (self.is_positional or name != "shape") and (ours := _ours(function, args, kwargs)):
            return _by_either(ours, function, args, kwargs)
        if not asks_op or self.is_positional:
            return _on_values(name, function, args, kwargs)
        return function._implementation(*args, **kwargs)

    all, any, argsort, copy = map(_method, ("all", "any", "argsort", "copy"))
    cumprod, diagonal, nonzero, repeat = map(_method, ("cumprod", "diagonal", "nonzero", "repeat"))
    round, take, trace = map(_method, ("round", "take", "trace"))
    mT = property(_method("matrix_transpose"), doc="This op with its last two axes exchanged.")

    @property
    def at(self) -> Any:
        """`x.at[item].set(value)`, `.add(value)` and so on give a changed copy of `x`."""
        return _namespace("numpy.updates").Indexer(self)

    @property
    def device(self) -> str:
        """The array API's one device. A transformer decides where ops run."""
        return _namespace("numpy.conversion").DEVICE  # type: ignore[no-any-return]

    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        """This op, for the array API."""
        _namespace("numpy.conversion").require_device(device)
        return self
