"""An op graph as a tree of groups, each with few enough members to draw.

Ops are grouped by phase, then by scope, and where that leaves too many, by source line and by runs.
"""

from __future__ import annotations

import itertools
import linecache
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ngraph.debug.export import bodies_of, kind_of, scope_of
from ngraph.graph.bodies import RESULT
from ngraph.graph.computation import ComputationOp
from ngraph.graph.op import Op
from ngraph.util.source import Source
from ngraph.util.walk import postorder

FORWARD, BACKWARD, UPDATE = PHASES = "forward", "backward", "update"
MOST_OPS = 50_000
MOST_MEMBERS = 64
_MOST_LOOSE_OPS = 12
# Scopes that nest deeper than this are merged, which bounds the recursion over groups.
_DEEPEST = 24
_BODY_NAMES = {"cond": ("if true", "if false"), "custom_gradient": ("value", "gradient")}


def short(source: Source) -> str:
    return f"{os.path.basename(source.file)}:{source.line}"


def code_at(source: Source) -> str:
    return linecache.getline(source.file, source.line).strip()


@dataclass(eq=False)
class Item:
    """An op in one place. Bodies may share an op, which then has an item in each."""

    op: Op
    number: int
    inputs: list[Item]
    phase: str = FORWARD
    is_result: bool = False
    bodies: list[Group] = field(default_factory=list)
    # The group that it is directly in. A plain number has none, as its users show it.
    group: Group | None = None
    # For a parameter of a body, what the loop or the branch is given for it.
    argument: Item | None = None

    @property
    def reference(self) -> str:
        return self.literal or f"%{self.number}"

    @property
    def literal(self) -> str | None:
        op = self.op
        if not op.is_constant or op._name is not None or self.is_result:
            return None
        value: Any = op.params.get("value", op.const)
        return None if value is None or np.ndim(value) else f"{float(value):.6g}"


@dataclass(eq=False)
class Group:
    title: str
    members: list[Item | Group]
    note: str = ""
    parent: Group | None = None
    items: list[Item] = field(init=False)

    def __post_init__(self) -> None:
        self.items = []
        for member in self.members:
            if isinstance(member, Group):
                member.parent = self
                self.items += member.items
            else:
                member.group = self
                self.items.append(member)
                for body in member.bodies:
                    body.parent = self

    @property
    def children(self) -> Iterator[Group]:
        for member in self.members:
            yield from [member] if isinstance(member, Group) else member.bodies


def _nearest(roots: Iterable[Op], most: int) -> tuple[dict[Op, None], bool]:
    """Up to `most` ops, breadth first from `roots`, and whether that is all of them."""
    found = dict.fromkeys(roots)
    queue = list(found)
    for op in queue:
        for x in op.args:
            if x not in found:
                if len(found) >= most:
                    return found, False
                found[x] = None
                queue.append(x)
    return found, True


def _users(items: Sequence[Item]) -> dict[Item, list[Item]]:
    users: dict[Item, list[Item]] = {item: [] for item in items}
    for item in items:
        for x in item.inputs:
            users[x].append(item)
    return users


def _owner(item: Item) -> Op:
    return item.op.inputs[0] if item.op.kind is RESULT else item.op


def _set_phases(items: Sequence[Item]) -> None:
    """The update is what leads from derivatives to writes, with all that only it needs."""
    users = _users(items)

    def downstream(starts: Iterable[Item]) -> set[Item]:
        return set(postorder(starts, users.__getitem__))

    derivatives = {item for item in items if _owner(item)._is_derivative}
    before, after = set(postorder(derivatives, lambda x: x.inputs)), downstream(derivatives)
    # The last ops of a cost may have no user but the update.
    of_cost = downstream(x for x in before if not (x.op.is_trainable or x.op.is_constant))
    has_writes = any(kind_of(x.op) == "assign" for x in after)
    for item in reversed(items):
        phases = {user.phase for user in users[item]}
        if item in derivatives or (item.op.is_constant and phases == {BACKWARD}):
            item.phase = BACKWARD
        elif item in after and item not in before:
            item.phase = UPDATE if has_writes else BACKWARD
        elif phases == {UPDATE} and not (item.is_result or item in of_cost):
            item.phase = UPDATE


def _variables_updated(items: Sequence[Item]) -> dict[Item, Op | None]:
    """For items of the update, the one variable that they serve, or None if there are several."""
    users, served = _users(items), dict[Item, Op | None]()
    updates = [item for item in items if item.phase == UPDATE]

    def spread(order: Iterable[Item]) -> None:
        for item in order:
            if kind_of(item.op) == "assign" and item.op.args[0].is_trainable:
                served[item] = item.op.args[0]
            elif item not in served and (found := {served[x] for x in users[item] if x in served}):
                served[item] = found.pop() if len(found) == 1 else None

    spread(reversed(updates))
    # What leads only to a slot belongs with what it is computed from.
    for item in updates:
        found = {served.get(x) for x in item.inputs} - {None}
        if item not in served and len(found) == 1:
            served[item] = found.pop()
    spread(reversed(updates))
    return served


def _in_runs(members: list[Item | Group]) -> list[Item | Group]:
    while len(members) > MOST_MEMBERS:
        count = -(-len(members) // (MOST_MEMBERS * 3 // 4))
        ends = [len(members) * n // count for n in range(count + 1)]
        runs = [Group("", members[start:end]) for start, end in itertools.pairwise(ends)]
        for run in runs:
            numbers = [item.number for item in run.items]
            run.title = f"%{min(numbers)} to %{max(numbers)}"
        members = list(runs)
    return members


def _by_line(items: list[Item]) -> list[Item | Group]:
    if len(items) <= _MOST_LOOSE_OPS:
        return list(items)
    lines: dict[Source, list[Item | Group]] = defaultdict(list)
    members: list[Item | Group] = []
    for item in items:
        (members if item.op.is_placeholder else lines[item.op.source]).append(item)
    if len(lines) == 1:
        return list(items)
    for source, own in lines.items():
        members += own if len(own) == 1 else [Group(short(source), _in_runs(own), code_at(source))]
    return members


def _first_number(member: Item | Group) -> int:
    """Where its work starts. Storage may have been reached much earlier."""
    items = [member] if isinstance(member, Item) else member.items
    return min((not x.inputs, x.number) for x in items)[1]


def _grouped(title: str, placed: Sequence[tuple[Sequence[str], Item]]) -> Group:
    """The group of items, each under its path. A scope that holds only another merges with it."""
    loose = [item for path, item in placed if not path]
    nested = defaultdict(list)
    for path, item in placed:
        if path:
            nested[path[0]].append((path[1:], item))
    scopes = [_grouped(name, inside) for name, inside in nested.items()]
    if len(scopes) == 1 and not loose:
        return Group(f"{title}/{scopes[0].title}", scopes[0].members)
    return Group(title, _in_runs(sorted([*_by_line(loose), *scopes], key=_first_number)))


def _parts(name: str) -> list[str]:
    return name.split("/", _DEEPEST) if name else []


class Outline:
    """The groups of an op or a computation. Beyond `MOST_OPS`, those furthest up are left out."""

    def __init__(self, op: Op) -> None:
        self.count, self.is_whole = 0, True
        is_computation = isinstance(op, ComputationOp)
        items = self._items(op.args if is_computation else [op], getattr(op, "parameters", ()))
        self.items = [item for item in items if item.literal is None]
        _set_phases(items)
        self._add_bodies(items)
        served = _variables_updated(items)

        def path(item: Item) -> list[str]:
            if item.phase != UPDATE:
                return _parts(scope_of(_owner(item)))
            if kind_of(item.op) in ("doall", "sequential"):
                return []
            return ["shared"] if (x := served.get(item)) is None else _parts(x.name)

        self.phases = [
            _grouped(phase, placed)
            for phase in PHASES
            if (placed := [(path(item), item) for item in self.items if item.phase == phase])
        ]

    def _items(self, results: Sequence[Op], parameters: Sequence[Op]) -> list[Item]:
        kept, is_whole = _nearest([*results, *parameters], MOST_OPS - self.count)
        self.is_whole &= is_whole
        items: dict[Op, Item] = {}
        wanted = set(results)
        # In the order that the program made them, as far as that puts operands first.
        made = sorted((op for op in kept if op.inputs), key=lambda op: op.serial)
        for op in postorder(
            [*parameters, *made, *results], lambda op: [x for x in op.args if x in kept]
        ):
            inputs = [items[x] for x in op.args if x in kept]
            item = items[op] = Item(op, self.count, inputs, is_result=op in wanted)
            self.count += item.literal is None
        return list(items.values())

    def _add_bodies(self, items: Sequence[Item]) -> None:
        for owner in items:
            kind, scope = owner.op.kind.name, _parts(scope_of(owner.op))
            for body, name in zip(bodies_of(owner.op), _BODY_NAMES.get(kind, ("body",))):
                inner = self._items(body.outputs, body.parameters)
                for own, given in zip(inner[: len(body.parameters)], owner.inputs):
                    own.argument = given if self.is_whole else None
                placed = []
                for item in inner:
                    item.phase, path = owner.phase, _parts(scope_of(_owner(item)))
                    if item.literal is None:
                        placed.append(
                            (path[len(scope) :] if path[: len(scope)] == scope else path, item)
                        )
                self._add_bodies(inner)
                owner.bodies.append(_grouped(f"{name} of {kind} %{owner.number}", placed))

    @property
    def caption(self) -> str:
        if self.is_whole:
            return f"{self.count:,} op{'s' * (self.count != 1)}"
        return f"The {self.count:,} ops nearest to the results, of a larger graph"
