"""A linear system as the solvers see it, and what they return."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import ngraph.core as ng
from ngraph.core import Op
from ngraph.krylov.vectors import Vector, scalar
from ngraph.ops.elementwise.base import to_float, widened
from ngraph.ops.sparse import densified
from ngraph.tracing.agreement import matched
from ngraph.tracing.custom import linear_solve
from ngraph.tracing.running import run
from ngraph.tracing.values import as_traced
from ngraph.util import checks, trees
from ngraph.util.dtypes import BOOL, INT32

RUNNING, _SINGULAR = -2, 9

# The settings that are a number or a scalar op.
_NUMBERS: Mapping[str, checks.Check] = {
    "damp": checks.finite,
    "rtol": checks.non_negative,
    "maxiter": checks.optional(checks.count),
    "max_kl": checks.positive,
    **dict.fromkeys(["max_x_norm", "max_cond", "transfer_cond"], checks.limit),
}


class SolveResult(NamedTuple):
    """`flag` says why the solver stopped. `a_norm` and `a_cond` are estimates; NaN from `cg`."""

    x: Any
    flag: Any
    iterations: Any
    residual: Any
    a_norm: Any
    a_cond: Any

    @property
    def converged(self) -> Any:
        """Whether `flag` is at most 4."""
        return self.flag <= 4


def _checked(name: str, value: Any) -> Any:
    is_scalar_op = isinstance(value, Op) and value.is_scalar
    return value if is_scalar_op or name not in _NUMBERS else _NUMBERS[name](name, value)


def first_flag(cases: Sequence[tuple[int, Any]]) -> Op:
    """The first flag whose condition holds."""
    flag = ng.cast(RUNNING, INT32)
    for number, condition in reversed(cases):
        flag = ng.where(condition, number, flag)
    return flag


class System:
    """`(A + damp * I) x = b`, with an optional preconditioner `M`."""

    def __init__(self, matvec: Callable[[Any], Any], b: Any, settings: Mapping[str, Any]) -> None:
        leaves, self._structure = trees.flatten(densified(b))
        self._given = list(
            map(to_float, map(as_traced, leaves, trees.labelled("b", self._structure)))
        )
        self.b = Vector(map(widened, self._given))
        self._matvec, self.settings = matvec, settings
        self.eps = max((float(np.finfo(x.dtype).eps) for x in self.b.parts), default=0.0)
        self.maxiter = settings.get("maxiter")
        if self.maxiter is None:
            self.maxiter = 5 * sum(
                (ng.tensor_size(x, out_axes=()) for x in self.b.parts), scalar(0.0)
            )
        self._precond = settings.get("precond")
        self._diagonal = None
        if self._precond is not None and not callable(self._precond):
            self._diagonal = self.vector(self._precond, "precond")

    def vector(self, tree: Any, role: str) -> Vector:
        leaves = self._structure.leaves_of(densified(tree), role)
        return Vector(
            ng.cast(matched(x, like, label), like.dtype)
            for x, like, label in zip(leaves, self.b.parts, trees.labelled(role, self._structure))
        )

    def tree(self, v: Vector) -> Any:
        return self._structure.build(ng.broadcast(x, b.axes) for x, b in zip(v.parts, self.b.parts))

    def solution(self, x: Vector) -> Any:
        return self.tree(x.map(lambda part, given: ng.cast(part, given.dtype), Vector(self._given)))

    def times(self, v: Vector) -> Vector:
        product = self.vector(self._matvec(self.tree(v)), "the result of matvec")
        damp = self.settings["damp"]
        return product if not isinstance(damp, Op) and not damp else product + v * damp

    def preconditioned(self, r: Vector) -> Vector:
        if self._diagonal is not None:
            return r.map(ng.divide, self._diagonal)
        if self._precond is None:
            return r
        return self.vector(self._precond(self.tree(r)), "the result of precond")

    def weighted(self, x: Vector) -> Vector:
        """`M x` if `M` is a diagonal, else `x`."""
        return x if self._diagonal is None else x.map(ng.multiply, self._diagonal)

    def norm_of_solution(self, x: Vector) -> Op | None:
        """In the norm of `M`, unless only its inverse is known."""
        return None if callable(self._precond) else ng.sqrt(x.dot(self.weighted(x)))

    def start(self) -> tuple[Vector, Vector]:
        """The first `x` and its residual."""
        if self.settings.get("x0") is None:
            return self.b.zeros(), self.b
        # No residual is small beside a `b` of zero, whose solution is zero.
        is_needed = self.b.norm()
        x = self.vector(self.settings["x0"], "x0").map(lambda part: ng.where(is_needed, part, 0))
        return x, self.b - self.times(x)


def _for_solve(settings: Mapping[str, Any], is_first: Op, is_lenient: bool) -> dict[str, Any]:
    own = dict(settings)
    if is_lenient:
        rtol = scalar(own["rtol"])
        own["rtol"] = ng.where(is_first, rtol, rtol * rtol)
    if "max_x_norm" in own:
        own["max_x_norm"] = ng.where(is_first, scalar(own["max_x_norm"]), float("inf"))
    return own


def implicitly(
    method: Callable[[System], SolveResult], system: System, is_lenient: bool = False
) -> SolveResult:
    """`method(system)`, with the derivatives of the solution and not those of the iteration.

    A lenient method's residual is small for any long `x`. Nobody sees that of a derivative's
    solve, so this one has a tighter tolerance.
    """
    x0 = system.settings.get("x0")

    def solver(b: list[Op], start: list[Op]) -> list[Op]:
        # A derivative's solve starts from zeros, and so has a 0 here.
        is_first, *start = start
        # It must be linear in its right side, whatever the size of that.
        largest = Vector(b).largest()
        unit = ng.where(is_first, 1, ng.where(largest, largest, 1))
        own = copy.copy(system)
        own._given = [x / ng.cast(unit, x.dtype) for x in b]
        own.b = Vector(own._given)
        own.settings = _for_solve(system.settings, is_first, is_lenient)
        own.settings["x0"] = own.tree(Vector(start)) if start else None
        x, flag, iterations, residual, *rest = method(own)
        has_failed = ng.logical_and(flag >= 5, ng.logical_not(residual <= system.settings["rtol"]))
        has_failed = ng.logical_and(has_failed, ng.not_equal(flag, _SINGULAR))
        parts = (Vector(trees.flatten(x)[0]) * unit).parts
        return [*parts, ng.cast(has_failed, BOOL), flag, iterations, residual, *rest]

    start = [scalar(1.0), *([] if x0 is None else system.vector(x0, "x0").parts)]
    count = len(system.b.parts)
    found = linear_solve(lambda v: system.times(Vector(v)).parts, solver, system.b.parts, start)
    return SolveResult(system.solution(Vector(found[:count])), *found[count + 1 :])


def solving(method: Callable[[System], Any], matvec: Any, b: Any, settings: dict[str, Any]) -> Any:
    """Run `method`: on arrays at once, and on ops as part of their graph."""
    if not callable(matvec):
        raise ValueError(f"matvec must be a function, such as `lambda v: a @ v`, not {matvec!r}")
    for x in trees.flatten(settings.get("precond"))[0]:
        if isinstance(x, np.ndarray | np.number | int | float) and not np.all(x > 0):
            raise ValueError(f"precond must be positive, but holds {np.min(x)}")
    settings = {name: _checked(name, value) for name, value in settings.items()}
    return run(lambda b, settings: method(System(matvec, b, settings)), b, settings)
