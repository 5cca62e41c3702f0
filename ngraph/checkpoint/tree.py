"""Checkpoints of modules and optimizers, keyed by attribute path."""

from collections.abc import Iterator, Mapping
from typing import Any

from ngraph.checkpoint import archive, transfer
from ngraph.checkpoint.archive import Archive, Path, refusal
from ngraph.checkpoint.slots import Held, Plan, keeper_of
from ngraph.op_graph.context import building
from ngraph.op_graph.op import Op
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
    if isinstance(value, Module):
        value._require_storage(path)
        keeper = keeper_of(value)
        value = value._attributes() if keeper is None else keeper.attributes()
    if isinstance(value, Mapping | list | tuple):
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _walk(join(path, key), child, seen)


def _check_leaves(tree: Any) -> None:
    leaves, structure = trees.flatten(tree)
    for role, leaf in zip(trees.labelled("the tree's item", structure), leaves):
        if not (isinstance(leaf, Module | Mapping) or _is_state(leaf)):
            raise ValueError(
                f"{role} is a {type(leaf).__name__}, not a module, an optimizer or storage; "
                "keep arrays in ng.persistent_tensor and plain data in `extra`"
            )


class _Contents:
    """The storage of a tree by key."""

    def __init__(self, tree: Any) -> None:
        if building.trace is not None:
            raise ValueError("a traced function cannot save or load; do that outside it")
        _check_leaves(tree)
        members = list(_walk("", tree, {}))
        self._keepers = {x: keeper for _, x in members if (keeper := keeper_of(x))}
        self._owners = {x: path for path, x in members if keeper_of(x)}
        held = [x for keeper in self._keepers.values() for x in keeper.held()]
        slots = {slot for x in held for slot in trees.flatten(x.slots)[0]}
        self._paths = {x: path for path, x in members if _is_state(x) and x not in slots}
        self.storages: dict[str, Op] = {}
        for storage, path in self._paths.items():
            self._add(path, storage)
        # The label of each variable, by the paths of its optimizer and itself.
        self.trained: dict[str, dict[str, str | None]] = {x: {} for x in self._owners.values()}
        for x in held:
            self._add_held(x)

    def _add(self, key: str, storage: Op) -> None:
        if self.storages.setdefault(key, storage) is not storage:
            raise ValueError(f"two tensors have the path {key!r}; give one of them another key")

    def _add_held(self, held: Held) -> None:
        prefix = self._owners[held.optimizer]
        if held.variable is not None:
            path = self._paths.get(held.variable, held.label)
            if path is not None:
                self.trained[prefix][path] = held.label
                prefix = join(prefix, f"slots/{path}{held.suffix}")
            elif held.slots:
                raise ValueError(
                    f"{type(held.optimizer).__name__} has slots for {held.variable.name}, which "
                    "is not in the tree; put the model there too"
                )
        slots, structure = trees.flatten(held.slots)
        for key, slot in zip(structure.paths(prefix), slots):
            self._add(key, slot)

    def add_saved_slots(self, file: Archive) -> Plan:
        """Add the slots of each variable that the file says was trained."""
        variables = {path: x for x, path in self._paths.items()}
        with file.blaming("its manifest is malformed"):
            saved = {key: dict(x) for key, x in file.manifest.get("optimizers", {}).items()}
            trained = {
                optimizer: {
                    variables[path]: None if label is None else str(label)
                    for path, label in saved.get(owner, {}).items()
                    if path in variables
                }
                for optimizer, owner in self._owners.items()
            }
        plan = Plan(trained)
        for keeper in self._keepers.values():
            for held in keeper.planned(plan):
                self._add_held(held)
        return plan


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
        plan = contents.add_saved_slots(file)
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
    for commit in plan.commits:
        commit()
    return file.manifest.get("extra")
