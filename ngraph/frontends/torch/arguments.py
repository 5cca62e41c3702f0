"""The arguments of a call to an imported module, by the names that its `forward` gives them."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from inspect import Parameter
from typing import Any

import numpy as np
import torch

from ngraph.frontends.torch.tensors import named_array
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.graph.traced_lengths import known
from ngraph.tracing.signatures import static_key
from ngraph.util import trees

_STATIC = (int, float, complex, str, np.generic, torch.dtype, torch.device)


def _as_tree(x: Any) -> Any:
    """A tokenizer's result is a mapping, but no dict."""
    if isinstance(x, Mapping) and not isinstance(x, dict):
        return dict(x)
    return x


class Layout:
    """A call without its tensors. Calls that pass the same by position or by name are equal."""

    def __init__(self, forward: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        signature = inspect.signature(forward)
        signature.bind(*args, **kwargs)
        kinds = {p.name: p.kind for p in signature.parameters.values()}
        ordered = [name for name, kind in kinds.items() if kind < Parameter.VAR_POSITIONAL]
        rest = next((name for name, kind in kinds.items() if kind is Parameter.VAR_POSITIONAL), "")
        self._by_position = [*ordered, *(f"{rest}/{n}" for n in range(len(args)))][: len(args)]
        self.parameters = [*(x for x in kinds if kinds[x] is not Parameter.VAR_KEYWORD), *kwargs]
        named = dict(zip(self._by_position, args)) | dict(kwargs)
        named = {name: _as_tree(named[name]) for name in sorted(named)}
        leaves, self._structure = trees.flatten(named)
        paths = self._structure.paths()
        places = [n for n, x in enumerate(leaves) if isinstance(x, Op | np.ndarray | torch.Tensor)]
        self._fixed = {n: known(x) for n, x in enumerate(leaves) if n not in places}
        self.paths = [paths[n] for n in places]
        self.tensors = [
            named_array(leaves[n], paths[n]) if torch.is_tensor(leaves[n]) else leaves[n]
            for n in places
        ]
        for n, x in self._fixed.items():
            if not isinstance(x, _STATIC):
                problem = f"the argument {paths[n]!r} is a {type(x).__name__}"
                fix = "give tensors, numbers and strings, alone or in tuples, lists and dicts"
                raise TypeError(explain(problem, [], fix))
        self._key: Hashable = self._structure, static_key(self._fixed)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._key == other._key

    def take_tensors(self) -> list[Any]:
        """Caches keep the layout, and must not keep a batch."""
        tensors, self.tensors = self.tensors, []
        return tensors

    def call(self, module: Any, tensors: Sequence[Any]) -> Any:
        given, count = iter(tensors), len(tensors) + len(self._fixed)
        named = self._structure.build(
            self._fixed[n] if n in self._fixed else next(given) for n in range(count)
        )
        args = [named.pop(name) for name in self._by_position]
        return module(*args, **named)


def chosen_dims(dynamic: Any, layout: Layout) -> bool | dict[str, Sequence[int] | None]:
    """`dynamic` as a flag, or as the dims of each argument, with None for all."""
    if dynamic is None or isinstance(dynamic, bool):
        return bool(dynamic)
    given = [dynamic] if isinstance(dynamic, str) else dynamic
    if isinstance(given, list | tuple | set) and all(isinstance(name, str) for name in given):
        given = dict.fromkeys(given, True)
    if not isinstance(given, Mapping):
        fix = "give True, the names of arguments, or a dict from such names to dims"
        raise ValueError(explain(f"`dynamic` is {dynamic!r}", [], fix))
    if unknown := [name for name in given if name not in layout.parameters]:
        problem = f"`dynamic` has {unknown[0]!r}, but no argument is called so"
        raise ValueError(explain(problem, [], f"choose from {sorted(set(layout.parameters))}"))
    return {name: _dims(name, dims) for name, dims in given.items()}


def _dims(name: str, given: Any) -> Sequence[int] | None:
    if given is True:
        return None
    if isinstance(given, Mapping):
        # As in `torch.export`'s `dynamic_shapes`.
        given = [n for n, dim in given.items() if dim not in (None, torch.export.Dim.STATIC)]
    dims = [given] if type(given) is int else given or []
    if not isinstance(dims, list | tuple) or not all(type(n) is int for n in dims):
        raise ValueError(explain(f"`dynamic` has {given!r} for {name!r}", [], "list its open dims"))
    return dims
