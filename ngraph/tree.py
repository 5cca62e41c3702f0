"""Trees: nested dicts, lists, tuples and named tuples, as transforms and optimizers take them.

None is a tree without leaves. Dicts keep their order, and are matched with each other by key.
A sparse gradient is one leaf.
"""

import builtins
import functools
from collections.abc import Callable, Iterable
from typing import Any

from ngraph.ops.sparse import IndexedSlices
from ngraph.util import trees

__all__ = ["flatten", "leaves", "map", "map_with_path", "paths", "reduce", "structure", "unflatten"]

IsLeaf = Callable[[Any], bool] | None


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Any]:
    """The leaves, and the structure that `unflatten` takes. `is_leaf` can keep a part whole."""

    def is_whole(x: Any) -> bool:
        return isinstance(x, IndexedSlices) or (is_leaf is not None and is_leaf(x))

    return trees.flatten(tree, is_whole)


def unflatten(structure: Any, leaves: Iterable[Any]) -> Any:
    """The tree of that structure with these leaves."""
    if not isinstance(structure, trees.Structure):
        raise TypeError(f"unflatten takes the structure first, not a {type(structure).__name__}")
    leaves, count = list(leaves), len(structure.paths())
    if len(leaves) != count:
        raise ValueError(f"the structure has {count} leaves, but {len(leaves)} were given")
    return structure.build(leaves)


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in order."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> Any:
    """The tree without its leaves. Structures can be hashed and compared, keys' order included."""
    return flatten(tree, is_leaf)[1]


def paths(tree: Any, is_leaf: IsLeaf = None) -> list[str]:
    """For each leaf, the keys that lead to it, as in `layers/0/w`."""
    found: list[str] = structure(tree, is_leaf).paths()
    return found


def map(function: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree of `function` of each leaf, and of what `others` hold in its place."""
    return map_with_path(lambda _, *parts: function(*parts), tree, *others, is_leaf=is_leaf)


def map_with_path(
    function: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None
) -> Any:
    """As `map`, with the leaf's path as the first argument."""
    own, shape = flatten(tree, is_leaf)
    rest = [shape.leaves_of(other, f"tree {n}") for n, other in enumerate(others, 2)]
    return shape.build(list(builtins.map(function, shape.paths(), own, *rest)))


def reduce(
    function: Callable[[Any, Any], Any], tree: Any, *initial: Any, is_leaf: IsLeaf = None
) -> Any:
    """`functools.reduce` over the leaves."""
    return functools.reduce(function, leaves(tree, is_leaf), *initial)
