"""`Module`: an object that holds storage in its attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any, Self

from ngraph.graph.context import building, overriding
from ngraph.graph.errors import explain, value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import AssignableTensorOp, is_state
from ngraph.graph.traced_lengths import OpenNumber, known
from ngraph.tracing.selectors import checked_selector, selected
from ngraph.util import trees
from ngraph.util.trees import join


class Modes:
    """Counts changes to the `_mode` of any object, so that most calls need not look at them."""

    changes = 0


def watch(x: Any) -> None:
    """Make the open trace, if any, hold only while `x._mode` stays as it is."""
    if building.trace is not None:
        building.trace.watched[id(x)] = x


def in_own_mode(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        with overriding(training=None if building.training is None else self.training):
            return method(self, *args, **kwargs)

    return wrapper


def _members(path: str, value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, Any]]:
    """The modules and the storage in `value`, each under the first path that leads to it."""
    is_member = isinstance(value, Module) or is_state(value)
    if id(value) in seen or not (is_member or isinstance(value, Mapping | list | tuple)):
        return
    # Holding it keeps a temporary container's id from being used again.
    seen[id(value)] = value
    if is_member:
        yield path, value
    if isinstance(value, Module):
        value = value._attributes()
    if not isinstance(value, Op):
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _members(join(path, key), child, seen)


def _note_replacement(module: Module, old: Any, new: Any) -> None:
    """Make stale the traces that have used `module`, or anything that it no longer holds."""
    before, after = (
        {id(x): x for _, x in _members("", side, {id(module): 0})} for side in (old, new)
    )
    if list(before) != list(after):
        for x in [module, *(x for key, x in before.items() if key not in after)]:
            x.__dict__["_revision"] = x.__dict__.get("_revision", 0) + 1
        Modes.changes += 1


class Module:
    """Subclass this, and keep variables in attributes, alone or in modules, lists and dicts.

    While `__call__` or a public method runs, `ng.dropout` follows `training`.
    """

    _training = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__dict__.get("__slots__"):
            problem = f"{cls.__name__} has __slots__, where a module would not find its storage"
            raise TypeError(explain(problem, [], "use ordinary attributes"))
        for name, member in list(cls.__dict__.items()):
            if isinstance(member, FunctionType) and (name == "__call__" or name[0] != "_"):
                setattr(cls, name, in_own_mode(member))

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        if building.trace is not None and isinstance(value, OpenNumber | tuple | list | dict):
            # What outlives a trace cannot follow the lengths of later calls.
            for leaf in trees.flatten(value)[0]:
                known(leaf)
            value = known(value)
        is_computed = isinstance(value, Op) and not isinstance(value, AssignableTensorOp)
        if is_state(old) and is_computed and (building.trace is not None or not value.has_value):
            problem = f"this would replace the storage in {name!r} by an op, not write to it"
            raise value_error(problem, [value], f"set `{name}.value`")
        if old is not value:
            _note_replacement(self, old, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        _note_replacement(self, self.__dict__.get(name), None)
        super().__delattr__(name)

    @property
    def _mode(self) -> object:
        return self._training

    @property
    def training(self) -> bool:
        """Whether this is in training mode, as it is at first."""
        watch(self)
        return self._training

    @training.setter
    def training(self, flag: bool) -> None:
        self._training = bool(flag)
        Modes.changes += 1

    def _attributes(self) -> Mapping[str, Any]:
        """Where to look for storage."""
        return self.__dict__

    def _require_storage(self, path: str) -> None:
        """Raise if this module, which `vars` found at `path`, has yet to make its storage."""

    def train(self, flag: bool = True) -> Self:
        """Set `training` here and in all modules within. Returns this module."""
        for member in self._modules():
            member.training = flag
        return self

    def _modules(self) -> list[Module]:
        return [member for _, member in _members("", self, {}) if isinstance(member, Module)]

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def vars(self) -> dict[str, AssignableTensorOp]:
        """All storage by its path, such as `layers/0/w`. What is shared appears once."""
        found: dict[str, AssignableTensorOp] = {}
        for path, member in list(_members("", self, {})):
            watch(member)
            if isinstance(member, Module):
                member._require_storage(path)
            elif found.setdefault(path, member) is not member:
                problem = f"two tensors have the path {path!r}"
                raise value_error(problem, [found[path], member], "change a dict's key")
        return found

    def train_vars(self) -> dict[str, AssignableTensorOp]:
        """The variables that are not frozen."""
        return {path: x for path, x in self.vars().items() if x.is_trainable}

    def _set_frozen(self, verb: str, selector: Any, flag: bool) -> Self:
        variables = {path: x for path, x in self.vars().items() if x.is_trainable or x._is_frozen}
        for path in selected(verb, checked_selector(verb, selector), variables):
            variables[path].is_trainable, variables[path]._is_frozen = not flag, flag
        Modes.changes += 1
        return self

    def freeze(self, selector: Any = "*") -> Self:
        """Stop training what a glob, a predicate `(path, variable)` or a list picks."""
        return self._set_frozen("freeze", selector, True)

    def unfreeze(self, selector: Any = "*") -> Self:
        """Undo `freeze`."""
        return self._set_frozen("unfreeze", selector, False)
