"""The Python values that a traced function reads, so that a change to one traces it again.

A module reports each read of its attributes. Everything else is found by following the function's
bytecode from its globals, its closure and its static arguments, and into the functions there.
"""

from __future__ import annotations

import functools
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.graph.storage import is_state
from ngraph.tracing import places
from ngraph.tracing.bytecode import Step, reads_of, steps_after
from ngraph.tracing.places import MISSING, Place, Unchanged
from ngraph.util import trees
from ngraph.util.sameness import is_a
from ngraph.util.source import is_library, warn

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# Each call compares the items of a container. Of a longer one, it compares the length.
_MOST_ITEMS, _MOST_NESTED_ITEMS = 256, 4096
_CONTAINERS = list, dict, set, tuple, deque
# Likewise the elements of an array, or of a larger one, some of them.
_MOST_BYTES, _SAMPLES = 4096, 16
# Calling one of these reads nothing that a trace could depend on.
_WRITERS = frozenset(["append", "appendleft", "extend", "insert", "add", "update", "clear"])
# In code that has one of these names, a string may name an attribute.
_BY_STRING = frozenset(["getattr", "hasattr", "attrgetter"])
_OWN_VALUE: Any = object()
# The attributes of modules that any trace has read. Setting another need not alarm any trace.
names_read: set[str] = set()


class Reporting:
    """The base of `Module`, which tells `building.captures` what is read of it."""


def _is_ours(x: Any) -> bool:
    return type(x).__module__.partition(".")[0] in ("ngraph", "numpy")


def _own(x: Any) -> Mapping[str, Any]:
    """The attributes in `x` itself. Its `__getattr__` is not asked."""
    try:
        own: Mapping[str, Any] = object.__getattribute__(x, "__dict__")
    except AttributeError:
        return {}
    return own


def _of_class(x: Any, name: str) -> Any:
    return next((vars(kind)[name] for kind in type(x).__mro__ if name in vars(kind)), None)


class _Search:
    """Finds places. `skipped` is code that runs with each call rather than with the trace."""

    def __init__(self, skipped: Iterable[CodeType] = ()) -> None:
        self.found: dict[Any, tuple[Place, Any]] = {}
        self._skipped, self._packages = set(skipped), set[str]()
        self._seen: dict[Any, Any] = {}
        # A queue, as data may be nested deeper than Python recurses.
        self._waiting: deque[tuple[Any, str, Sequence[Any], int]] = deque()
        # Objects that code has got hold of in ways that are not followed, with the names of their
        # attributes that have not been looked at, and the names that any code may read.
        self._escaped: list[tuple[Any, str, set[str]]] = []
        self._attributes, self._strings, self._reads_by_string = set[str](), set[str](), False

    def _is_new(self, *objects: Any) -> bool:
        key = tuple(map(id, objects))
        return key not in self._seen and self._seen.setdefault(key, objects) is objects

    def _is_users(self, file: str, module: str) -> bool:
        is_installed = file.startswith((*_INSTALLED, "<frozen"))
        return not is_library(file) and (
            not is_installed or module.partition(".")[0] in self._packages
        )

    def is_users_module(self, name: Any) -> bool:
        if not isinstance(name, str) or name == "__main__" or name not in sys.modules:
            return True
        return self._is_users(_own(sys.modules[name]).get("__file__") or _INSTALLED[0], name)

    def _read(self, place: Place) -> Any:
        value = place.read()
        # Nobody rebinds `np`, and each test takes time.
        if not is_a(value, ModuleType) or self.is_users_module(value.__name__):
            self.found.setdefault(place.identity, (place, value))
        return value

    def start(
        self, value: Any, label: str, arguments: Sequence[Any], steps: Sequence[Step] = ()
    ) -> None:
        """An installed package counts as the user's if a function of it is traced."""
        if is_a(value, FunctionType | MethodType):
            self._packages.add((value.__module__ or "").partition(".")[0])
        if steps:
            self._follow(value, label, steps)
        else:
            self.use(value, label, arguments)

    def use(
        self, x: Any, label: str, arguments: Sequence[Any] = (), room: int = _MOST_NESTED_ITEMS
    ) -> None:
        """Code may call `x`, with `arguments` first, or read whatever it holds."""
        if not is_a(x, Reporting | Op | int | float | str | None) and self._is_new(x, *arguments):
            self._waiting.append((x, label, arguments, room))

    def _look_into(self, x: Any, label: str, arguments: Sequence[Any], room: int) -> None:
        if is_a(x, MethodType):
            self.use(x.__func__, label, [x.__self__, *arguments])
        elif is_a(x, functools.partial):
            self.use(x.func, label, [*x.args, *arguments])
            self.use(x.keywords, label)
        elif is_a(x, FunctionType):
            self._function(x, arguments)
        elif is_a(x, np.ndarray):
            # An odd step does not keep to one column of the usual widths.
            sample = Place(places.SAMPLE, x, x.size // _SAMPLES | 1, label)
            self._read(Place(places.BYTES, x, None, label) if x.nbytes <= _MOST_BYTES else sample)
        elif is_a(x, _CONTAINERS):
            self._container(x, label, room)
        elif is_a(x, ModuleType):
            if self.is_users_module(x.__name__):
                self._escape(x, label, ())
        elif is_a(x, type):
            if not issubclass(x, Reporting) and self.is_users_module(x.__module__):
                self._escape(x, label, x.__mro__)
                for name in ("__init__", "__post_init__", "__call__"):
                    self.use(inspect.getattr_static(x, name, None), label)
        elif names := getattr(type(x), "_followed_attributes", ()):
            for name in names:
                self.use(self._read(Place(places.ATTRIBUTE, x, name, label)), label)
        elif not _is_ours(x):
            if _of_class(x, "__dict__") or _of_class(x, "__slots__"):
                self._escape(x, label, type(x).__mro__)
            if is_a(call := _of_class(x, "__call__"), FunctionType):
                self.use(call, label, [x, *arguments])
        if callable(x):
            self.use(inspect.getattr_static(x, "__wrapped__", None), label, arguments)

    def _escape(self, x: Any, label: str, classes: Sequence[type]) -> None:
        names = {name for holder in (x, *classes) for name in _own(holder) if isinstance(name, str)}
        self._escaped.append((x, label, {name for name in names if not name.startswith("__")}))

    def _container(self, x: Any, label: str, room: int) -> None:
        is_short = len(x) <= min(room, _MOST_ITEMS)
        if not isinstance(x, tuple):
            self._read(Place(places.CONTENTS if is_short else places.LENGTH, x, None, label))
        if is_short and not isinstance(x, set):
            x = places.plain_copy(x)
            items = list(x.items() if isinstance(x, dict) else enumerate(x))
            share = room // (sum(is_a(item, _CONTAINERS) for _, item in items) or 1)
            for key, item in items:
                self.use(item, f"{label}[{key!r}]", room=share)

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
        if arguments and "super" in code.co_names:
            for base in type(arguments[0]).__mro__:
                self.use(vars(base).get(code.co_name), code.co_name, arguments[:1])

    def _code(self, code: CodeType, scope: dict[str, Any], known: Mapping[str, Any]) -> None:
        if code in self._skipped:
            return
        reads = reads_of(code)
        self._attributes |= reads.attributes
        self._strings |= reads.strings
        self._reads_by_string |= not _BY_STRING.isdisjoint(code.co_names)
        for name in reads.imports:
            self.use(sys.modules.get(name), name)
        for is_global, name, steps in reads.chains:
            if name in (scope if is_global else known):
                root = Place(places.ITEM, scope, name, name) if is_global else known[name]
                self._follow(self._read(root) if is_a(root, Place) else root, name, steps)
        for inner in reads.nested:
            self._code(inner, scope, {x: known[x] for x in inner.co_freevars if x in known})

    def _follow(self, x: Any, label: str, steps: Sequence[Step]) -> None:
        for n, (is_attribute, key) in enumerate(steps):
            is_container = is_a(x, _CONTAINERS) and not (is_attribute and key in _own(x))
            if is_attribute and (key in _WRITERS if is_container else key == "__setattr__"):
                return
            if is_container and is_attribute:
                # A subclass, such as a named tuple, may have methods of the user's.
                self.use(_of_class(x, key), label, [x])
            if is_a(x, np.ndarray):
                if is_attribute and key in ("shape", "ndim", "size", "dtype", "__len__"):
                    return
                break
            if is_container and is_attribute and key == "__len__":
                self._read(Place(places.LENGTH, x, None, label))
                return
            if type(x) is dict and is_attribute and key == "get" and n + 2 == len(steps):
                if not steps[-1].is_attribute:
                    label = f"{label}[{steps[-1].key!r}]"
                    x = self._read(Place(places.ENTRY, x, steps[-1].key, label))
                break
            if is_attribute and not is_container:
                x, label = self._attribute(x, key, f"{label}.{key}"), f"{label}.{key}"
            elif not is_attribute and type(x) in (list, dict, tuple):
                label = f"{label}[{key!r}]"
                if (item := Place(places.ITEM, x, key, label)).read() is MISSING:
                    break
                x = self._read(item)
            else:
                if not is_attribute and not is_a(x, Reporting | Op):
                    self.use(_of_class(x, "__getitem__"), label, [x])
                break
        self.use(x, label)

    def _attribute(self, x: Any, name: str, label: str) -> Any:
        """No code of the user's runs for this."""
        if hasattr(type(x), "_followed_attributes"):
            self.use(x, label)
            return MISSING
        if x is MISSING or is_a(x, Reporting) or _is_ours(x):
            return MISSING
        if is_a(x, ModuleType) and not self.is_users_module(x.__name__):
            return MISSING
        if name == "__dict__":
            return _own(x)
        value = inspect.getattr_static(x, name, MISSING)
        is_own = not is_a(x, type) and name in _own(x)
        if value is MISSING and (fallback := _of_class(x, "__getattr__")):
            # As in a configuration whose `__getattr__` looks in a dict.
            self.use(fallback, label, [x])
        elif value is MISSING and not _of_class(x, "__dict__"):
            return MISSING
        elif is_own or is_a(value, MemberDescriptorType) or not _of_class(value, "__get__"):
            return self._read(Place(places.ATTRIBUTE, x, name, label))
        elif is_a(value, property):
            self.use(value.fget, label, [x])
        elif is_a(value, staticmethod | classmethod):
            self.use(value.__func__, label, [x] if is_a(value, classmethod) else [])
        else:
            if is_a(value, FunctionType) and self.is_users_module(value.__module__):
                kind = places.ATTRIBUTE if is_a(x, type) else places.METHOD
                self._read(Place(kind, x, name, label))
            self.use(value, label, [] if is_a(x, type) else [x])
        return MISSING

    def finish(self) -> None:
        """Looks into all that waits, and at escaped objects' attributes that any code names."""
        while self._waiting:
            while self._waiting:
                self._look_into(*self._waiting.popleft())
            named = self._attributes | self._strings if self._reads_by_string else self._attributes
            for x, label, unread in self._escaped:
                for name in sorted(unread & named):
                    unread.remove(name)
                    self.use(self._attribute(x, name, f"{label}.{name}"), f"{label}.{name}")


def _is_traced(x: Any) -> bool:
    return is_a(x, Op) and bool(x.is_traced)


def _warn_if_state(label: str, before: Any, after: Any) -> None:
    was_data = any(
        isinstance(x, np.ndarray | np.generic | int | float | None | Op)
        and not is_state(x)
        and not _is_traced(x)
        for x in trees.flatten(before, lambda x: x is None)[0]
    )
    if was_data and any(map(_is_traced, trees.flatten(after)[0])):
        warn(
            f"a jitted function reads {label} and then replaces it by an op, but only tracing runs "
            "that Python, so each call starts from the first value; keep it in an "
            "ng.persistent_tensor, and set its `value`"
        )


class Captures:
    """Collects what one trace reads."""

    def __init__(self) -> None:
        self._starts: list[tuple[Any, str, Sequence[Any], Sequence[Step]]] = []
        self._search = _Search()
        self._callbacks: list[CodeType] = []
        self._of_modules: dict[Any, tuple[Place, Any]] = {}
        self._entered: set[tuple[Any, ...]] = set()

    def add(
        self, value: Any, label: str = "", arguments: Sequence[Any] = (), steps: Sequence[Step] = ()
    ) -> None:
        """The trace is about to call `value`, or to read from it: by `steps`, if they are known."""
        if (key := (*map(id, (value, *arguments)), *steps)) not in self._entered:
            self._entered.add(key)
            self._starts.append((value, label, arguments, steps))
            self._search.start(value, label, arguments, steps)
            self._search.finish()

    def skip(self, callback: Any) -> None:
        function = getattr(callback, "__func__", getattr(callback, "func", callback))
        self._callbacks += [function.__code__] if isinstance(function, FunctionType) else []

    def note_read(
        self, module: Any, name: str, value: Any, reader: FrameType | None = None
    ) -> None:
        label, is_own = f"{type(module).__name__}.{name}", name in vars(module)
        if is_a(value, MethodType) and value.__self__ is module:
            names_read.add(name)
            self._note(Place(places.METHOD, module, name, label), value.__func__)
            if self._search.is_users_module(value.__module__):
                shared = Place(places.ATTRIBUTE, type(module), name, label)
                self._note(shared, shared.read())
            return self.add(value.__func__, name, [module])
        if not is_own and (found := inspect.getattr_static(module, name, MISSING)) is not value:
            return self.add(getattr(found, "fget", None), label, [module])
        names_read.add(name)
        self._note(Place(places.ATTRIBUTE, module, name, label), value)
        if not is_own and value is not MISSING:
            self._note(Place(places.ATTRIBUTE, type(module), name, label), value)
        if reader is None or is_library(reader.f_code.co_filename) or is_a(value, Reporting | Op):
            return self.add(value, label)
        return self.add(value, label, steps=steps_after(reader, name))

    def _note(self, place: Place, value: Any) -> None:
        self._of_modules.setdefault(place.identity, (place, value))

    def note_write(self, module: Any, name: str) -> None:
        self._note(Place(places.ATTRIBUTE, module, name, name), _OWN_VALUE)

    def finish(self) -> tuple[Unchanged, Unchanged]:
        """What each call must test, and what it must only after a module has been assigned to."""
        search = _Search(self._callbacks)
        for start in self._starts:
            search.start(*start)
        search.finish()
        before = self._search.found
        found = [before.get(key, now) for key, now in search.found.items()]
        kept = [x for x, old in (*found, *self._of_modules.values()) if _is_read_only(x, old)]
        self._starts, self._search, self._of_modules = [], _Search(), {}
        return (
            Unchanged([x for x in kept if not is_a(x.holder, Reporting)]),
            Unchanged([x for x in kept if is_a(x.holder, Reporting)]),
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
    is_traced = any(map(_is_traced, trees.flatten(after)[0]))
    return (before is None or before is MISSING) and not is_traced
