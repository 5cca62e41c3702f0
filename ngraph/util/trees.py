"""Trees: nested dicts, lists and tuples. None is a tree without leaves."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from ngraph.util.scipy_sparse import is_scipy_sparse


class Branching:
    """The base of our own classes that are nodes of trees."""

    __slots__ = ()

    def _children(self) -> tuple[dict[str, Any], Any]:
        """The children by name, and whatever else it takes to rebuild this, hashable."""
        raise NotImplementedError

    @classmethod
    def _from_children(cls, children: dict[str, Any], extra: Any) -> Self:
        raise NotImplementedError


class Structure(NamedTuple):
    """A tree without its leaves. `kind` is None for a leaf."""

    kind: type | None = None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()
    extra: Any = None

    def build(self, leaves: Iterable[Any]) -> Any:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        kind: Any = self.kind
        if kind is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children]
        if kind is tuple or kind is list:
            return kind(children)
        if kind is dict or kind is OrderedDict:
            return kind(zip(self.keys, children))
        if issubclass(kind, Branching):
            return kind._from_children(dict(zip(self.keys, children)), self.extra)
        return kind(*children)

    def paths(self, prefix: str = "") -> list[str]:
        """For each leaf, the keys that lead to it, joined by slashes."""
        if self.kind is None:
            return [prefix]
        return [
            path
            for key, child in zip(self.keys, self.children)
            for path in child.paths(join(prefix, key))
        ]

    def leaves_of(
        self, tree: Any, role: str, spreads: Callable[[Any], bool] | None = None, path: str = ""
    ) -> list[Any]:
        """What `tree` holds where this has leaves. A part that `spreads` serves all below it."""
        if self.kind is None:
            return [tree]
        if spreads is not None and spreads(tree):
            return [tree] * len(self.paths())
        kind, children, _ = _open(tree) or (None, {}, None)
        if (
            kind is not None
            and issubclass(self.kind, tuple | list)
            and issubclass(kind, tuple | list)
        ):
            keys = self.keys if len(children) == len(self.keys) else range(len(children))
            children = dict(zip(keys, children.values()))
        elif _family(kind) is not _family(self.kind):
            raise ValueError(
                f"{role} should have {_describe(self.kind)} at {_place(path)}, "
                f"not {_describe(kind)}"
            )
        for key in [*self.keys, *children]:
            if (key in children) != (key in self.keys):
                fault = "has an unexpected entry" if key in children else "has no entry"
                raise ValueError(f"{role} {fault} {join(path, key)!r}")
        return [
            leaf
            for key, child in zip(self.keys, self.children)
            for leaf in child.leaves_of(children[key], role, spreads, join(path, key))
        ]


LEAF = Structure()


def join(path: str, key: Any) -> str:
    return f"{path}/{key}" if path else str(key)


def _place(path: str) -> str:
    return repr(path) if path else "the top"


def _family(kind: type | None) -> type | None:
    return dict if kind is OrderedDict else kind


def _describe(kind: type | None) -> str:
    return "a tensor" if kind is None else "None" if kind is type(None) else f"a {kind.__name__}"


def _open(tree: Any) -> tuple[type, Mapping[Any, Any], Any] | None:
    if isinstance(tree, tuple | list):
        if hasattr(tree, "_fields"):
            return type(tree), dict(zip(tree._fields, tree)), None
        return tuple if isinstance(tree, tuple) else list, dict(enumerate(tree)), None
    # One of SciPy's sparse formats is a dict.
    if isinstance(tree, dict) and (type(tree) is dict or not is_scipy_sparse(tree)):
        return OrderedDict if isinstance(tree, OrderedDict) else dict, tree, None
    if isinstance(tree, Branching):
        return type(tree), *tree._children()
    return (type(None), {}, None) if tree is None else None


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def visit(part: Any) -> Structure:
        node = None if is_leaf is not None and is_leaf(part) else _open(part)
        if node is None:
            leaves.append(part)
            return LEAF
        kind, children, extra = node
        return Structure(kind, tuple(children), tuple(map(visit, children.values())), extra)

    return leaves, visit(tree)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.build(map(function, leaves))


def labelled(role: str, structure: Structure) -> Sequence[str]:
    """How error messages speak of each leaf."""
    return [f"{role} {path!r}" if path else role for path in structure.paths()]
