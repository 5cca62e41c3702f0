"""What all draws share: axes, parameters and their checks, streams of noise, and rejection."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.autodiff.control.while_loop import repeated
from ngraph.graph.axes import Axes
from ngraph.graph.bodies import enclose, made_since, parameter
from ngraph.graph.errors import require_real, value_error
from ngraph.graph.keys import fold_in
from ngraph.graph.op import Kind, Op, next_serial
from ngraph.graph.origins import as_eager, is_eager
from ngraph.graph.rules import filled
from ngraph.graph.storage import op_or_array
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, combine, operands_of, typed, zeros
from ngraph.ops.elementwise.logic import where
from ngraph.ops.random import BITS, NORMAL, UNIFORM, draw, is_shape, key_or_fresh
from ngraph.ops.reductions.basic import MAX, reduce_over
from ngraph.ops.requirements import required
from ngraph.util.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, UINT64, DType, is_float

# Over two thirds of proposals are accepted, so an element needs more with a chance below 1e-47.
_MOST_PROPOSALS = 100


def is_known(x: Any) -> bool:
    is_plain = isinstance(x, int | float | list | np.generic | np.ndarray)
    return is_plain and not isinstance(x, OpenNumber)


def is_positive(x: Any) -> Any:
    return (x > 0) & (x < math.inf)


class Noise:
    """Independent streams over some axes. Each call gives the next one."""

    def __init__(self, key: Op, axes: Axes) -> None:
        self.axes, self._key, self._count = axes, key, 0

    def _next_key(self) -> Op:
        self._count += 1
        return fold_in(self._key, self._count)

    def bits(self) -> Op:
        return draw(BITS, self.axes, UINT64, self._next_key())

    def uniform(self) -> Op:
        """Never 0 or 1, and `1 - u` is exact."""
        return maximum(draw(UNIFORM, self.axes, FLOAT64, self._next_key()), 2.0**-53)

    def normal(self) -> Op:
        return draw(NORMAL, self.axes, FLOAT64, self._next_key())

    def first_accepted(self, propose: Callable[["Noise"], tuple[Op, Op]]) -> Op:
        """For each element, the first value of `propose` that it does not flag as rejected."""
        key, axes = self._next_key(), self.axes
        init = [filled(True, Axes(), BOOL), filled(0, Axes(), INT64)]
        init += [filled(True, axes, BOOL), filled(0, axes, FLOAT64)]
        start = next_serial()
        carries = _, count, is_pending, value = [parameter(x) for x in init]
        proposal, is_rejected = propose(Noise(fold_in(key, count), axes))
        still_pending = cast(is_pending & is_rejected, BOOL)
        goes_on = cast(reduce_over(MAX, still_pending, axes) & (count + 1 < _MOST_PROPOSALS), BOOL)
        ends = [goes_on, count + 1, still_pending, where(is_pending, proposal, value)]
        body, captured = enclose(carries, ends, made_since(start))
        return repeated(body, [*init, *captured], None)[3]


class Draw(Noise):
    """One call of a distribution. Working in float64 keeps the tails of narrower dtypes exact."""

    def __init__(self, name: str, x: Any, key: Any, **parameters: Any) -> None:
        self._name, self._given = name, parameters
        given = [p for p in parameters.values() if not getattr(p, "is_weak", False)]
        is_wide = any(isinstance(p, Op | np.ndarray) and p.dtype == FLOAT64 for p in given)
        self._like = zeros(x, FLOAT64 if is_wide else None) if is_shape(x) else op_or_array(x)
        like, *self.operands = operands_of(name, self._like, *parameters.values())
        ops = [like, *(x for x in self.operands if isinstance(x, Op))]
        require_real(
            name, *ops, *(typed(x, COMPLEX128) for x in self.operands if type(x) is complex)
        )
        super().__init__(key_or_fresh(key), combine(Kind(name), ops, FLOAT64).axes)
        self.float_dtype = self._like.dtype if is_float(self._like.dtype) else FLOAT32
        self._checks: list[tuple[Op, str]] = []

    def reals(self) -> list[Op]:
        """The parameters, in float64."""
        return [typed(x, FLOAT64) for x in self.operands]

    def require(self, names: str, rule: str, holds: Callable[..., Any]) -> None:
        """A rule for some parameters. Those that are not ops are checked now."""
        given = [self._given[name] for name in names.split()]
        if all(map(is_known, given)):
            if not np.all(holds(*(np.asarray(x, FLOAT64) for x in given))):
                self.refuse(names, rule)
        else:
            reals = dict(zip(self._given, self.reals()))
            self.require_at_run_time(holds(*(reals[name] for name in names.split())), rule)

    def refuse(self, names: str, rule: str) -> None:
        found = " and ".join(f"{name}={self._given[name]!r}" for name in names.split())
        raise value_error(f"cannot draw {self._name} with {found}", [], f"give {rule}")

    def require_at_run_time(self, holds: Op, rule: str) -> None:
        self._checks.append((cast(holds, BOOL), f"{self._name} needs {rule}"))

    def result(self, value: Op, dtype: DType | None = None) -> Op:
        """`value` in `dtype`, or as floats like `x`. A broken rule gives NaN, or else an error."""
        dtype = self.float_dtype if dtype is None else dtype
        for holds, problem in self._checks:
            if is_float(dtype):
                value = where(holds, value, math.nan)
            else:
                value = required(value, cast(~holds, BOOL), problem)
        value = cast(value, dtype)
        return as_eager(value) if is_eager(self._like) else value
