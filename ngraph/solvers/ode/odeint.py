"""The solution of an initial value problem at given times."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.bodies import Body
from ngraph.graph.errors import axes_error, value_error
from ngraph.krylov.vectors import scalar
from ngraph.solvers.functions import State, closed, require_function, setting, spoiled
from ngraph.solvers.ode.dormand_prince import REACHED
from ngraph.solvers.ode.flow import Flow
from ngraph.tracing.running import run
from ngraph.tracing.values import as_traced
from ngraph.util import checks
from ngraph.util.dtypes import INT32, INT64, is_complex


class OdeResult(NamedTuple):
    """`y` is NaN at times that were not reached. `flag` is then 1 after `max_steps`, 2 if the step
    underflowed, and 3 for a value that is not finite. `steps` counts rejected ones too.
    """

    y: Any
    flag: Any
    steps: Any

    @property
    def converged(self) -> Any:
        """Whether `flag` is 0: every time was reached."""
        return self.flag <= REACHED


def _real(times: Any) -> Op:
    op = as_traced(times, "a time")
    if is_complex(op.dtype):
        raise value_error("times must be real", [op], "give floats")
    return scalar(op)


def _as_times(times: Any) -> Op:
    if isinstance(times, list | tuple | range):
        times = ng.stack([_real(t) for t in times]) if times else ng.zeros(0)
    op = _real(times)
    if len(op.axes) != 1 or op.axes.lengths == (0,):
        fix = "give a vector that begins with the time of y0"
        raise axes_error("times must have one axis, and at least one element", [op], fix)
    return op


def _field(f: Callable[[Any, Any], Any], state: State) -> tuple[Body, list[Op]]:
    """`f` as a body of the state, constants and the time, and those constants."""

    def slope(own: list[Op]) -> list[Op]:
        *y, t = own
        slopes = state.matching(f(state.tree(y), t), "the result of f")
        for k, part in zip(slopes, y):
            if is_complex(k.dtype) and not is_complex(part.dtype):
                raise value_error("f is complex, but y0 is real", [k], "give a complex y0")
        return [ng.cast(k, part.dtype) for k, part in zip(slopes, y)]

    # As a Python number, the time does not widen a float32 state.
    body, constants = closed(slope, [*state.parts, as_traced(0.0)])
    body.parameters.append(body.parameters.pop(len(state.parts)))
    return body, constants


def odeint(
    f: Callable[[Any, Any], Any],
    y0: Any,
    times: Any,
    *,
    rtol: Any = None,
    atol: Any = None,
    max_steps: int = 100_000,
) -> OdeResult:
    """Solves `dy/dt = f(y, t)` from `y0`, a tensor or a tree, at `times[0]`; `y` has all `times`.

    `rtol` is by default 1e-8, or 1e-5 in float32, and `atol` a hundredth of it. `max_steps` holds
    from one time to the next. Derivatives are by `y0`, `times` and whatever `f` closes over.
    """
    require_function(f, "y and t")
    max_steps = checks.positive_count("max_steps", max_steps)

    def traced(y0: Any, times: Any, rtol: Any, atol: Any) -> OdeResult:
        state, times = State(y0, "y0"), _as_times(times)
        field, constants = _field(f, state)
        if rtol is None:
            rtol = 1e-5 if state.is_single_precision else 1e-8
        tolerances = [
            ng.stop_gradient(scalar(x)) for x in (rtol, rtol / 100 if atol is None else atol)
        ]

        def advance(carry: tuple[Any, ...], end: Op) -> tuple[Any, list[Op]]:
            y, t, size, flag, steps = carry
            # After a failure, `f` still sees only the last good state.
            end = ng.where(flag, t, end)
            inputs = [*y, *constants, t, end, size, *tolerances]
            *y, outcome, more, size = Flow(field, max_steps)(inputs)
            flag = ng.where(flag, flag, outcome)
            carry = y, end, ng.stop_gradient(size), flag, steps + more
            return carry, [spoiled(part, flag) for part in y]

        start = ng.positional(times)[0], scalar(0.0), ng.cast(REACHED, INT32), ng.cast(0, INT64)
        (*_, flag, steps), ys = ng.scan(advance, (state.parts, *start), times)
        return OdeResult(state.result(ys), flag, steps)

    given = setting("rtol", rtol, checks.non_negative), setting("atol", atol, checks.non_negative)
    result: OdeResult = run(traced, y0, times, *given)
    return result
