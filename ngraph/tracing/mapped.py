"""The axis that `vmap` and `scan` run along: taking it off arguments, and adding it to results."""

from collections.abc import Sequence
from typing import Any

from ngraph.autodiff.batching import leading
from ngraph.graph.axes import Axes, Axis, DerivedAxis, make_axis
from ngraph.graph.bodies import parameter
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named, has_positional, positional_axes
from ngraph.ops.alignment import axes_at
from ngraph.ops.elementwise.base import cast
from ngraph.ops.slicing import stack_along, tensor_slice
from ngraph.ops.views import broadcast, cast_axes, find_axes, positional, relabel


class Mapped:
    """Arguments, each with the axis or the position to run along. `length` may stand for them."""

    def __init__(
        self, verb: str, ops: list[Op], along: list[Any], length: Axis | int | None = None
    ) -> None:
        self._verb = verb
        owns = [self._find(x, where) for x, where in zip(ops, along)]
        given = [] if length is None else [length]
        sources = owns + [n if isinstance(n, Axis) else Axis(n, "") for n in given]
        known = [axis for axis in sources if axis.length is not None]
        if any(axis.length != known[0].length for axis in known):
            lengths = dict.fromkeys(axis.length for axis in known)
            problem = f"cannot {verb} over unequal lengths: {' and '.join(map(str, lengths))}"
            raise axes_error(problem, ops, "make the lengths equal")
        self.axis = InternalAxis((known or sources)[0])
        named = [axis for axis in sources if axis.name and has_named(Axes(axis))]
        self._is_named = bool(named)
        self._name = DerivedAxis(named[0] if named else make_axis(), [self.axis])
        # Each argument with `axis` first, and an op that stands for one position of it.
        self.wholes: list[Op] = []
        self.parts: list[Op] = []
        for x, own in zip(ops, owns):
            rest = x.axes - own
            axes = positional_axes(rest.lengths) if x.is_positional else rest
            self.wholes.append(cast_axes(leading(x, own), self.axis + axes))
            self.parts.append(parameter(x, axes))

    def _find(self, x: Op, where: Any) -> Axis:
        if isinstance(where, Axis | str):
            return find_axes(self._verb, x, where)[0]
        if not x.axes:
            raise axes_error(
                f"cannot {self._verb} over a scalar", [x], "give it an axis, or share it"
            )
        [axis] = axes_at(self._verb, x, [where])
        return axis

    def parts_at(self, position: int) -> list[Op]:
        """What `parts` stand for at one position."""
        pieces = []
        for whole, part in zip(self.wholes, self.parts):
            pieces.append(tensor_slice(whole, [position, *[slice(None)] * part.ndim]))
            pieces[-1].is_positional = part.is_positional
        return pieces

    def stacked(self, ys: Sequence[Op]) -> Op:
        """One op for each position, along `axis`."""
        axes, dtype = ys[0].axes, min(ys, key=lambda y: y.is_weak).dtype
        ys = [cast(y, dtype) if y.is_weak else y for y in ys]
        own = Axes(map(InternalAxis, axes))
        whole = stack_along([relabel(y, axes, own) for y in ys], self.axis, 0)
        return relabel(whole, own, axes)

    def restored(self, y: Op, where: Any = 0) -> Op:
        """A result as the user sees it, with the axis at the position `where`, or named so."""
        rest, name = y.axes - self.axis, self._name
        if isinstance(where, Axis | str):
            if has_positional(rest):
                problem = f"cannot name the new axis {where}: named and positional axes do not mix"
                raise axes_error(problem, [y], "name the others with ng.cast_axes")
            where, name = 0, DerivedAxis(where, [self.axis])
        if not (hasattr(where, "__index__") and -len(rest) - 1 <= where <= len(rest)):
            raise axes_error(f"a result has no position {where!r}", [y], "give a smaller out_axes")
        place = where % (len(rest) + 1)
        y = broadcast(y, rest[:place] + self.axis + rest[place:])
        if has_named(rest) or (not rest and (self._is_named or name is not self._name)):
            return relabel(y, self.axis, name)
        return positional(y)
