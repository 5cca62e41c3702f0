"""Recording the ops that a block or a method makes, and asking what they are."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar, cast

import ngraph.core as ng
from ngraph.core import NameScope, Op
from ngraph.frontends.neon.css import matching
from ngraph.graph.context import building, current_source, log_all_ops, overriding
from ngraph.graph.effects import DOALL, SEQUENTIAL
from ngraph.graph.storage import is_saved

__all__ = ["ComputationalGraph", "SubGraph", "scope_ops"]

F = TypeVar("F", bound=Callable[..., Any])


class ComputationalGraph:
    """The given `ops`, or else every op that this thread makes while the graph lives."""

    def __init__(self, ops: Iterable[Op] | None = None) -> None:
        self.ops: list[Op] = log_all_ops() if ops is None else list(ops)

    def __iter__(self) -> Iterator[Op]:
        return iter(self.ops)

    def _key(self, op: Op) -> str:
        return op.name

    def _by_name(self, ops: Iterable[Op]) -> dict[str, Op]:
        named: dict[str, Op] = {}
        for op in dict.fromkeys(ops):
            # One layer can give equal names in two outer scopes.
            named[op.name if self._key(op) in named else self._key(op)] = op
        return named

    def _made_or_used(self) -> Iterator[Op]:
        return (x for op in self.ops for x in (*op.args, op))

    def _part(self, ops: Iterable[Op]) -> SubGraph:
        return SubGraph(ops)

    @property
    def variables(self) -> dict[str, Op]:
        """The trainable storage that is made or used inside, by name."""
        return self._by_name(op for op in self._made_or_used() if op.is_trainable)

    @property
    def placeholders(self) -> dict[str, Op]:
        """The placeholders that are made or used inside, by name."""
        return self._by_name(op for op in self._made_or_used() if op.is_placeholder)

    @property
    def computations(self) -> dict[str, Op]:
        """The computations that are made inside, by name."""
        return self._by_name(op for op in self.ops if isinstance(op, ng.ComputationOp))

    @property
    def scopes(self) -> dict[str, SubGraph]:
        """The ops under each scope, by its whole path."""
        found: dict[str, list[Op]] = {}
        for op in self.ops:
            parts = [] if op.scope is None else op.scope.name.split("/")
            for depth in range(len(parts)):
                found.setdefault("/".join(parts[: depth + 1]), []).append(op)
        return {path: SubGraph(ops, path, reuse_scope=True) for path, ops in found.items()}

    @property
    def modes(self) -> dict[str, SubGraph]:
        """For each value of the metadata `mode`, those ops and all that they depend on."""
        found: dict[str, list[Op]] = {}
        for op in self.ops:
            if "mode" in op.metadata:
                found.setdefault(op.metadata["mode"], []).append(op)
        return {mode: self._part(Op.ordered_ops(ops)) for mode, ops in found.items()}

    def select(self, css: str) -> list[Op]:
        """The ops that a CSS selector picks: `scope`, `.label`, `#name`, `[key]`, `[key=value]`."""
        return matching(css, self.ops)


class SubGraph(ComputationalGraph, ng.Module):
    """A module with a name scope, which records the ops that its decorated methods make."""

    # Attributes that hold computed ops, which a copy goes without.
    _uncopied: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, ops: Iterable[Op] | None = None, name: str | None = None, reuse_scope: bool = False
    ) -> None:
        super().__init__(() if ops is None else ops)
        self._wanted_name = type(self).__name__ if name is None else name
        self._source = current_source()
        with ng.name_scope(self._wanted_name, reuse_scope) as scope:
            self.scope: NameScope = scope

    @property
    def name(self) -> str:
        """The name of the scope."""
        return self.scope.name

    @name.setter
    def name(self, name: str) -> None:
        self._wanted_name, self.scope = name, NameScope(name)

    @staticmethod
    def scope_op_creation(method: F) -> F:
        """Run a method in its object's scope, with its `metadata`, and record the ops."""

        @functools.wraps(method)
        def wrapper(self: SubGraph, /, *args: Any, **kwargs: Any) -> Any:
            # A method that `super()` or another method calls is being recorded already.
            if any(getattr(ops, "owner", None) is self for ops in building.collectors):
                return method(self, *args, **kwargs)
            with _recording(self, self.name, getattr(self, "metadata", None) or {}) as ops:
                ops.owner = self
                return method(self, *args, **kwargs)

        return cast(F, wrapper)

    def _record(self, ops: list[Op]) -> None:
        # Keeping every trace would make a model grow with each new shape of its input.
        is_retraced = building.trace is not None and self.ops
        self.ops.extend(filter(is_saved, ops) if is_retraced else ops)

    def _key(self, op: Op) -> str:
        _, found, rest = f"/{op.name}".partition(f"/{self.name}/")
        return rest if found else op.name

    def _part(self, ops: Iterable[Op]) -> SubGraph:
        return SubGraph(ops, self.name, reuse_scope=True)

    @property
    def inputs(self) -> dict[str, Op]:
        """The placeholders used, and other operands from outside that are not trainable."""
        inside = set(self.ops)
        operands = (x for op in self.ops for x in op.args if not x.is_trainable)
        return self._by_name(x for x in operands if x.is_placeholder or x not in inside)

    @property
    def outputs(self) -> dict[str, Op]:
        """The ops that nothing inside uses, other than storage and the insides of traces."""
        used = {x for op in self.ops for x in op.inputs}
        return self._by_name(
            op.tensor
            for op in self.ops
            if not (op in used or op.is_traced or op.params.get("implicit"))
            and not isinstance(op, ng.AssignableTensorOp)
        )

    @property
    def side_effects(self) -> dict[str, Op]:
        """The items before the last of each `sequential`, and the members of each `doall`."""
        groups = (op for op in self.ops if op.kind in (SEQUENTIAL, DOALL))
        return self._by_name(
            x for op in groups for x in (op.args if op.kind is DOALL else op.args[:-1])
        )

    def _attributes(self) -> Mapping[str, Any]:
        skipped = ("ops", *self._uncopied)
        return {name: x for name, x in self.__dict__.items() if name not in skipped}

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__ | dict.fromkeys(self._uncopied)
        if "scope" in state:
            # Of the ops, only the storage stays, so that a copy does not make its weights again.
            state |= {"scope": self.name, "ops": [(op, op.name) for op in self if is_saved(op)]}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "scope" not in state:
            return
        old = state["scope"]
        self.scope = NameScope(old)
        if self.name != old:
            self.scope.name = self._wanted_name
        self.__dict__["ops"] = [op for op, _ in state["ops"]]
        for op, original in state["ops"]:
            if op.name != original:
                scopes = [self.name if x == old else x for x in op.unscoped_name.split("/")[:-1]]
                op.name = "/".join([*scopes, original.rpartition("/")[2]])


class _Collected(list[Op]):
    # The object whose method is making the ops.
    owner: SubGraph | None = None


@contextmanager
def _recording(subgraph: SubGraph, scope: str, items: Mapping[str, Any]) -> Iterator[_Collected]:
    ops = _Collected()
    with (
        ng.name_scope(scope, reuse_scope=True),
        ng.metadata(**items),
        overriding(collectors=(*building.collectors, ops)),
    ):
        yield ops
    subgraph._record(ops)


@contextmanager
def scope_ops(
    name: str | None = None,
    mode: str | None = None,
    subgraph: SubGraph | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Iterator[SubGraph]:
    """Make ops in the scope `name`, with `metadata` and `mode`, and add them to `subgraph`."""
    if subgraph is None:
        subgraph = SubGraph(name=name, reuse_scope=name is not None)
    items = {**(metadata or {}), **({} if mode is None else {"mode": mode})}
    with _recording(subgraph, subgraph.name if name is None else name, items):
        yield subgraph
