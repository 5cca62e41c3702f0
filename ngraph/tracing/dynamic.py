"""Which lengths of its arguments a function that is jitted with `dynamic` leaves open."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis, name_of
from ngraph.graph.errors import explain
from ngraph.graph.guards import Guards
from ngraph.graph.positions import has_positional, positional_axes
from ngraph.graph.traced_lengths import TracedLength, known, traced
from ngraph.ops.views import axes_or_names
from ngraph.tracing.values import is_python_number, is_tensor, type_of


def dynamic_names(dynamic: Any) -> frozenset[str] | bool:
    if dynamic is None or isinstance(dynamic, bool):
        return bool(dynamic)
    items = [dynamic] if isinstance(dynamic, str | Axis) else dynamic
    if not isinstance(items, list | tuple | set | frozenset | Axes) or not all(
        isinstance(x, str | Axis) for x in items
    ):
        fix = "give True, or the names of axes or of arguments"
        raise ValueError(explain(f"`dynamic` is {dynamic!r}", [], fix))
    return frozenset(map(name_of, items)) or False


def is_integer_scalar(x: Any) -> bool:
    return type(x) is int or isinstance(x, np.integer)


def lengths_of(x: Any, is_named: bool) -> tuple[int, ...]:
    """The lengths that an argument gives. An integer that `dynamic` names is one itself."""
    if type(x) is np.ndarray:
        return tuple(x.shape)
    if is_integer_scalar(x):
        return (int(x),) if is_named else ()
    if is_python_number(x) or not is_tensor(x):
        return ()
    lengths: tuple[int, ...] = type_of(x)[0].lengths
    return lengths


class OpenArguments:
    """The leaves of one call, each with the name of its argument and what `axes` gives for it."""

    def __init__(
        self,
        function: Callable[..., Any],
        names: frozenset[str] | bool,
        leaves: Sequence[Any],
        owners: Sequence[str],
        given_axes: Sequence[Any],
    ) -> None:
        chosen = frozenset() if isinstance(names, bool) else names
        lengths = [lengths_of(x, owner in chosen) for x, owner in zip(leaves, owners)]
        positions = iter(range(sum(map(len, lengths))))
        groups = [[next(positions) for _ in own] for own in lengths]
        self.guards = Guards([n for own in lengths for n in own], groups)
        # For each leaf, its open axes, or the open length that stands for it, or None.
        self.stand_ins: list[Any] = []
        # What to call each length in the log.
        self.labels: list[str] = []
        unknown = set(chosen - _parameter_names(function) - set(owners))
        for x, owner, given, group in zip(leaves, owners, given_axes, groups):
            own = [traced(self.guards.start(n), self.guards) for n in group]
            if not group or is_integer_scalar(x):
                # Even 0 and 1 stay lengths, as a plain integer would be traced as a tensor.
                self.stand_ins += [
                    TracedLength(self.guards.start(n), self.guards) for n in group
                ] or [None]
                self.labels += [f"argument '{owner}'"] * len(own)
                continue
            axes = type_of(x)[0]
            axis_names = list(_names_for(axes, given))
            unknown -= set(axis_names)
            if names is not True and owner not in chosen:
                own = [n if name in chosen else known(n) for n, name in zip(own, axis_names)]
            is_positional = has_positional(axes)
            self.stand_ins.append(
                positional_axes(own) if is_positional else Axes(map(Axis, own, axes.names))
            )
            self.labels += [
                f"{f'axis {name!r}' if name else f'dim {dim}'} of argument '{owner}'"
                for dim, name in enumerate(axis_names)
            ]
        if unknown:
            problem = f"`dynamic` has {min(unknown)!r}, but no axis or argument is called so"
            raise ValueError(explain(problem, [], "name the arrays' axes with `axes`"))

    def objection(self, lengths: Sequence[int]) -> str:
        """Why the guards do not admit a call with these lengths."""
        positions, source = self.guards.objection(lengths)
        changes = " and ".join(
            f"{self.labels[n]} is {lengths[n]} (it was {self.guards.given[n]})" for n in positions
        )
        if source is None:
            return f"{changes}, and lengths of 0 and 1 are compiled by themselves"
        return f"{changes}, and this line asked about that: {source.quoted()}"


def _names_for(axes: Axes, given: Any) -> Iterator[str | None]:
    names = axes if given is None else axes_or_names(given)
    if len(names) != len(axes) or names.is_equal_set(axes):
        names = axes
    return (None if has_positional(Axes(axis)) else axis.name for axis in names)


def _parameter_names(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set()
