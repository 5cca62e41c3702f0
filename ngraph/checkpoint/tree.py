"""Checkpoints of modules and optimizers, keyed by attribute path."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ngraph.checkpoint import formats, transfer
from ngraph.checkpoint.reader import Path, Reader, refusal
from ngraph.checkpoint.safetensors_file import dotted
from ngraph.checkpoint.slots import Held, existing_slots, slots_to_restore
from ngraph.graph.context import building
from ngraph.graph.op import Op
from ngraph.graph.origins import is_eager
from ngraph.graph.storage import as_array, is_saved, is_state
from ngraph.optim.stored import Commits, SlotOwner
from ngraph.tracing.module import Module
from ngraph.tracing.state_dicts import no_match
from ngraph.tracing.values import is_tensor
from ngraph.transformers.default import default_transformer, require_current
from ngraph.util import trees
from ngraph.util.dtypes import Array
from ngraph.util.source import warn
from ngraph.util.trees import join


def _walk(path: str, value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, Any]]:
    """All that `value` holds but optimizer slots, each under the first path that leads to it."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    yield path, value
    if isinstance(value, Module):
        value._require_storage(path)
    if isinstance(value, SlotOwner):
        value = value._attributes_but_slots()
    elif isinstance(value, Module):
        value = value._attributes()
    if isinstance(value, Mapping | list | tuple):
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _walk(join(path, key), child, seen)


def _checked_arrays(tree: Any, allows_arrays: bool) -> Iterator[tuple[str, Any]]:
    """The arrays among the leaves, by path. Any other leaf must hold storage."""
    leaves, structure = trees.flatten(tree)
    roles = trees.labelled("the tree's item", structure)
    for path, role, leaf in zip(structure.paths(), roles, leaves):
        if allows_arrays and is_tensor(leaf) and (not isinstance(leaf, Op) or is_eager(leaf)):
            yield path, np.asarray(leaf, copy=False) if isinstance(leaf, Op) else leaf
        elif not (isinstance(leaf, Module | Mapping) or is_state(leaf)):
            raise ValueError(
                f"{role} is a {type(leaf).__name__}, not a module, an optimizer or storage; "
                "keep arrays in ng.persistent_tensor or a .safetensors file, and plain data in "
                "`extra`"
            )


def _same_path(path: str) -> ValueError:
    return ValueError(f"two tensors have the path {path!r}; give one of them another key")


class _Contents:
    """The storage and the arrays of a tree by path."""

    def __init__(self, tree: Any, allows_arrays: bool) -> None:
        if building.trace is not None:
            raise ValueError("a traced function cannot save or load; do that outside it")
        self.arrays: dict[str, Any] = {}
        for path, array in _checked_arrays(tree, allows_arrays):
            if self.arrays.setdefault(path, array) is not array:
                raise _same_path(path)
        members = list(_walk("", tree, {}))
        self._owners = {x: path for path, x in members if isinstance(x, SlotOwner)}
        held = [x for optimizer in self._owners for x in existing_slots(optimizer)]
        slots = {slot for x in held for slot in trees.flatten(x.slots)[0]}
        self._paths = {x: path for path, x in members if is_saved(x) and x not in slots}
        self.storages: dict[str, Op] = {}
        for storage, path in self._paths.items():
            self._add(path, storage)
        # The label of each variable, by the paths of its optimizer and itself.
        self.trained: dict[str, dict[str, str | None]] = {x: {} for x in self._owners.values()}
        for x in held:
            self._add_held(x)

    def _add(self, key: str, storage: Op) -> None:
        if self.storages.setdefault(key, storage) is not storage or key in self.arrays:
            raise _same_path(key)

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

    def add_saved_slots(self, file: Reader) -> Commits:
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
        commits: Commits = []
        for held in slots_to_restore(trained, commits):
            self._add_held(held)
        return commits


def _safetensors_keys(tree: Any, paths: Iterable[str]) -> dict[str, str]:
    """Paths are joined by dots, as in PyTorch, but a flat dict's keys stay as they are."""
    keys = {x: x if isinstance(tree, Mapping) and x in tree else dotted(x) for x in paths}
    _require_distinct(keys)
    return keys


def _require_distinct(keys: Mapping[str, str]) -> None:
    paths: dict[str, str] = {}
    for path, key in keys.items():
        if paths.setdefault(key, path) != path:
            raise ValueError(
                f"{paths[key]!r} and {path!r} both have the key {key!r}; rename one of them"
            )


def _as_saved(key: str, x: Any) -> Array:
    try:
        return as_array(x, f"the tree's item {key!r}")
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"the tree's item {key!r} cannot become a NumPy array: {error}") from None


def save(path: Path, tree: Any, extra: Any = None) -> None:
    """Write a tree of modules, optimizers and storage, the random state, and the JSON `extra`.

    Values come from the default transformer. The file at `path` is replaced atomically. If `path`
    ends in `.safetensors` it has that format, and the tree may hold arrays too.
    """
    is_safetensors = formats.is_safetensors(path)
    contents, transformer = _Contents(tree, is_safetensors), default_transformer()
    require_current(transformer, contents.storages.values())
    storages = contents.storages
    arrays = {key: _as_saved(key, x) for key, x in contents.arrays.items()}
    if is_safetensors:
        keys = _safetensors_keys(tree, [*storages, *arrays])
        storages = {keys[path]: x for path, x in storages.items()}
        arrays = {keys[path]: x for path, x in arrays.items()}
    fields = {"optimizers": contents.trained, "extra": extra}
    transfer.write(path, transformer, storages, fields, plain=arrays)


def load(path: Path, tree: Any = ..., strict: bool = True) -> Any:
    """Restore `tree` on the default transformer, and return the `extra` that was saved.

    Optimizer slots that do not exist yet are made. With `strict`, a missing or unused key is an
    error. The random state is restored unless a key is unused. After an error nothing has changed.
    Without `tree`, this restores nothing and returns the file's arrays by key.
    """
    if tree is ...:
        return formats.read_arrays(path)
    contents = _Contents(tree, formats.is_safetensors(path))
    with formats.opened(path) as file:
        commits = contents.add_saved_slots(file)
        targets = contents.storages | contents.arrays
        keys = {own: file.key_for(own) for own in targets}
        _require_distinct(keys)
        found = {key: targets[own] for own, key in keys.items() if key in file.entries}
        missing = [key for key in keys.values() if key not in found]
        unused = [key for key in file.entries if key not in found]
        if strict and (missing or unused):
            faults = [("it is missing", missing), ("the tree leaves unused", unused)]
            causes = [f"{fault} {transfer.listed(keys)}" for fault, keys in faults if keys]
            raise refusal(path, "; ".join(causes))
        # An empty tree is the way to read only `extra`.
        if not found and (missing or (unused and trees.flatten(tree)[0])):
            warn(no_match(str(file.path), unused, "the tree", missing))
        storages = {key: x for key, x in found.items() if isinstance(x, Op)}
        filled = [
            (x, transfer.fitted_to_array(file, key, x))
            for key, x in found.items()
            if key not in storages
        ]
        loaded = transfer.read(file, storages, not unused and (strict or bool(found)))
    if storages or loaded.random is not None:
        loaded.commit(default_transformer())
    for array, values in filled:
        array[...] = values
    for commit in commits:
        commit()
    return file.manifest.get("extra")
