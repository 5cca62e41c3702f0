"""A computation whose parameters have axes without a length. Each call's arguments bind those."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from threading import RLock
from typing import Any, TypeVar

from ngraph.graph.axes import Axis, DerivedAxis, lengths_bound
from ngraph.graph.computation import ComputationOp
from ngraph.graph.errors import axes_error
from ngraph.graph.guards import USUAL_LENGTH, Guards
from ngraph.graph.op import Op, ancestors
from ngraph.graph.outdated import Outdated
from ngraph.graph.storage import as_array
from ngraph.graph.traced_lengths import traced
from ngraph.ir import Program
from ngraph.transformers.arguments import Parameter
from ngraph.transformers.computation import Computation
from ngraph.transformers.executable import Executable
from ngraph.transformers.explanation import Explanation
from ngraph.transformers.profile import Profile
from ngraph.util.caches import caches
from ngraph.util.device_arrays import is_on_gpu, shape_and_dtype
from ngraph.util.logs import jit_logger

T = TypeVar("T")
_MOST_VARIANTS = 64


def _is_open(axis: Axis) -> bool:
    return axis.length is None and not isinstance(axis, DerivedAxis)


class OpenAxes:
    """The axes of a computation's placeholders that have no length, by name."""

    def __init__(self, computation: ComputationOp) -> None:
        fed = [x for x in computation.parameters if x.is_placeholder]
        groups = [sorted(filter(_is_open, x.axes), key=lambda a: not a.is_batch) for x in fed]
        self.names = list(dict.fromkeys(axis.name for group in groups for axis in group))
        self._groups = [[self.names.index(axis.name) for axis in group] for group in groups]

    def lowered(self, given: Sequence[int], lower: Callable[[Guards], T]) -> tuple[Guards, T]:
        """What `lower` gives while the axes have open lengths, with `given` as the example."""
        guards = Guards(given, self._groups)
        lengths = [traced(guards.start(n), guards) for n in range(len(given))]
        with lengths_bound(dict(zip(self.names, lengths))):
            return guards, lower(guards)

    @property
    def usual(self) -> list[int]:
        return [USUAL_LENGTH] * len(self.names)


class OpenComputation(Computation):
    """It compiles at its first call, and again for lengths that the guards so far do not admit."""

    def __init__(
        self,
        computation: ComputationOp,
        axes: OpenAxes,
        compile: Callable[[Guards], Computation],
        lock: RLock,
    ) -> None:
        self.computation_op, self._axes, self._compile = computation, axes, compile
        self._lock = lock
        self._variants: list[tuple[Guards, Computation]] = []
        self._latest: Computation | None = None
        self._places = [
            [(dim, axes.names.index(a.name)) for dim, a in enumerate(x.axes) if _is_open(a)]
            for x in computation.parameters
        ]
        self._as_made = self._all_axes()
        self._is_whole = all(
            len(places) == x.axes.lengths.count(None)
            for x, places in zip(computation.parameters, self._places)
        )
        caches.add(self)

    def clear_cache(self) -> None:
        self._variants, self._latest = [], None

    def _writes(self, storage: Op) -> bool:
        return any(variant._writes(storage) for _, variant in self._variants)

    def _all_axes(self) -> dict[Op, tuple[Any, ...]]:
        ops = ancestors([*self.computation_op.inputs, *self.computation_op.parameters])
        return {op: (op.axes.names, op.axes.lengths) for op in ops}

    def _some_variant(self) -> Computation:
        return self._latest or self._variant(tuple(self._axes.usual))[0]

    @property
    def program(self) -> Program:  # type: ignore[override]
        """That of the latest call."""
        return self._some_variant().program

    @property
    def executable(self) -> Executable:  # type: ignore[override]
        """That of the latest call."""
        return self._some_variant().executable

    def _lengths_in(self, args: Sequence[Any]) -> tuple[tuple[int, ...], bool]:
        """The length of each open axis, and whether every argument has all its open axes."""
        found: dict[int, tuple[int, Op]] = {}
        is_whole = self._is_whole
        for op, places, value in zip(self.computation_op.parameters, self._places, args):
            shape = _shape_along(op, value) if places else ()
            for dim, position in places:
                if (length := shape[dim]) is None:
                    is_whole = False
                elif (first := found.setdefault(position, (length, op)))[0] != length:
                    raise axes_error(
                        f"axis {self._axes.names[position]!r} is {first[0]} long in the value "
                        f"for {first[1].name}, but {length} in that for {op.name}",
                        [first[1], op],
                        "give values that agree, or give the placeholders different axes",
                    )
        for position, name in enumerate(self._axes.names):
            if position not in found:
                fix = "give an array that has this axis, or set its `length` before compiling"
                raise axes_error(f"no value gives axis {name!r} a length", [], fix)
        return tuple([found[n][0] for n in range(len(found))]), is_whole

    def _variant(self, given: tuple[int, ...]) -> tuple[Computation, tuple[int, ...]]:
        with self._lock:
            for guards, variant in self._variants:
                if (lengths := guards.admit(given)) is not None:
                    return variant, lengths
            self._require_as_made()
            if self._variants and (logger := jit_logger()):
                positions, source = self._variants[-1][0].objection(given)
                axes = ", ".join(f"{self._axes.names[n]}={given[n]}" for n in positions)
                asked = f", which {source} asked about" if source else ""
                logger.info("compiling %s again for %s%s", self.computation_op.name, axes, asked)
            guards, variant = self._axes.lowered(given, self._compile)
            self._variants = [*self._variants[1 - _MOST_VARIANTS :], (guards, variant)]
            return variant, tuple(guards.example)

    def _require_as_made(self) -> None:
        for op, axes in self._all_axes().items():
            if axes != self._as_made[op]:
                raise axes_error(
                    "these lengths need another compilation, but an axis has been resized or "
                    "renamed since the computation was made",
                    [op],
                    "make the computation again",
                )

    def _prepared(self, args: Sequence[Any]) -> tuple[Computation, Sequence[Any]]:
        """The variant for `args`, and what to call it with."""
        given, is_whole = self._lengths_in(args)
        if not is_whole:
            with lengths_bound(dict(zip(self._axes.names, given))):
                args = [
                    Parameter(op).coerce(x) for op, x in zip(self.computation_op.parameters, args)
                ]
        variant, lengths = self._variant(given)
        self._latest = variant
        return variant, [*args, lengths] if variant.program.symbols else args

    def __call__(self, *args: Any, feed_dict: Mapping[Op, Any] | None = None) -> Any:
        if feed_dict is not None or len(args) != len(self._places):
            args = self._in_order(args, feed_dict)
        if self._outdated != Outdated.changes:
            self._report_changes()
        variant, arguments = self._prepared(args)
        return variant(*arguments)

    def profile(self, *args: Any, repeats: int = 20) -> Profile:
        """As for any computation, but `args` are needed to give the lengths."""
        if len(args) != len(self._places):
            self._in_order(args, None)
        variant, arguments = self._prepared(args)
        return variant.profile(*arguments, repeats=repeats)

    def explain(self, *args: Any, html: str | os.PathLike[str] | None = None) -> Explanation:
        """As for any computation. Without `args`, it shows the code of the latest call."""
        if args and len(args) != len(self._places):
            self._in_order(args, None)
        variant, arguments = self._prepared(args) if args else (self._some_variant(), ())
        return variant.explain(*arguments, html=html)


def _shape_along(op: Op, value: Any) -> Sequence[int | None]:
    """The length that `value` has for each axis of `op`, if any."""
    shape = shape_and_dtype(value)[0] if is_on_gpu(value) else getattr(value, "shape", None)
    shape = as_array(value, f"the value for {op.name}").shape if shape is None else tuple(shape)
    if isinstance(names := getattr(value, "dims", None), tuple):
        return [dict(zip(names, shape)).get(name) for name in op.axes.names]
    if len(shape) > op.ndim:
        problem = f"the value for {op.name} has the shape {shape}"
        raise axes_error(problem, [op], "give an array with one dimension for each axis")
    return (None,) * (op.ndim - len(shape)) + shape
