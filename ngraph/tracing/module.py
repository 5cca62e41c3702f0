"""`Module`: an object that holds storage in its attributes."""

from __future__ import annotations

import copy
import functools
import reprlib
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import DTypeLike

from ngraph.graph.context import building, overriding
from ngraph.graph.errors import explain, value_error
from ngraph.graph.op import Op
from ngraph.graph.outdated import Modes as Modes
from ngraph.graph.storage import AssignableTensorOp, as_dtype, is_saved, is_state
from ngraph.graph.traced_lengths import OpenNumber, known
from ngraph.tracing import state_dicts
from ngraph.tracing.built import noting_reads, outdate
from ngraph.tracing.captures import Reporting, names_read
from ngraph.tracing.places import MISSING
from ngraph.tracing.selectors import checked_selector, selected
from ngraph.util import trees
from ngraph.util.dtypes import Array, DType, convert, is_float
from ngraph.util.sameness import is_same
from ngraph.util.source import is_library, warn
from ngraph.util.trees import join


def watch(x: Any) -> None:
    """Make the open trace, if any, hold only while `x._mode` stays as it is."""
    if building.trace is not None:
        building.trace.watched[id(x)] = x


def is_variable(x: AssignableTensorOp) -> bool:
    return x.is_trainable or x._is_frozen


def set_trainable(x: AssignableTensorOp, flag: bool) -> None:
    if is_variable(x):
        x.is_trainable, x._is_frozen = bool(flag), not flag
        Modes.changes += 1
    elif flag:
        raise value_error(f"cannot train {x.name}, which is no variable", [x], "use ng.variable")


def _no_data(x: AssignableTensorOp) -> AttributeError:
    return AttributeError(explain(f"{x.name} has no `data`", [], "use its `value`, or nn.init"))


def _get_data(x: AssignableTensorOp) -> Any:
    if "data" not in vars(x):
        raise _no_data(x)
    return vars(x)["data"]


def _set_data(x: AssignableTensorOp, value: Any) -> None:
    """On other storage than a layer's, it is a program's own attribute."""
    if x._is_parameter:
        raise _no_data(x)
    vars(x)["data"] = value


# Without these, PyTorch's ways to write and freeze a variable would silently do nothing.
AssignableTensorOp.data = property(_get_data, _set_data)  # type: ignore[attr-defined]
AssignableTensorOp.requires_grad = property(  # type: ignore[attr-defined]
    lambda x: x.is_trainable, set_trainable
)


def in_own_mode(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        if building.captures is not None:
            building.captures.add(method, method.__name__, [self])
        with overriding(training=None if building.training is None else self.training):
            return noting_reads(lambda: method(self, *args, **kwargs))

    return wrapper


_CONTAINERS = Mapping, list, tuple, trees.Branching


def _items(container: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(container, trees.Branching):
        return container._children()[0].items()
    return container.items() if isinstance(container, Mapping) else enumerate(container)


def members(path: str, value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, Any]]:
    """The modules and the storage in `value`, each under the first path that leads to it."""
    is_member = isinstance(value, Module) or is_saved(value)
    if id(value) in seen or not (is_member or isinstance(value, _CONTAINERS)):
        return
    # Holding it keeps a temporary container's id from being used again.
    seen[id(value)] = value
    if is_member:
        yield path, value
    if isinstance(value, Module):
        value = value._attributes()
    if not isinstance(value, Op):
        for key, child in _items(value):
            yield from members(join(path, key), child, seen)


def _children(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The modules and the storage that containers in `value` hold, under dotted paths."""
    if isinstance(value, Module) or is_saved(value):
        yield path, value
    elif isinstance(value, _CONTAINERS):
        for key, child in _items(value):
            yield from _children(f"{path}.{key}" if path else str(key), child)


def _saved(module: Module, within: tuple[Module, ...] = ()) -> dict[str, AssignableTensorOp]:
    """Storage under each of its names. As in PyTorch, a module's own comes before its members'."""
    children = [pair for pair in module._direct_members() if pair[0] not in module._unsaved]
    own = [(name, x) for name, x in children if isinstance(x, AssignableTensorOp)]
    found = dict(sorted(own, key=lambda pair: not is_variable(pair[1])))
    for name, child in children:
        if isinstance(child, Module) and not any(child is x for x in (module, *within)):
            found |= {f"{name}.{key}": x for key, x in _saved(child, (module, *within)).items()}
    return found


def _in_dtype(storage: AssignableTensorOp, dtype: DType) -> AssignableTensorOp:
    new = copy.copy(storage)
    new.initial_value, new.dtype = convert(new.initial_array(), dtype), dtype
    return new


def _note_replacement(module: Module, old: Any, new: Any) -> None:
    """Make stale the traces that have used `module`, or anything that it no longer holds."""
    before, after = (
        {id(x): x for _, x in members("", side, {id(module): 0})} for side in (old, new)
    )
    if list(before) != list(after):
        revise(module, *(x for key, x in before.items() if key not in after))


def _warn_if_storage_is_lost(name: str, old: Any, new: Any) -> None:
    before = {path for path, x in _children(name, old) if is_state(x)}
    for path, x in _leaves(name, new) if before else ():
        if path in before and x is not None and not any(_children(path, x)):
            warn(
                f"{path!r} was storage, and is now a constant that is neither trained nor saved; "
                f"to write to it, set `{path}.value`"
            )
            return


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    yield path, value
    for key, child in _items(value) if isinstance(value, _CONTAINERS) else ():
        yield from _leaves(f"{path}.{key}", child)


def revise(*changed: Any) -> None:
    """Make stale the traces that have used any of these modules or variables."""
    for x in changed:
        x.__dict__["_revision"] = x.__dict__.get("_revision", 0) + 1
    Modes.changes += 1


class Module(Reporting):
    """Subclass this, and keep variables in attributes, alone or in modules, lists and dicts.

    While `__call__` or a public method runs, `ng.dropout` follows `training`.
    """

    _training = True
    # The attributes that `state_dict` leaves out.
    _unsaved: frozenset[str] = frozenset()
    # The attributes that keep their value if `load_state_dict` has none for them.
    _optional: frozenset[str] = frozenset()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__dict__.get("__slots__"):
            problem = f"{cls.__name__} has __slots__, where a module would not find its storage"
            raise TypeError(explain(problem, [], "use ordinary attributes"))
        for name, member in list(cls.__dict__.items()):
            if isinstance(member, FunctionType) and (name == "__call__" or name[0] != "_"):
                setattr(cls, name, in_own_mode(member))

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            if (captures := building.captures) is None or (
                name[:1] == "_" and is_library(sys._getframe(1).f_code.co_filename)
            ):
                return object.__getattribute__(self, name)
            value = MISSING
            try:
                return (value := object.__getattribute__(self, name))
            finally:
                captures.note_read(self, name, value, sys._getframe(1))

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        if building.captures is not None:
            building.captures.note_write(self, name)
        if building.trace is not None and isinstance(value, OpenNumber | tuple | list | dict):
            # What outlives a trace cannot follow the lengths of later calls.
            for leaf in trees.flatten(value)[0]:
                known(leaf)
            value = known(value)
        is_computed = isinstance(value, Op) and not isinstance(value, AssignableTensorOp)
        if is_state(old) and is_computed and (building.trace is not None or not value.has_value):
            problem = f"this would replace the storage in {name!r} by an op, not write to it"
            raise value_error(problem, [value], f"set `{name}.value`")
        if not is_same(old, value):
            if name not in ("training", "_training"):
                outdate(self, name)
            _warn_if_storage_is_lost(name, old, value)
            _note_replacement(self, old, value)
        super().__setattr__(name, value)
        Modes.changes += name in names_read

    def __delattr__(self, name: str) -> None:
        _note_replacement(self, self.__dict__.get(name), None)
        super().__delattr__(name)
        Modes.changes += 1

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
        return [member for _, member in members("", self, {}) if isinstance(member, Module)]

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def vars(self) -> dict[str, AssignableTensorOp]:
        """All storage by its path, such as `layers/0/w`. What is shared appears once."""
        found: dict[str, AssignableTensorOp] = {}
        for path, member in list(members("", self, {})):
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

    def _globbed_vars(self) -> dict[str, AssignableTensorOp]:
        """Storage by the paths that a glob is matched with."""
        return self.vars()

    def _set_frozen(self, verb: str, selector: Any, flag: bool) -> Self:
        found = self._globbed_vars() if isinstance(selector, str) else self.vars()
        variables = {path: x for path, x in found.items() if is_variable(x)}
        for path in selected(verb, checked_selector(verb, selector), variables):
            set_trainable(variables[path], not flag)
        return self

    def freeze(self, selector: Any = "*") -> Self:
        """Stop training what a glob, a predicate `(path, variable)` or a list picks."""
        return self._set_frozen("freeze", selector, True)

    def unfreeze(self, selector: Any = "*") -> Self:
        """Undo `freeze`."""
        return self._set_frozen("unfreeze", selector, False)

    def _direct_members(self) -> list[tuple[str, Any]]:
        return list(_children("", self._attributes()))

    def state_dict(self) -> dict[str, Array]:
        """Copies of all values, by PyTorch's names, such as `layers.0.weight`.

        What is shared appears under each of its names.
        """
        self.vars()
        return {name: storage.value for name, storage in _saved(self).items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> state_dicts.IncompatibleKeys:
        """Set all values from arrays or PyTorch's tensors, or raise and set none.

        Shapes must match, and if `strict`, so must the names. Returns the names that do not.
        """
        self.vars()
        optional = {getattr(x, name) for x in self._modules() for name in x._optional}
        return state_dicts.load(_saved(self), state_dict, strict, optional)

    def astype(self, dtype: DTypeLike) -> Self:
        """Replace all float storage by storage of this float dtype. Returns this module."""
        dtype = as_dtype(dtype)
        if not is_float(dtype) or building.trace is not None:
            problem = "in a trace" if is_float(dtype) else f"to {dtype}"
            raise value_error(f"cannot cast a module {problem}", [], "cast it to floats beforehand")
        old = [x for x in self.vars().values() if is_float(x.dtype) and x.dtype != dtype]
        new: dict[Op, Op] = {x: _in_dtype(x, dtype) for x in old}
        for module in self._modules():
            for name, value in list(vars(module).items()):
                leaves, structure = trees.flatten(value)
                if any(isinstance(x, Op) and x in new for x in leaves):
                    replaced = (new.get(x, x) if isinstance(x, Op) else x for x in leaves)
                    setattr(module, name, structure.build(replaced))
        if stuck := [path for path, x in self.vars().items() if x in new]:
            raise value_error(f"cannot replace {stuck[0]!r}", [], "keep it in a dict or a list")
        for storage in old:
            storage._retired = f"{storage.name} was replaced when its module was cast to {dtype}"
        return self

    def _shown_settings(self) -> str:
        """What `repr` shows beside the members."""
        own = [(name, x) for name, x in self._direct_members() if isinstance(x, Op)]
        return ", ".join(f"{name}: {x.signature}" for name, x in own)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        members = [
            f"({name}): {x!r}" for name, x in self._direct_members() if isinstance(x, Module)
        ]
        if not members:
            return f"{type(self).__name__}({self._shown_settings()})"
        lines = "\n".join(filter(None, [self._shown_settings(), *members]))
        return f"{type(self).__name__}(\n{textwrap.indent(lines, '  ')}\n)"
