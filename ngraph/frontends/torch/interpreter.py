"""Turning a functional graph of ATen operators into ops."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch

import ngraph.core as ng
from ngraph.autodiff.control.calls import after
from ngraph.frontends.torch import operators  # noqa: F401  (this fills the table)
from ngraph.frontends.torch.narrowing import Narrowing
from ngraph.frontends.torch.registry import Call, find, name_of
from ngraph.frontends.torch.tensors import to_array
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.graph.storage import as_dtype, positional_constant
from ngraph.ops.requirements import REQUIRED
from ngraph.util import trees
from ngraph.util.source import Source

# The key of a node's annotation that names the module which made it.
MODULE = "ngraph_module"
_ABOUT_MEMORY = frozenset(["layout", "device", "pin_memory", "memory_format", "non_blocking"])
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_LIBRARIES = (*torch.__path__, os.path.dirname(__file__), contextlib.__file__, "<")
_MOST_PLACES = 3


def models_line(frames: Sequence[tuple[str, Any]]) -> Source | None:
    """Of files and line numbers, the innermost that belong to the model's own code."""
    own = [(file, n) for file, n in frames if not file.startswith(_LIBRARIES)]
    return Source(own[-1][0], int(own[-1][1])) if own else None


def _source(node: Any) -> Source | None:
    return models_line(_FRAME.findall(node.meta.get("stack_trace") or ""))


def _place(node: Any) -> str:
    if module := node.meta.get("custom", {}).get(MODULE):
        return str(module)
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return str([*stack.values()][-1][0] if stack else _source(node) or "the model")


def calls_in(module: Any) -> Iterator[Any]:
    for part in module.modules():
        if isinstance(part, torch.fx.GraphModule):
            yield from (node for node in part.graph.nodes if node.op == "call_function")


def require_support(module: Any) -> None:
    """One error lists each operator that has no translation, and where it is used."""
    places: dict[str, dict[str, None]] = {}
    for node in calls_in(module):
        results = trees.flatten(node.meta.get("val"))[0]
        if node.meta.get("unbacked_bindings") and any(map(torch.is_tensor, results)):
            problem = f"{node.target} (the shape of its result depends on the data)"
        elif find(node.target) is None:
            problem = str(node.target)
        else:
            continue
        places.setdefault(problem, {})[_place(node)] = None
    if places:
        lines = [
            f"{problem}, in {', '.join([*used][:_MOST_PLACES])}"
            + f" and {len(used) - _MOST_PLACES} more" * (len(used) > _MOST_PLACES)
            for problem, used in places.items()
        ]
        problem = "\n  ".join(["these operators are not supported:", *lines])
        raise NotImplementedError(explain(problem, [], "write those parts with other operators"))


def _arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    if not hasattr(node.target, "_schema"):
        return list(node.args), dict(node.kwargs)
    args, kwargs = [], {}
    for n, parameter in enumerate(node.target._schema.arguments):
        value = node.kwargs.get(parameter.name, parameter.default_value)
        value = node.args[n] if n < len(node.args) else value
        if parameter.name in _ABOUT_MEMORY:
            continue
        if "ScalarType" in str(parameter.real_type) and isinstance(value, int):
            # Schemas give a default dtype as its number, and the only one is that of indices.
            value = torch.int64
        value = as_dtype(value) if isinstance(value, torch.dtype) else value
        if parameter.kwarg_only:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return args, kwargs


def _like(result: Any, expected: Any, is_whole: bool) -> Any:
    if isinstance(expected, list | tuple) and isinstance(result, list | tuple):
        return [_like(x, like, is_whole) for x, like in zip(result, expected, strict=True)]
    if not isinstance(result, Op) or not torch.is_tensor(expected):
        return result
    if result.ndim != expected.ndim or any(
        is_whole and type(n) is int and n != m for n, m in zip(expected.shape, result.shape)
    ):
        raise ValueError(f"its result has shape {result.shape}, not {tuple(expected.shape)}")
    return ng.cast(ng.positional(result), as_dtype(expected.dtype))


def _apply(node: Any, values: dict[Any, Any], narrowing: Narrowing) -> Any:
    operator = find(node.target)
    assert operator is not None
    try:
        args, kwargs = torch.fx.node.map_arg(_arguments(node), values.__getitem__)
        call = {"call": Call(node)} if operator.takes_call else {}
        with overriding(source=_source(node) or building.source):
            result = operator.function(*narrowing.arguments(node, args), **kwargs, **call)
            return _like(result, node.meta.get("val"), node not in narrowing.parts)
    except NotImplementedError as error:
        raise NotImplementedError(f"{name_of(node.target)} in {_place(node)}: {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"{name_of(node.target)} in {_place(node)}: {error}") from error


def _attribute(module: Any, name: str) -> Any:
    """A constant, or the body of a loop or a branch as a function of ops."""
    value = functools.reduce(getattr, name.split("."), module)
    if torch.is_tensor(value):
        return positional_constant(to_array(value))
    return lambda *inputs: interpret(value, inputs)


def interpret(module: Any, inputs: Sequence[Any]) -> list[Any]:
    """The results of a `GraphModule` that has passed `require_support`, in an open trace."""
    graph, narrowing = module.graph, Narrowing(module.graph)
    values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    # The graph says itself whether each dropout is on.
    with overriding(training=True):
        for node in graph.nodes:
            if node.op == "call_function":
                values[node] = _apply(node, values, narrowing)
            elif node.op == "get_attr":
                values[node] = _attribute(module, node.target)
    results = torch.fx.node.map_arg(graph.output_node().args[0], values.__getitem__)
    results = list(results) if isinstance(results, list | tuple) else [results]
    # Nothing reads an assertion, so the results have to wait for it.
    for check in (x for x in values.values() if isinstance(x, Op) and x.kind is REQUIRED):
        results = [after(x, [check]) if isinstance(x, Op) else x for x in results]
    return results
