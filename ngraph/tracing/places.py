"""Where Python keeps a value, and a quick test of whether many such places still hold theirs."""

from __future__ import annotations

import contextlib
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ngraph.util.sameness import PLAIN, is_a, is_same

MISSING: Any = object()
# How to read each kind of place, from its holder and its key.
ATTRIBUTE, ITEM = "getattr({holder}, {key}, MISSING)", "{holder}[{key}]"
CELL, CONTENTS, LENGTH = "{holder}.cell_contents", "{holder}", "len({holder})"
BYTES, SAMPLE = "{holder}.tobytes()", "{holder}.flat[::{key}].tobytes()"
METHOD, ENTRY = "getattr({holder}, {key}).__func__", "{holder}.get({key}, MISSING)"
_READERS = {
    kind: eval(
        f"lambda holder, key: {kind.format(holder='holder', key='key')}", {"MISSING": MISSING}
    )
    for kind in (ATTRIBUTE, ITEM, CELL, CONTENTS, LENGTH, BYTES, SAMPLE, METHOD, ENTRY)
}


def plain_copy(container: Any) -> Any:
    """A subclass may refuse to be copied, or have iteration do more than that."""
    if isinstance(container, dict):
        return dict(dict.items(container))
    kinds: tuple[Any, ...] = list, tuple, set, deque
    return next(kind(kind.__iter__(container)) for kind in kinds if isinstance(container, kind))


def _has_items(container: Any, old: Any) -> bool:
    if isinstance(old, set):
        return bool(container == old)
    now = plain_copy(container)
    is_alike = is_same(tuple(now), tuple(old))
    return is_alike and (type(old) is not dict or is_same((*now.values(),), (*old.values(),)))


def _has_own_equality(x: Any) -> bool:
    """Two layers that are dataclasses may be equal, and yet hold different weights."""
    return not is_a(x, (*PLAIN, list, dict, tuple, set, type(None))) and (
        type(x).__eq__ is not object.__eq__  # type: ignore[comparison-overlap]
    )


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
        except (AttributeError, LookupError, ValueError):
            return MISSING
        return plain_copy(value) if self.kind is CONTENTS else value

    def has(self, value: Any) -> bool:
        if self.kind is CONTENTS:
            return _has_items(self.holder, value)
        return is_same(self.read(), value)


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
        self._scope: dict[str, Any] = {"MISSING": MISSING, "is_same": is_same, "has": _has_items}
        self._tests = [(x.label, self._test(x, n)) for n, x in enumerate(places)]
        self.holds = self._compiled([test for _, test in self._tests])

    def _test(self, place: Place, n: int) -> str:
        holder = _named(place.holder, f"holder{n}", self._scope)
        if not holder.endswith("()"):
            return self._comparison(place, holder, n)
        # A holder may have lived only in the trace. If it was replaced, another place says so.
        return f"((h := {holder}) is None or {self._comparison(place, 'h', n)})"

    def _comparison(self, place: Place, holder: str, n: int) -> str:
        scope, value = self._scope, place.read()
        scope[f"key{n}"] = place.key
        now = place.kind.format(holder=holder, key=f"key{n}")
        if place.kind in (CONTENTS, BYTES, SAMPLE):
            scope[f"old{n}"] = value
            items = value.values() if isinstance(value, dict) else value
            if place.kind is CONTENTS and any(map(_has_own_equality, items)):
                return f"has({now}, old{n})"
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
