"""The Python values that a traced function reads, so that a change to one traces it again.

A module reports each read of its attributes. Everything else is found by following the function's
bytecode from its globals, its closure and its static arguments, and into the functions there.
"""

from __future__ import annotations

import functools
import inspect
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.graph.storage import is_state
from ngraph.tracing import places
from ngraph.tracing.bytecode import Step, reads_of
from ngraph.tracing.places import MISSING, Place, Unchanged
from ngraph.util import trees
from ngraph.util.source import is_library, warn

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# Each call compares the items of a container. Of a longer one, it compares the length.
_MOST_ITEMS = 256
# Likewise the elements of an array, or of a larger one, some of them.
_MOST_BYTES, _SAMPLES = 4096, 16
# Calling one of these reads nothing that a trace could depend on.
_WRITERS = frozenset(["append", "extend", "insert", "add", "update", "clear"])
_OWN_VALUE: Any = object()
# The attributes of modules that any trace has read. Setting another need not alarm any trace.
names_read: set[str] = set()


class Reporting:
    """The base of `Module`, which tells `building.captures` what is read of it."""


def _is_ours(x: Any) -> bool:
    return type(x).__module__.partition(".")[0] in ("ngraph", "numpy")


class _Search:
    """Finds places. `skipped` is code that runs with each call rather than with the trace."""

    def __init__(self, skipped: Iterable[CodeType] = ()) -> None:
        self.found: dict[Any, tuple[Place, Any]] = {}
        self._skipped, self._packages = set(skipped), set[str]()
        self._seen: dict[Any, Any] = {}
        # Objects that code has got hold of in ways that are not followed, and what it may read.
        self._escaped: list[tuple[Any, str]] = []
        self._attributes: set[str] = set()

    def _is_new(self, *objects: Any) -> bool:
        key = tuple(map(id, objects))
        return key not in self._seen and self._seen.setdefault(key, objects) is objects

    def _is_users(self, file: str, module: str) -> bool:
        is_installed = file.startswith((*_INSTALLED, "<frozen"))
        return not is_library(file) and (
            not is_installed or module.partition(".")[0] in self._packages
        )

    def _read(self, place: Place) -> Any:
        value = place.read()
        # Nobody rebinds `np`, and each test takes time.
        if not isinstance(value, ModuleType):
            self.found.setdefault(place.identity, (place, value))
        return value

    def start(self, value: Any, label: str, arguments: Sequence[Any]) -> None:
        """An installed package counts as the user's if a function of it is traced."""
        if isinstance(value, FunctionType | MethodType):
            self._packages.add((value.__module__ or "").partition(".")[0])
        self.use(value, label, arguments)

    def use(self, x: Any, label: str, arguments: Sequence[Any] = ()) -> None:
        """Code may call `x`, with `arguments` first, or read whatever it holds."""
        if isinstance(x, Reporting | type | ModuleType | Op) or not self._is_new(x, *arguments):
            return
        if isinstance(x, MethodType):
            self.use(x.__func__, label, [x.__self__, *arguments])
        elif isinstance(x, functools.partial):
            self.use(x.func, label, [*x.args, *arguments])
            self.use(x.keywords, label)
        elif isinstance(x, FunctionType):
            self._function(x, arguments)
        elif isinstance(x, np.ndarray):
            # An odd step does not keep to one column of the usual widths.
            sample = Place(places.SAMPLE, x, x.size // _SAMPLES | 1, label)
            self._read(Place(places.BYTES, x, None, label) if x.nbytes <= _MOST_BYTES else sample)
        elif type(x) in (list, dict, set) or isinstance(x, list | dict | tuple):
            self._container(x, label)
        elif names := getattr(type(x), "_followed_attributes", ()):
            for name in names:
                self.use(self._read(Place(places.ATTRIBUTE, x, name, label)), label)
        elif not _is_ours(x):
            if hasattr(x, "__dict__") or hasattr(x, "__slots__"):
                self._escaped.append((x, label))
            if isinstance(call := inspect.getattr_static(type(x), "__call__", None), FunctionType):
                self.use(call, label, [x, *arguments])
        if callable(x) and (inner := inspect.getattr_static(x, "__wrapped__", None)) is not None:
            self.use(inner, label, arguments)

    def _container(self, x: Any, label: str) -> None:
        is_short = len(x) <= _MOST_ITEMS
        if not isinstance(x, tuple):
            self._read(Place(places.CONTENTS if is_short else places.LENGTH, x, None, label))
        if is_short and not isinstance(x, set):
            for key, item in list(x.items() if isinstance(x, dict) else enumerate(x)):
                self.use(item, f"{label}[{key!r}]")

    def _function(self, function: FunctionType, arguments: Sequence[Any]) -> None:
        code = function.__code__
        if not self._is_users(code.co_filename, function.__module__ or ""):
            return
        names = code.co_varnames[: code.co_argcount]
        known = dict(zip(reversed(names), reversed(function.__defaults__ or ())))
        known |= (function.__kwdefaults__ or {}) | dict(zip(names, arguments))
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            known[name] = Place(places.CELL, cell, None, name)
        self._code(code, function.__globals__, known)

    def _code(self, code: CodeType, scope: dict[str, Any], known: Mapping[str, Any]) -> None:
        if code in self._skipped:
            return
        reads = reads_of(code)
        self._attributes |= reads.attributes
        for is_global, name, steps in reads.chains:
            if name in (scope if is_global else known):
                root = Place(places.ITEM, scope, name, name) if is_global else known[name]
                self._follow(self._read(root) if isinstance(root, Place) else root, name, steps)
        for inner in reads.nested:
            self._code(inner, scope, {x: known[x] for x in inner.co_freevars if x in known})

    def _follow(self, x: Any, label: str, steps: Sequence[Step]) -> None:
        for is_attribute, key in steps:
            is_container = isinstance(x, list | dict | set | tuple)
            if is_attribute and (key in _WRITERS if is_container else key == "__setattr__"):
                return
            if isinstance(x, np.ndarray):
                if is_attribute and key in ("shape", "ndim", "size", "dtype"):
                    return
                break
            if is_attribute and not is_container:
                x, label = self._attribute(x, key, f"{label}.{key}"), f"{label}.{key}"
            elif not is_attribute and type(x) in (list, dict, tuple):
                label = f"{label}[{key!r}]"
                if (item := Place(places.ITEM, x, key, label)).read() is MISSING:
                    break
                x = self._read(item)
            else:
                break
        self.use(x, label)

    def _attribute(self, x: Any, name: str, label: str) -> Any:
        """No code of the user's runs for this."""
        if hasattr(type(x), "_followed_attributes"):
            self.use(x, label)
            return MISSING
        if x is MISSING or isinstance(x, Reporting) or _is_ours(x):
            return MISSING
        if isinstance(x, ModuleType) and not self._is_users(
            vars(x).get("__file__") or _INSTALLED[0], x.__name__
        ):
            return MISSING
        value = inspect.getattr_static(x, name, MISSING)
        is_own = not isinstance(x, type) and name in getattr(x, "__dict__", ())
        if value is MISSING:
            # As in a configuration whose `__getattr__` looks in a dict.
            self.use(inspect.getattr_static(type(x), "__getattr__", None), label, [x])
        elif is_own or isinstance(value, MemberDescriptorType) or not hasattr(value, "__get__"):
            return self._read(Place(places.ATTRIBUTE, x, name, label))
        elif isinstance(value, property):
            self.use(value.fget, label, [x])
        elif isinstance(value, staticmethod | classmethod):
            return getattr(x, name)
        else:
            self.use(value, label, [] if isinstance(x, type) else [x])
        return MISSING

    def finish(self) -> None:
        """Looks at the escaped objects' attributes that any code has the names of."""
        count = -1
        while count != (count := len(self._seen)):
            for x, label in list(self._escaped):
                own = [*getattr(x, "__dict__", ()), *dir(type(x))]
                for name in sorted(self._attributes.intersection(own)):
                    if not name.startswith("__"):
                        self.use(self._attribute(x, name, f"{label}.{name}"), f"{label}.{name}")


def _warn_if_state(label: str, before: Any, after: Any) -> None:
    was_data = any(
        isinstance(x, np.ndarray | np.generic | int | float | None | Op)
        and not is_state(x)
        and not getattr(x, "is_traced", False)
        for x in trees.flatten(before, lambda x: x is None)[0]
    )
    if was_data and any(isinstance(x, Op) and x.is_traced for x in trees.flatten(after)[0]):
        warn(
            f"a jitted function reads {label} and then replaces it by an op, but only tracing runs "
            "that Python, so each call starts from the first value; keep it in an "
            "ng.persistent_tensor, and set its `value`"
        )


class Captures:
    """Collects what one trace reads."""

    def __init__(self) -> None:
        self._starts: list[tuple[Any, str, Sequence[Any]]] = []
        self._search = _Search()
        self._callbacks: list[CodeType] = []
        self._of_modules: dict[Any, tuple[Place, Any]] = {}
        self._entered: set[tuple[int, ...]] = set()

    def add(self, value: Any, label: str = "", arguments: Sequence[Any] = ()) -> None:
        """The trace is about to call `value`, or to read from it."""
        if (key := tuple(map(id, (value, *arguments)))) not in self._entered:
            self._entered.add(key)
            self._starts.append((value, label, arguments))
            self._search.start(value, label, arguments)
            self._search.finish()

    def skip(self, callback: Any) -> None:
        function = getattr(callback, "__func__", getattr(callback, "func", callback))
        self._callbacks += [function.__code__] if isinstance(function, FunctionType) else []

    def note_read(self, module: Any, name: str, value: Any) -> None:
        if isinstance(value, MethodType) and value.__self__ is module:
            return self.add(value.__func__, name, [module])
        label, is_own = f"{type(module).__name__}.{name}", name in vars(module)
        if not is_own and (found := inspect.getattr_static(module, name, MISSING)) is not value:
            return self.add(getattr(found, "fget", None), label, [module])
        names_read.add(name)
        place = Place(places.ATTRIBUTE, module, name, label)
        self._of_modules.setdefault(place.identity, (place, value))
        if not is_own and value is not MISSING:
            shared = Place(places.ATTRIBUTE, type(module), name, label)
            self._of_modules.setdefault(shared.identity, (shared, value))
        return self.add(value, label)

    def note_write(self, module: Any, name: str) -> None:
        place = Place(places.ATTRIBUTE, module, name, name)
        self._of_modules.setdefault(place.identity, (place, _OWN_VALUE))

    def finish(self) -> tuple[Unchanged, Unchanged]:
        """What each call must test, and what it must only after a module has been assigned to."""
        search = _Search(self._callbacks)
        for start in self._starts:
            search.start(*start)
        search.finish()
        before = self._search.found
        found = [before.get(key, now) for key, now in search.found.items()]
        kept = [x for x, old in (*found, *self._of_modules.values()) if _is_read_only(x, old)]
        return (
            Unchanged([x for x in kept if not isinstance(x.holder, Reporting)]),
            Unchanged([x for x in kept if isinstance(x.holder, Reporting)]),
        )


def _is_read_only(place: Place, before: Any) -> bool:
    """What tracing itself changes, such as a count of traces, would make other traces stale."""
    if before is _OWN_VALUE:
        return False
    if place.has(before):
        return True
    after = place.read()
    if place.kind is places.CONTENTS:
        keys = before.keys() & after.keys() if isinstance(before, dict) else ()
        keys = range(min(len(before), len(after))) if isinstance(before, list) else keys
        for key in keys:
            _warn_if_state(f"{place.label}[{key!r}]", before[key], after[key])
        return False
    if before is not None or isinstance(place.holder, Reporting):
        _warn_if_state(place.label, before, after)
    # It has been made on first use.
    is_traced = any(getattr(x, "is_traced", False) is True for x in trees.flatten(after)[0])
    return (before is None or before is MISSING) and not is_traced
