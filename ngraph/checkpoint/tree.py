"""Checkpoints of modules and optimizers, keyed by attribute path."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ngraph.checkpoint import archive, transfer
from ngraph.checkpoint.archive import Archive, Path, refusal
from ngraph.op_graph.context import building
from ngraph.op_graph.op import Op
from ngraph.op_graph.storage import value_of
from ngraph.optim.leaves import Leaf, Slots
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.wrappers import MultiOptimizer
from ngraph.tracing.module import Module, _is_state
from ngraph.transformers.default import default_transformer, require_current
from ngraph.util import trees
from ngraph.util.trees import join


def _walk(path: str, value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, Any]]:
    """All that `value` holds but optimizer slots, each under the first path that leads to it."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    yield path, value
    if isinstance(value, Optimizer):
        value = {name: x for name, x in value._attributes().items() if name != "slots"}
    elif isinstance(value, Module):
        value = value._attributes()
    if isinstance(value, Mapping | list | tuple):
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _walk(join(path, key), child, seen)


class _Contents:
    """The storage of a tree by key."""

    def __init__(self, tree: Any) -> None:
        if building.trace is not None:
            raise ValueError("a traced function cannot save or load; do that outside it")
        leaves, structure = trees.flatten(tree)
        for role, leaf in zip(trees.labelled("the tree's item", structure), leaves):
            if not (isinstance(leaf, Module | Mapping) or _is_state(leaf)):
                raise ValueError(
                    f"{role} is a {type(leaf).__name__}, not a module, an optimizer or storage; "
                    "keep arrays in ng.persistent_tensor and plain data in `extra`"
                )
            if isinstance(leaf, Module):
                leaf.vars()  # a layer that has not made its weights yet raises here
        members = list(_walk("", tree, {}))
        self.optimizers = {x: path for path, x in members if isinstance(x, Optimizer)}
        slots = {
            slot
            for optimizer in self.optimizers
            for _, own in optimizer._stored.slots.values()
            for slot in trees.flatten(own)[0]
        }
        self.paths = {x: path for path, x in members if _is_state(x) and x not in slots}
        self.storages: dict[str, Op] = {}
        for storage, path in self.paths.items():
            self._add(path, storage)
        # By optimizer and variable, the path that selectors see; None if that is the op's name.
        self.trained: dict[str, dict[str, str | None]] = {}
        for optimizer in self.optimizers:
            self._add_stored(optimizer)
        self.commits: list[Callable[[], Any]] = []

    def _add(self, key: str, storage: Op) -> None:
        if self.storages.setdefault(key, storage) is not storage:
            raise ValueError(f"two tensors have the path {key!r}; give one of them another key")

    def _add_slots(self, optimizer: Optimizer, path: str, slots: Slots) -> None:
        ops, structure = trees.flatten(slots)
        prefix = join(self.optimizers[optimizer], f"slots/{path}")
        for key, slot in zip(structure.paths(prefix), ops):
            self._add(key, slot)

    def _add_stored(self, optimizer: Optimizer) -> None:
        trained = self.trained[self.optimizers[optimizer]] = {}
        for (variable, suffix), (label, slots) in optimizer._stored.slots.items():
            assert variable is not None
            given = None if label == variable.name + suffix else label.removesuffix(suffix)
            path = self.paths.get(variable, given)
            if path is not None:
                trained[path] = given
                self._add_slots(optimizer, path + suffix, slots)
            elif slots:
                raise ValueError(
                    f"{type(optimizer).__name__} has slots for {variable.name}, which is not in "
                    "the tree; put the model there too"
                )

    def add_saved_slots(self, file: Archive) -> None:
        """Add the slots of each variable that was trained. They last once `commits` are called."""
        with file.blaming("its manifest is malformed"):
            trained = {
                owner: {path: x if x is None else str(x) for path, x in paths.items()}
                for owner, paths in file.manifest.get("optimizers", {}).items()
            }
        wrapped = {inner for x in self.optimizers for inner in x._inners}
        for optimizer, owner in self.optimizers.items():
            if optimizer not in wrapped:
                leaves = []
                for path, label in trained.get(owner, {}).items():
                    if (variable := self.storages.get(path)) in self.paths:
                        assert variable is not None
                        value = value_of(variable)
                        leaves.append(Leaf(label or variable.name, value, value, variable=variable))
                self._grow(optimizer, leaves, trained)

    def _grow(self, optimizer: Optimizer, leaves: list[Leaf], trained: Mapping[str, Any]) -> None:
        own = trained.get(self.optimizers[optimizer], {})
        paths = {x: self.paths[x.variable] for x in leaves if x.variable is not None}
        leaves = [x for x in leaves if paths[x] in own]
        for leaf in leaves:
            slots = optimizer._stored.slots_of(leaf, optimizer._first_slots(leaf), self.commits)
            self._add_slots(optimizer, paths[leaf] + leaf.suffix, slots)
        # The file says which group had which variable; selectors may rely on unstable names.
        is_grouped = isinstance(optimizer, MultiOptimizer)
        parts = [leaves] * len(optimizer._inners) if is_grouped else optimizer._inner_trees(leaves)
        for inner, part in zip(optimizer._inners, parts):
            self._grow(inner, trees.flatten(part)[0], trained)


def save(path: Path, tree: Any, extra: Any = None) -> None:
    """Write a tree of modules, optimizers and storage, the random state, and the JSON `extra`.

    Values come from the default transformer. The file at `path` is replaced atomically.
    """
    contents, transformer = _Contents(tree), default_transformer()
    require_current(transformer, contents.storages.values())
    fields = {"optimizers": contents.trained, "extra": extra}
    transfer.write(path, transformer, contents.storages, fields)


def load(path: Path, tree: Any, strict: bool = True) -> Any:
    """Restore `tree` on the default transformer, and return the `extra` that was saved.

    Optimizer slots that do not exist yet are made. With `strict`, a missing or unused key is an
    error. The random state is restored unless a key is unused. After an error nothing has changed.
    """
    contents = _Contents(tree)
    with archive.opened(path) as file:
        contents.add_saved_slots(file)
        found = {key: x for key, x in contents.storages.items() if key in file.entries}
        missing = [key for key in contents.storages if key not in found]
        unused = [key for key in file.entries if key not in found]
        if strict and (missing or unused):
            faults = [("it is missing", missing), ("the tree leaves unused", unused)]
            causes = [f"{fault} {transfer.listed(keys)}" for fault, keys in faults if keys]
            raise refusal(path, "; ".join(causes))
        loaded = transfer.read(file, found, not unused and (strict or bool(found)))
    if found or loaded.random is not None:
        loaded.commit(default_transformer())
    for commit in contents.commits:
        commit()
    return file.manifest.get("extra")
