"""The interface that a back end implements."""

from __future__ import annotations

import copy
import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import overriding
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.guards import Guards
from ngraph.graph.lowering import Lowered, lower
from ngraph.graph.op import Op, ancestors, next_serial
from ngraph.graph.rules import shape_of
from ngraph.graph.storage import AssignableTensorOp, is_state
from ngraph.ir import Program
from ngraph.ir.passes import STANDARD_PASSES, Pass, run_passes
from ngraph.ir.passes.substitute import at_lengths
from ngraph.transformers import plugins, stale
from ngraph.transformers.arguments import Parameter
from ngraph.transformers.computation import Computation
from ngraph.transformers.executable import Cell, Executable
from ngraph.transformers.explanation import Explanation, after_each
from ngraph.transformers.open_axes import OpenAxes, OpenComputation
from ngraph.transformers.per_length import PerLength
from ngraph.transformers.writes import holders, stamp_for, writers
from ngraph.util import checks, forks
from ngraph.util.collector import collector_paused
from ngraph.util.dtypes import Array, from_pairs, is_complex, stored_type, to_pairs
from ngraph.util.settable import Settable


class _Chosen(threading.local):
    transformer: Transformer | None = None


chosen = _Chosen()
_serials = itertools.count()


class Transformer(Settable):
    """The base of all back ends. A subclass sets `transformer_name` and implements `compile`.

    With `check_finite`, a step whose results or new state are not finite raises `NotFiniteError`.
    """

    transformer_name: ClassVar[str | None] = None
    # Whether `compile` takes programs with open lengths. If not, it gets one for each call's.
    takes_open_lengths: ClassVar[bool] = False
    registered: ClassVar[dict[str, type[Transformer]]] = plugins.registered
    # How often any transformer has written some storage for its first time.
    _first_writes: ClassVar[int] = 0
    # The attributes that compiled code depends on, and how often one has changed.
    _settings: ClassVar[tuple[str, ...]] = "check_finite", "passes"
    _revision = 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name := cls.__dict__.get("transformer_name"):
            Transformer.registered[name] = cls

    def __init__(self, check_finite: bool = False) -> None:
        self.check_finite = checks.flag("check_finite", check_finite)
        self.passes: Sequence[Pass] = STANDARD_PASSES
        self._cells: WeakKeyDictionary[Op, Cell] = WeakKeyDictionary()
        self._lock = forks.lock(forks.STORAGE)
        self._serial = next(_serials)

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            if name == "passes" and isinstance(value, bool):
                raise ValueError(f"`passes` is a sequence, not {value}; give () to run none")
            old = getattr(self, name, value) if name in self._settings else value
            super().__setattr__(name, value)
            if old is not value and old != value and "_serial" in vars(self):
                self._revision += 1
                stale.mark(f"the transformer's `{name}`", lambda x: x._owner == self._serial)

    def compile(self, program: Program) -> Executable:
        """Make `program` runnable, or raise `MemoryError` if it would not fit."""
        raise NotImplementedError(f"{type(self).__name__} does not implement `compile`")

    def describe(self, program: Program) -> list[tuple[str, str]]:
        """Headings and texts that show what `compile` makes of `program`."""
        return []

    @classmethod
    def without_device(cls) -> Self | None:
        """If the back end can `explain` where it cannot run, a transformer for that alone."""
        return None

    def explain(self, computation: ComputationOp) -> Explanation:
        """As `Computation.explain`, but nothing is compiled or allocated."""
        lowered = functools.partial(self._lowered, computation, self.check_finite)
        axes = OpenAxes(_require_computation(computation))
        return self._explained(
            (axes.lowered(axes.usual, lowered)[1] if axes.names else lowered()).program
        )

    def _explained(self, program: Program) -> Explanation:
        if program.symbols and not self.takes_open_lengths:
            program = at_lengths(program, {x.position: x.typical for x in program.symbols})
        sections, last = after_each(self.passes, program)
        first = "Tensor IR as lowered", str(program.function)
        return Explanation([first, *sections, *self.describe(last)])

    def _lowered(
        self, computation: ComputationOp, is_checked: bool, guards: Guards | None = None
    ) -> Lowered:
        lowered = lower(computation, guards)
        if not is_checked:
            return lowered
        from ngraph.transformers.finite.finder import guarded

        return Lowered(guarded(lowered.program), lowered.state)

    def add_computation(self, computation: ComputationOp) -> Computation:
        """Compile `computation`, with axis names and lengths as they are now.

        An axis of a placeholder that has no length is open: each call's arguments give it one.
        """
        axes = OpenAxes(_require_computation(computation))
        compiled = functools.partial(self._compiled, computation, self.check_finite)
        result = self._opened(computation, axes, compiled) if axes.names else compiled()
        result._owner = self._serial
        stale.held.add(result)
        return result

    def _opened(self, computation: ComputationOp, axes: OpenAxes, compiled: Any) -> Computation:
        for storage in filter(is_state, ancestors([*computation.inputs, *computation.parameters])):
            if lacking := [axis.name for axis in storage.axes if axis.length is None]:
                raise axes_error(
                    f"axis {lacking[0]!r} has no length, and storage cannot follow that of a call",
                    [storage],
                    "set its `length`, or keep nothing along it, as recurrent layers do not with "
                    "`reset_cells=True`",
                )
        return OpenComputation(computation, axes, compiled, self._lock)

    def _executable(self, program: Program, state: Sequence[Op], is_variant: bool) -> Executable:
        """`compile`, for a back end that keeps layouts. A variant is one for some open lengths."""
        return self.compile(program)

    @collector_paused()
    def _compiled(
        self, computation: ComputationOp, is_checked: bool, guards: Guards | None = None
    ) -> Computation:
        lowered = self._lowered(computation, is_checked, guards)
        # A computation keeps these settings, but must not keep all the storage alive.
        settings = copy.copy(self)
        settings._cells = WeakKeyDictionary()
        executable: Executable
        if lowered.program.symbols and not self.takes_open_lengths:
            program = lowered.program
            executable = PerLength(program, lambda x: self.compile(run_passes(x, settings.passes)))
        else:
            program = run_passes(lowered.program, self.passes)
            executable = self._executable(program, lowered.state, guards is not None)
        if is_checked:
            from ngraph.transformers.finite.finder import checked

            executable = checked(executable, computation, settings, guards)
        with self._lock:
            cells = [self._cell(storage) for storage in lowered.state]
            written = [lowered.state[n] for n in program.written]
            note = functools.partial(_note_writes, self._serial, written)
            stamp = stamp_for(written)
            hooks = dict.fromkeys(filter(None, (x._before_first_use for x in written)))
            before = [functools.partial(hook, self, lowered.state) for hook in hooks]
            explained = functools.partial(settings._explained, lowered.program)
            return Computation(
                computation, program, executable, cells, self._lock, note, before, explained, stamp
            )

    def computation(self, results: Any, *parameters: Any) -> Computation:
        """`add_computation(ng.computation(results, *parameters))`."""
        return self.add_computation(ComputationOp(results, *parameters))

    def _cell(self, storage: Op) -> Cell:
        if not is_state(storage):
            raise value_error(
                f"{storage!r} is not kept between calls",
                [],
                "give a variable or a persistent tensor",
            )
        assert isinstance(storage, AssignableTensorOp)
        if storage not in self._cells:
            first = storage._initializer
            # A first value may well be infinite.
            array = (
                storage.initial_array()
                if first is None
                else self._compiled(ComputationOp(first), is_checked=False)()
            )
            self._cells[storage], storage._is_allocated = Cell(to_pairs(array)), True
            if storage._is_setting:
                holders.setdefault(storage, WeakSet()).add(self)
        cell = self._cells[storage]
        if cell.array.shape != stored_type(shape_of(storage), storage.dtype)[0]:
            raise axes_error(
                f"{storage.name} was allocated with shape {cell.array.shape} and cannot be resized",
                [storage],
                "restore the axis lengths, or use a new transformer",
            )
        return cell

    def get(self, storage: Op) -> Array:
        """A copy of what `storage` holds."""
        with self._lock:
            allocated = self._cells.get(storage) if isinstance(storage, Op) else None
            array = np.array((allocated or self._cell(storage)).array, order="C")
        return from_pairs(array) if is_complex(storage.dtype) else array

    def set(self, storage: Op, value: Any) -> None:
        """Overwrite `storage`, casting and broadcasting `value` as for an argument."""
        with self._lock:
            cell = self._cell(storage)
            cell.array[...] = to_pairs(Parameter(storage).coerce(value))
            stamp_for([storage]).serial = next_serial()
            _note_writes(self._serial, [storage])

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Inside, `.value` and traced functions of this thread use this transformer's storage."""
        outer, chosen.transformer = chosen.transformer, self
        try:
            with overriding(transformer=self._serial):
                yield self
        finally:
            chosen.transformer = outer

    def _context(self) -> object:
        """While this stays equal, so does whether reading storage by default is allowed."""
        return self._serial, chosen.transformer is self, Transformer._first_writes

    def _take_values_of(self, other: Transformer) -> None:
        for storage in list(other._cells):
            if other._serial in writers.get(storage, ()):
                self._cells[storage] = Cell(to_pairs(other.get(storage)))
                _note_writes(self._serial, [storage])

    def initialize(self) -> None:
        """Does nothing: storage is initialised when it is first needed."""

    def close(self) -> None:
        """Does nothing: storage and code are freed when nothing refers to them."""


def _require_computation(given: Any) -> ComputationOp:
    if not isinstance(given, ComputationOp):
        raise value_error(f"{given!r} is not a computation", [], "make one with ng.computation")
    return given


def _note_writes(serial: int, storages: Sequence[Any]) -> None:
    for storage in storages:
        if serial not in (serials := writers.setdefault(storage, set())):
            serials.add(serial)
            Transformer._first_writes += 1
