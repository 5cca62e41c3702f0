"""The callable that a transformer makes of a computation."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import RLock
from typing import Any

import numpy as np
from numpy import ndarray

from ngraph.graph.computation import ComputationOp
from ngraph.graph.keys import KEY, keys
from ngraph.graph.op import Op, next_serial
from ngraph.graph.outdated import Outdated, warn_if_outdated
from ngraph.ir import CallOut, Function, IndexOutsideAxis, Program, While
from ngraph.transformers.arguments import Parameter
from ngraph.transformers.executable import Cell, Executable
from ngraph.transformers.explanation import Explanation
from ngraph.transformers.profile import Profile
from ngraph.transformers.writes import Stamp
from ngraph.util import checks
from ngraph.util.dtypes import Array, from_pairs, is_complex, is_float, to_pairs
from ngraph.util.forks import cached_property
from ngraph.util.settable import Settable
from ngraph.util.source import warn


def _runs_on_anything(function: Function) -> bool:
    """Made-up arguments could keep a loop from ending, or make a call-out fail or print."""
    return not any(isinstance(x.primitive, While | CallOut) for x in function.nested_nodes())


class Computation(Settable):
    """Call it with one value for each parameter, or with `feed_dict`. Results are the caller's."""

    _fixed = "computation_op", "executable", "program"
    _outdated = 0
    # The serial number of its transformer, and that one's revision when `jit` compiled this.
    _owner = _revision = -1
    # What has changed since this was compiled, until that is reported.
    _stale: str | None = None

    def __init__(
        self,
        computation: ComputationOp,
        program: Program,
        executable: Executable,
        cells: Sequence[Cell],
        lock: RLock,
        note_writes: Callable[[], None],
        before_first_call: Sequence[Callable[[], None]],
        explained: Callable[[], Explanation],
        stamp: Stamp | None = None,
    ) -> None:
        self._explained, self._stamp = explained, stamp or Stamp()
        self.computation_op = computation
        self.program = program
        self.executable = executable
        self._cells, self._lock = cells, lock
        self._note_writes: Callable[[], None] | None = note_writes
        self._parameters = [Parameter(op) for op in computation.parameters]
        self._coerce = getattr(executable, "coerce", Parameter.coerce)
        self._key_count = program.argument_count - len(self._parameters)
        # With open lengths, their values come last.
        self._is_open = bool(program.symbols)
        self._count = len(self._parameters) + self._is_open
        self._run, self._before_first_call = executable.bind(cells), before_first_call
        self._use(self._run, from_pairs)

    def _use(self, run: Callable[..., Sequence[Array]], as_complex: Callable[[Any], Any]) -> None:
        self._call = self._generate_call(run, as_complex)
        if self._before_first_call:
            self._call = partial(self._first_call, self._call, self._before_first_call)

    def _keep_results_on_device(self) -> None:
        """Before the first call. This changes nothing where the host is the device."""
        if hasattr(self._run, "on_device"):
            self._use(self._run.on_device, lambda pairs: pairs._from_pairs())

    @cached_property
    def _early_culprits(self) -> set[str]:
        return self.program.early_culprits()

    def _keep_only_the_call(self) -> None:
        """Free the graph and the IR. After this it can only be called, with all its arguments."""
        self._early_culprits = set(self._early_culprits)
        del self.computation_op, self.program, self.executable, self._explained

    def _first_call(
        self, call: Callable[..., Any], before: Sequence[Callable[[], None]], *args: Any
    ) -> Any:
        with self._lock:
            for prepare in before:
                prepare()
        self._call, self._before_first_call = call, ()
        return call(*args)

    def _generate_call(
        self, run: Callable[..., Sequence[Array]], as_complex: Callable[[Any], Any]
    ) -> Callable[..., Any]:
        """Straight-line Python, since a small step takes less time than a loop over arguments."""
        key_count, lock = self._key_count, self._lock
        scope: dict[str, Any] = {"ndarray": ndarray, "run": run, "lock": lock, "draw": keys.draw}
        scope |= {"to_pairs": to_pairs, "from_pairs": as_complex}
        names = [f"x{n}" for n in range(len(self._parameters))]
        last = ["lengths"] * self._is_open
        lines = [f"def call({', '.join(names + last)}):"]
        for x, parameter in zip(names, self._parameters):
            scope |= {
                f"{x}_dtype": parameter.dtype,
                f"coerce_{x}": partial(self._coerce, parameter),
            }
            shape = ", ".join(
                f"{x}.shape[{dim}]" if n is None else str(int(n))
                for dim, n in enumerate(parameter.shape)
            )
            lines += [
                f" if type({x}) is not ndarray or {x}.dtype is not {x}_dtype"
                f" or {x}.shape != ({shape}{',' * bool(shape)}): {x} = coerce_{x}({x})"
            ]
            lines += [f" {x} = to_pairs({x})"] * is_complex(parameter.dtype)
        lines += [f" with lock: results = run({', '.join(names + ['draw()'] * key_count + last)})"]
        computation = self.computation_op
        positions = iter(range(len(computation.values)))
        values = [
            "None"
            if op is None or not op.has_value
            else f"{'from_pairs' * is_complex(op.dtype)}(results[{next(positions)}])"
            for op in computation.values
        ]
        returned = values[0] if computation.is_single else f"({''.join(f'{v}, ' for v in values)})"
        if computation.is_keyed:
            scope["ops"] = computation.values
            returned = f"dict(zip(ops, {returned}))"
        exec("\n".join([*lines, f" return {returned}"]), scope)
        call: Callable[..., Any] = scope.pop("call")
        return call

    def _advice(self, name: str) -> str:
        return "make another with the transformer's `computation`"

    def _writes(self, storage: Op) -> bool:
        return storage.serial in self._stamp.written

    def _report_changes(self) -> None:
        self._outdated = Outdated.changes
        if hasattr(self, "computation_op"):
            warn_if_outdated(self.computation_op)
        if (label := self._stale) is not None:
            self._stale = None
            warn(
                f"{label} has changed since this computation was made, and it keeps the old value; "
                "make it again, or use ng.jit, which follows such changes"
            )

    def __call__(self, *args: Any, feed_dict: Mapping[Op, Any] | None = None) -> Any:
        if feed_dict is not None or len(args) != self._count:
            args = self._in_order(args, feed_dict)
        if self._outdated != Outdated.changes:
            self._report_changes()
        self._stamp.serial = next_serial()
        try:
            results = self._call(*args)
        except IndexOutsideAxis as error:
            raise error.reported(self._early_culprits) from None
        if (note := self._note_writes) is not None:
            self._note_writes = None
            note()
        return results

    def profile(self, *args: Any, repeats: int = 20) -> Profile:
        """The median time of each kernel, with its rates and its lines of your program.

        The steps run on a copy of the state. Without `args`, floats are random from 0 to 1 and
        other parameters are 0.
        """
        if not hasattr(self.executable, "profile"):
            raise NotImplementedError("this back end has no kernels to profile; try `cpu`")
        repeats, rng = checks.positive_count("repeats", repeats), np.random.default_rng(0)
        if not args:
            args = tuple(rng.random(p.shape) * is_float(p.dtype) for p in self._parameters)
        elif len(args) != self._count:
            self._in_order(args, None)
        arguments = [to_pairs(self._coerce(p, x)) for p, x in zip(self._parameters, args)]
        arguments += [np.asarray(n, KEY) for n in range(self._key_count)]
        arguments += args[len(self._parameters) :]
        with self._lock:
            cells = [type(cell)(cell.array.copy()) for cell in self._cells]
        result: Profile = self.executable.profile(cells, arguments, repeats)
        return result

    def explain(self, *args: Any, html: str | os.PathLike[str] | None = None) -> Explanation:
        """The IR after each pass, the kernels, the memory plan and the generated code, as text.

        `html` is the path of a page to write, which also has the graph and `profile(*args)`.
        """
        explanation = self._explained()
        if html is not None:
            may_run = args or (
                not self.program.symbols and _runs_on_anything(self.program.function)
            )
            profile = (
                self.profile(*args) if may_run and hasattr(self.executable, "profile") else None
            )
            explanation._write_page(html, self.computation_op.name, self.computation_op, profile)
        return explanation

    def _repr_svg_(self) -> str | None:
        return self.computation_op._repr_svg_()

    def _in_order(
        self, args: tuple[Any, ...], feed_dict: Mapping[Op, Any] | None
    ) -> tuple[Any, ...]:
        parameters = self.computation_op.parameters
        if feed_dict is None:
            names = ", ".join(op.name for op in parameters)
            raise ValueError(
                f"the computation takes {len(parameters)} values ({names}), not {len(args)}"
            )
        if args:
            raise ValueError("give values either by position or in feed_dict, not both")
        missing = [op.name for op in parameters if op not in feed_dict]
        if missing:
            raise ValueError(f"feed_dict has no value for {', '.join(missing)}")
        return tuple(feed_dict[op] for op in parameters)
