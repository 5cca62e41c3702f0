"""Saying why `jit` traces a function again. None of this runs on a call that finds its trace."""

from __future__ import annotations

import inspect
import reprlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ngraph.graph.context import building
from ngraph.tracing.module import Module
from ngraph.util import trees
from ngraph.util.logs import jit_logger
from ngraph.util.source import user_line

_MOST_CALLS, _MOST_REASONS, _CALLS_FOR_A_HINT = 16, 6, 4
_CHANGES_FOR_A_HINT = 10
_MODES = {True: "training", False: "eval", None: "inference"}


class Fact(NamedTuple):
    """Facts are compared by `key`, which keeps no module or function alive."""

    key: object
    text: str


# By subject, such as "argument x", and then by aspect, such as "shape".
Facts: TypeAlias = dict[str, dict[str, Fact]]


def shown(x: Any) -> str:
    if isinstance(x, Module) or (callable(x) and not isinstance(x, type)):
        owner = getattr(x, "__self__", x)
        return f"<{getattr(x, '__qualname__', type(x).__name__)} at {id(owner):#x}>"
    return reprlib.repr(x)


def _outline(structure: trees.Structure) -> str:
    if structure.kind is None or structure.kind is type(None):
        return "*" if structure.kind is None else "None"
    parts = list(map(_outline, structure.children[:8])) + ["..."] * (len(structure.children) > 8)
    if structure.kind not in (list, tuple):
        parts[:8] = [f"{key!r}: {part}" for key, part in zip(structure.keys, parts[:8])]
    name = structure.kind.__name__
    name = name if structure.extra is None else f"{name} of {shown(structure.extra)}"
    return f"{name}({', '.join(parts)})"


def _differences(old: Facts, new: Facts) -> Iterator[str]:
    for subject, facts in new.items():
        for aspect, fact in facts.items():
            before = old.get(subject, {}).get(aspect)
            if before is not None and before.key != fact.key:
                change = f" from {before.text} to {fact.text}" * (before.text != fact.text)
                yield f"the {aspect} of {subject} changed{change}"


def _differ_only_in_lengths(old: Facts, new: Facts) -> bool:
    changes = [
        (aspect, before.key, fact.key)
        for subject, facts in new.items()
        for aspect, fact in facts.items()
        if (before := old.get(subject, {}).get(aspect, fact)).key != fact.key
    ]
    return bool(changes) and all(
        aspect == "shape" and isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b)
        for aspect, a, b in changes
    )


class History:
    """The last calls that made a function trace. They are noted even while nothing is logged."""

    def __init__(self, function: Callable[..., Any]) -> None:
        wrapped = inspect.unwrap(function)
        self._name = getattr(wrapped, "__qualname__", type(wrapped).__name__)
        self._calls: deque[Facts] = deque(maxlen=_MOST_CALLS)
        self._has_suggested = False
        self._changes: Counter[str] = Counter()

    def explain(self, facts: Facts, stale: Sequence[Sequence[str]]) -> None:
        """`stale` has, for each trace that is kept for such arguments, why it does not hold."""
        if not self._calls or (logger := jit_logger()) is None:
            return
        # The most similar call says the most. Of equals, `min` takes the first: the latest.
        options = stale or [list(_differences(old, facts)) for old in list(self._calls)]
        fewest = min(reversed(options), key=len)
        reasons = list(dict.fromkeys(fewest))
        if len(reasons) > _MOST_REASONS:
            reasons[_MOST_REASONS:] = [f"and {len(reasons) - _MOST_REASONS} more"]
        lost = "its last trace for such arguments used a placeholder, or has left the cache"
        logger.info(
            "tracing %s again at %s: %s", self._name, user_line(), "; ".join(reasons) or lost
        )

    def add(self, facts: Facts) -> None:
        self._calls.append(facts)

    def suggest_dynamic(self) -> None:
        """Say once that `dynamic` exists, when several traces have differed only in lengths."""
        *earlier, facts = self._calls
        alike = [old for old in earlier if _differ_only_in_lengths(old, facts)]
        if len(alike) + 1 >= _CALLS_FOR_A_HINT and not self._has_suggested:
            self._has_suggested = True
            message = (
                "%s has been compiled for %d shapes, the last at %s. "
                "With ng.jit(..., dynamic=True), one compilation would serve any lengths."
            )
            jit_logger(only_if_heard=False).warning(
                message, self._name, len(alike) + 1, user_line()
            )

    def suggest_arguments(self, changed: Sequence[str]) -> None:
        """Say once for each Python value that it has made the function trace several times."""
        self._changes.update(changed)
        for label in changed:
            if self._changes[label] == _CHANGES_FOR_A_HINT:
                message = (
                    "%s is traced again each time that %s changes, last at %s. "
                    "As an argument, or in an ng.persistent_tensor, it could change at no cost."
                )
                jit_logger(only_if_heard=False).warning(message, self._name, label, user_line())

    def note_transformer(self, transformer: Any) -> None:
        if (logger := jit_logger()) is not None:
            name = transformer.transformer_name or type(transformer).__name__
            message = "compiling %s again at %s: the default transformer changed to another (%s)"
            logger.info(message, self._name, user_line(), name)


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    """What the function calls its first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names[:count], *map(str, range(len(names), count))]


def facts_of(
    function: Callable[..., Any],
    traced: tuple[Sequence[Any], Mapping[str, Any]],
    static: tuple[Mapping[int, Any], Mapping[str, Any]],
    of_leaf: Callable[[Any], dict[str, Fact]],
    of_static: Callable[[Any], dict[str, Fact]],
) -> Facts:
    """All that a trace depends on. The arguments are split into positional ones and keywords."""
    names = argument_names(function, len(traced[0]))
    passed = f"({', '.join([*names, *(f'{name}=' for name in [*traced[1], *static[1]])])})"
    mode = _MODES[building.training]
    facts = {"the call": {"arguments": Fact(passed, passed), "mode": Fact(mode, mode)}}
    for name, tree in [*zip(names, traced[0]), *traced[1].items()]:
        leaves, structure = trees.flatten(tree)
        own = {f"argument '{path}'": of_leaf(x) for path, x in zip(structure.paths(name), leaves)}
        whole = facts[f"argument '{name}'"] = own.pop(f"argument '{name}'", {})
        whole["tree structure"] = Fact(hash(structure), _outline(structure))
        facts |= own
    for name, x in [*((names[n], x) for n, x in static[0].items()), *static[1].items()]:
        facts[f"argument '{name}'"] = of_static(x)
    return facts
