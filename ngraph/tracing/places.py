"""Where Python keeps a value, and a quick test of whether many such places still hold theirs."""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

MISSING: Any = object()
# How to read each kind of place, from its holder and its key.
ATTRIBUTE, ITEM = "getattr({holder}, {key}, MISSING)", "{holder}[{key}]"
CELL, CONTENTS, LENGTH = "{holder}.cell_contents", "{holder}", "len({holder})"
BYTES, SAMPLE = "{holder}.tobytes()", "{holder}.flat[::{key}].tobytes()"
_PLAIN = (bool, int, float, complex, str, bytes, range, np.generic, np.dtype)
_READERS = {
    kind: eval(
        f"lambda holder, key: {kind.format(holder='holder', key='key')}", {"MISSING": MISSING}
    )
    for kind in (ATTRIBUTE, ITEM, CELL, CONTENTS, LENGTH, BYTES, SAMPLE)
}


def is_same(a: Any, b: Any) -> bool:
    """Whether a function could not tell them apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return isinstance(a, _PLAIN) and bool(a == b)


def _flat(container: Any) -> tuple[Any, ...]:
    return tuple(container.items() if isinstance(container, dict) else container)


class Place(NamedTuple):
    kind: str
    holder: Any
    key: Any
    # As the user's code spells it.
    label: str

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.kind, id(self.holder), self.key

    def read(self) -> Any:
        try:
            value = _READERS[self.kind](self.holder, self.key)
        except (LookupError, ValueError):
            return MISSING
        return copy.copy(value) if self.kind is CONTENTS else value

    def has(self, value: Any) -> bool:
        if self.kind is CONTENTS and not isinstance(value, set):
            return is_same(_flat(self.holder), _flat(value))
        return bool(self.holder == value) if self.kind is CONTENTS else is_same(self.read(), value)


def _named(x: Any, name: str, scope: dict[str, Any]) -> str:
    """An expression for `x` that keeps no model or function alive."""
    # These are often made in the trace itself, which must not go stale when it lets go of them.
    if not hasattr(type(x), "_followed_attributes"):
        with contextlib.suppress(TypeError):
            scope[name] = weakref.ref(x)
            return f"{name}()"
    scope[name] = x
    return name


class Unchanged:
    """`holds()` says whether the places have the values that they have now, in one expression."""

    def __init__(self, places: Sequence[Place]) -> None:
        self._scope: dict[str, Any] = {"MISSING": MISSING, "is_same": is_same}
        self._tests = [(x.label, self._test(x, n)) for n, x in enumerate(places)]
        self.holds = self._compiled([test for _, test in self._tests])

    def _test(self, place: Place, n: int) -> str:
        scope, value = self._scope, place.read()
        scope[f"key{n}"] = place.key
        now = place.kind.format(holder=_named(place.holder, f"holder{n}", scope), key=f"key{n}")
        if place.kind in (CONTENTS, BYTES, SAMPLE):
            scope[f"old{n}"] = value
            return f"{now} == old{n}"
        old = _named(value, f"old{n}", scope)
        if old.endswith("()"):
            return f"{now} is {old} is not None"
        return f"((x := {now}) is {old} or is_same(x, {old}))"

    def _compiled(self, tests: Sequence[str]) -> Callable[[], bool]:
        # A name may be gone, and a list may now have an array, which `==` has no answer for.
        source = f"def holds():\n try: return {' and '.join(tests) or True}\n"
        exec(source + " except Exception: return False", self._scope)
        holds: Callable[[], bool] = self._scope.pop("holds")
        return holds

    def changed(self) -> list[str]:
        """The labels of the places that have changed."""
        if self.holds():
            return []
        return [label for label, test in self._tests if not self._compiled([test])()]
