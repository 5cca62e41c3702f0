"""Choosing parameters: by a glob on their paths, by a predicate, or by listing them."""

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any, TypeAlias

from ngraph.graph.op import Op
from ngraph.graph.storage import AssignableTensorOp

Selector: TypeAlias = str | Callable[[str, Any], bool] | tuple[Op | str, ...]


def checked_selector(name: str, value: Any) -> Selector:
    if isinstance(value, str) or callable(value):
        selector: Selector = value
        return selector
    value = value.values() if isinstance(value, Mapping) else value
    listed = tuple(value) if isinstance(value, Iterable) and not isinstance(value, Op) else (value,)
    if not all(isinstance(item, AssignableTensorOp | str) for item in listed):
        kinds = "a glob, a predicate (path, leaf) or a list of variables or globs"
        raise ValueError(f"{name} must be {kinds}, not {value!r}")
    return listed


def _matches(selector: Selector, path: str, leaf: Any) -> bool:
    if isinstance(selector, str):
        lineage = accumulate(path.split("/"), lambda parent, key: f"{parent}/{key}")
        # Equality lets a path with brackets in it select itself.
        return any(part == selector or fnmatchcase(part, selector) for part in lineage)
    if callable(selector):
        return bool(selector(path, leaf))
    return any(leaf is x or (isinstance(x, str) and _matches(x, path, leaf)) for x in selector)


def selected(name: str, selector: Selector, leaves: Mapping[str, Any]) -> set[str]:
    """The paths that the argument `name` selects. To select none is an error."""
    paths = {path for path, leaf in leaves.items() if _matches(selector, path, leaf)}
    for glob in selector if isinstance(selector, tuple) else ():
        if isinstance(glob, str):
            selected(name, glob, leaves)
    if not paths:
        raise ValueError(f"{name}={selector!r} matches none of the paths {list(leaves)}")
    return paths
