"""Named axes. An axis is known by its name; its length may be given late."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self, TypeAlias, overload
from weakref import WeakValueDictionary

from ngraph.graph.context import building, overriding
from ngraph.graph.traced_lengths import settled
from ngraph.ir.lengths import Length, Positions

__all__ = [
    "Axes",
    "AxesMap",
    "Axis",
    "DuplicateAxisNames",
    "FlattenedAxis",
    "IncompatibleAxesError",
    "UnmatchedAxesError",
    "make_axes",
    "make_axis",
    "slice_axis",
]

_serials = itertools.count()
# Names of the fresh form that came from a user, or from another process.
_taken: set[str] = set()


def _fresh_name() -> str:
    return next(name for n in _serials if (name := f"Axis_{n}") not in _taken)


class IncompatibleAxesError(ValueError):
    """The axes of an op's operands do not fit together."""


class UnmatchedAxesError(IncompatibleAxesError):
    """Neither operand's axes include the other's."""


class DuplicateAxisNames(ValueError):
    """Several axes would have one name. `duplicate_axis_names` is `{name: {sources}}`."""

    def __init__(self, message: str, duplicate_axis_names: Mapping[str, set[str]]) -> None:
        super().__init__(message)
        self.duplicate_axis_names = dict(duplicate_axis_names)


class Axis:
    """A dimension of a tensor. Axes are equal when their names are, whatever their lengths."""

    is_flattened = False
    _length: int | None = None
    # A function that `jit` has traced with this is traced again when one of these changes.
    _followed_attributes = "_length", "name"

    def __init__(
        self, length: int | None = None, name: str | None = None, docstring: str | None = None
    ) -> None:
        # The axes whose lengths follow this one's, by id because equal axes may be distinct.
        self._followers: WeakValueDictionary[int, DerivedAxis] | None = None
        if name is None:
            self._name = _fresh_name()
        else:
            self.name = name
        self.length = length
        if docstring is not None:
            self.__doc__ = docstring

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"an axis name must be a string, not {name!r}")
        if name.startswith("Axis_"):
            _taken.add(name)
        self._name = name

    @property
    def length(self) -> int | None:
        if self._length is None and building.open_axes is not None:
            return self._bound_length(building.open_axes)
        return self._length

    @length.setter
    def length(self, length: int | None) -> None:
        if isinstance(length, Length) and length >= 0:
            length = settled(length)
        elif length is not None:
            whole = isinstance(length, float) and float(length).is_integer()
            if not (whole or hasattr(length, "__index__")) or length < 0:
                raise ValueError(
                    f"the length of axis {self.name!r} must be a whole number from 0 up, "
                    f"not {length!r}"
                )
            length = int(length)
        self._length = length
        self._update_followers()

    def _bound_length(self, bound: dict[Any, Any]) -> int | None:
        return bound.get(self.name)

    def _update_followers(self) -> None:
        stale = [self]
        while stale:
            followers = stale.pop()._followers
            stale += [axis for axis in list((followers or {}).values()) if axis._follow()]

    def named(self, name: str) -> Self:
        """Rename this axis and return it."""
        self.name = name
        return self

    @property
    def is_batch(self) -> bool:
        return self.name == "N"

    @property
    def is_recurrent(self) -> bool:
        return self.name == "REC"

    @property
    def is_channel(self) -> bool:
        return self.name == "C"

    def __len__(self) -> int:
        return length_of(self)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Axis, (self.length, self.name)

    def __add__(self, other: AxesLike) -> Axes:
        return Axes(self) + other

    def __sub__(self, other: AxesLike) -> Axes:
        return Axes(self) - other

    def __or__(self, other: AxesLike) -> Axes:
        return Axes(self) | other

    def __and__(self, other: AxesLike) -> Axes:
        return Axes(self) & other

    def __repr__(self) -> str:
        return f"{self.name}={'?' if self.length is None else repr(self.length)}"


AxesLike: TypeAlias = Axis | Iterable[Any] | None


class DerivedAxis(Axis):
    """An axis whose length is `rule` of the lengths of `sources`, whenever those are set.

    Given an axis for `name`, it also follows that axis's name until it is renamed itself.
    """

    def __init__(
        self, name: Axis | str, sources: Sequence[Axis], rule: Callable[..., int] = operator.pos
    ) -> None:
        self._followers = None
        self._namesake: Axis | str = name
        if isinstance(name, DerivedAxis) and isinstance(name._namesake, Axis):
            self._namesake = name._namesake
        self._sources = tuple(sources)
        self._rule = rule
        for source in self._sources:
            if source._followers is None:
                source._followers = WeakValueDictionary()
            source._followers[id(self)] = self
        self._follow()

    def _follow(self) -> bool:
        """Work the length out again, and say whether it changed."""
        lengths = [source._length for source in self._sources]
        previous, self._length = self._length, None if None in lengths else self._rule(*lengths)
        return self._length != previous

    def _bound_length(self, bound: dict[Any, Any]) -> int | None:
        if id(self) not in bound:
            lengths = [source.length for source in self._sources]
            # The axis is kept, so that no other takes its id.
            bound[id(self)] = None if None in lengths else self._rule(*lengths), self
        length: int | None = bound[id(self)][0]
        return length

    @property
    def name(self) -> str:
        return self._namesake if isinstance(self._namesake, str) else self._namesake.name

    @name.setter
    def name(self, name: str) -> None:
        self._namesake = name


class FlattenedAxis(DerivedAxis):
    """Several axes merged in row-major order. It equals another with equal parts."""

    is_flattened = True

    def __init__(self, axes: AxesLike) -> None:
        self.axes = make_axes(axes)
        super().__init__("", self.axes, lambda *lengths: math.prod(lengths))

    def __reduce__(self) -> tuple[Any, ...]:
        return FlattenedAxis, (self.axes,), {"_namesake": self._namesake}

    @property
    def name(self) -> str:
        return str(self._namesake) or f"({', '.join(self.axes.names)})"

    @name.setter
    def name(self, name: str) -> None:
        self._namesake = name


def _as_axis(item: object) -> Axis:
    if isinstance(item, Axis):
        return item
    if isinstance(item, Iterable) and not isinstance(item, str | bytes):
        return FlattenedAxis(item)
    raise ValueError(f"expected an Axis, not {item!r}\nFix: make one with ng.make_axis.")


class Axes(Sequence[Axis]):
    """An immutable sequence of axes with distinct names."""

    __slots__ = _followed_attributes = ("_axes",)

    def __init__(self, axes: AxesLike = ()) -> None:
        if axes is None:
            axes = ()
        elif isinstance(axes, Mapping):
            axes = [Axis(length, name) for name, length in axes.items()]
        elif isinstance(axes, str) or not isinstance(axes, Iterable):
            axes = [axes]
        self._axes = tuple(map(_as_axis, axes))
        names = self.names
        if len(set(names)) < len(names):
            repeated = {name: {name} for name in names if names.count(name) > 1}
            raise DuplicateAxisNames(
                f"axis names must be distinct, but these repeat: {', '.join(map(repr, repeated))}"
                "\nFix: give one axis of each pair another name.",
                repeated,
            )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple([axis.name for axis in self._axes])

    @property
    def lengths(self) -> tuple[Any, ...]:
        """Each axis's length, or None where it has none yet."""
        return tuple([axis.length for axis in self._axes])

    @property
    def full_lengths(self) -> tuple[Any, ...]:
        """`lengths`, with a nested tuple for each flattened axis."""
        return tuple(
            axis.axes.full_lengths if isinstance(axis, FlattenedAxis) else axis.length
            for axis in self
        )

    @property
    def size(self) -> int:
        return math.prod(map(length_of, self))

    def __len__(self) -> int:
        return len(self._axes)

    def __iter__(self) -> Iterator[Axis]:
        return iter(self._axes)

    def __contains__(self, axis: object) -> bool:
        return axis in self._axes

    @overload
    def __getitem__(self, item: int) -> Axis: ...
    @overload
    def __getitem__(self, item: slice) -> Axes: ...
    def __getitem__(self, item: int | slice) -> Axis | Axes:
        return Axes(self._axes[item]) if isinstance(item, slice) else self._axes[item]

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        if value not in self._axes[start:stop]:
            raise ValueError(f"axis {value} is not among {self}")
        return self._axes.index(value, start)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list | tuple):
            return self._axes == tuple(other)
        return isinstance(other, Axes) and self._axes == other._axes

    def __hash__(self) -> int:
        return hash(self._axes)

    def __add__(self, other: AxesLike) -> Axes:
        return Axes([*self, *make_axes(other)])

    def __radd__(self, other: AxesLike) -> Axes:
        return make_axes(other) + self

    def __sub__(self, other: AxesLike) -> Axes:
        names = make_axes(other).names
        return Axes([axis for axis in self if axis.name not in names])

    def __or__(self, other: AxesLike) -> Axes:
        return self + (make_axes(other) - self)

    def __and__(self, other: AxesLike) -> Axes:
        names = make_axes(other).names
        return Axes([axis for axis in self if axis.name in names])

    def is_sub_set(self, other: AxesLike) -> bool:
        return set(self.names) <= set(make_axes(other).names)

    def is_super_set(self, other: AxesLike) -> bool:
        return make_axes(other).is_sub_set(self)

    def is_equal_set(self, other: AxesLike) -> bool:
        return set(self.names) == set(make_axes(other).names)

    def is_not_equal_set(self, other: AxesLike) -> bool:
        return not self.is_equal_set(other)

    def find_by_name(self, name: str) -> Axes:
        return Axes([axis for axis in self if axis.name == name])

    def get_by_names(self, *names: str) -> Axis | tuple[Axis, ...]:
        by_name = dict(zip(self.names, self))
        for name in names:
            if name not in by_name:
                raise ValueError(f"there is no axis {name!r} among {self}")
        picked: Axis | tuple[Axis, ...] = operator.itemgetter(*names)(by_name)
        return picked

    def batch_axis(self) -> Axis | None:
        return next((axis for axis in self if axis.is_batch), None)

    def recurrent_axis(self) -> Axis | None:
        return next((axis for axis in self if axis.is_recurrent), None)

    def channel_axis(self) -> Axis | None:
        return next((axis for axis in self if axis.is_channel), None)

    def batch_axes(self) -> Axes | None:
        return self.find_by_name("N") or None

    def sample_axes(self) -> Axes:
        return self - self.batch_axis()

    def feature_axes(self) -> Axes:
        return self.sample_axes() - self.recurrent_axis()

    def spatial_axes(self) -> Axes:
        return self.feature_axes() - self.channel_axis()

    def set_shape(self, shape: Sequence[int]) -> None:
        if len(shape) != len(self):
            raise ValueError(f"cannot give the {len(self)} axes {self} the shape {tuple(shape)}")
        for axis, length in zip(self, shape):
            axis.length = length

    def flatten(self, force: bool = False) -> Axis:
        return self[0] if len(self) == 1 and not force else FlattenedAxis(self)

    def __repr__(self) -> str:
        return repr(list(self._axes))


class AxesMap(Mapping[str, str]):
    """A read-only mapping from old axis names to new ones."""

    def __init__(self, mapping: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = ()) -> None:
        self._names = {name_of(old): name_of(new) for old, new in dict(mapping).items()}
        sources: dict[str, set[str]] = {}
        for old, new in self._names.items():
            sources.setdefault(new, set()).add(old)
        clashes = {new: olds for new, olds in sources.items() if len(olds) > 1}
        if clashes:
            listed = "; ".join(f"{sorted(olds)} to {new!r}" for new, olds in clashes.items())
            raise DuplicateAxisNames(f"cannot map {listed}", clashes)

    def __getitem__(self, name: str) -> str:
        return self._names[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def map_axes(self, axes: AxesLike) -> Axes:
        return Axes([self._map_axis(axis) for axis in make_axes(axes)])

    def _map_axis(self, axis: Axis) -> Axis:
        if axis.name in self:
            return DerivedAxis(self[axis.name], [axis])
        return FlattenedAxis(self.map_axes(axis.axes)) if isinstance(axis, FlattenedAxis) else axis

    def invert(self) -> AxesMap:
        return AxesMap({new: old for old, new in self.items()})

    def __repr__(self) -> str:
        return f"AxesMap({self._names})"


def length_of(axis: Axis) -> int:
    """Unlike `len`, which has to give a Python integer, this keeps an open length open."""
    if (length := axis.length) is None:
        raise IncompatibleAxesError(
            f"axis {axis.name!r} has no length yet\nFix: set its `length` first."
        )
    return length


def lengths_bound(lengths: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Inside, for this thread, axes that have no length take the one of their name."""
    return overriding(open_axes=dict(lengths))


def name_of(axis: Axis | str) -> str:
    return axis if isinstance(axis, str) else _as_axis(axis).name


def make_axis(
    length: int | None = None, name: str | None = None, docstring: str | None = None
) -> Axis:
    """A new axis. Without a name it gets a fresh one."""
    return Axis(length, name, docstring)


def make_axes(axes: AxesLike = ()) -> Axes:
    """`Axes` from None, one axis, an iterable of axes or a `{name: length}` dict."""
    return axes if isinstance(axes, Axes) else Axes(axes)


def sliced(axis: Axis, picks: slice) -> Axis:
    return DerivedAxis(axis, [axis], lambda length: Positions.sliced(length, picks).length)


def slice_axis(axis: Axis, s: slice) -> Axis:
    """An axis of the same name, with the length of the slice `s`."""
    if s.step not in (None, 1, -1):
        raise ValueError(f"slice_axis takes a step of 1 or -1, not {s.step}")
    return sliced(axis, s)
