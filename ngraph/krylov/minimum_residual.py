"""MINRES (Paige and Saunders, 1975) and MINRES-QLP (Choi, Paige and Saunders, 2011).

The Lanczos process gives a basis `V` and a tridiagonal `T`, one column a step. Reflections from the
left make `T` an upper triangle `R`, and MINRES moves along the columns of `V / R`. Reflections from
the right make `R` a lower triangle `L`, whose last diagonal element shows a singular matrix. QLP
steps move along the reflected basis, where they can leave that one direction out.

If `b` is outside the range of a singular matrix, rounding lets `x` come only so near a solution in
least squares. After that it drifts along a null direction, so the nearest iterate is kept.

In names, `_1` and `_2` mean one and two columns before the last.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import ngraph.core as ng
from ngraph.core import Op
from ngraph.krylov.system import RUNNING, SolveResult, System, first_flag, implicitly, solving
from ngraph.krylov.vectors import Vector, ratio, scalar
from ngraph.util.dtypes import BOOL, INT32

# Rounding turns an eigenvalue of 0 into one of up to this many `eps * a_norm`.
_ROUNDED_ZERO = 2


def _hypot(*sides: Op) -> Op:
    return ng.sqrt(functools.reduce(ng.add, map(ng.square, sides)))


class _Reflection(NamedTuple):
    cos: Op
    sin: Op

    def __call__(self, a: Any, b: Any) -> tuple[Any, Any]:
        return a * self.cos + b * self.sin, a * self.sin - b * self.cos


def _reflecting(a: Op, b: Op) -> tuple[_Reflection, Op]:
    """The reflection that takes `(a, b)` to `(length, 0)`, and that length."""
    length = _hypot(a, b)
    return _Reflection(ng.where(length, a / length, -1), ratio(b, length)), length


class _Lanczos(NamedTuple):
    """The last two residuals, scaled to unit length, and the next basis vector."""

    r_1: Vector
    r: Vector
    v: Vector
    beta: Op

    def advanced(self, system: System) -> tuple["_Lanczos", Op]:
        image = system.times(self.v) - self.r_1 * self.beta
        alpha = self.v.dot(image)
        return _normalized(system, self.r, image - self.r * alpha), alpha


def _normalized(system: System, before: Vector, r: Vector) -> _Lanczos:
    z = system.preconditioned(r)
    beta = ng.sqrt(r.dot(z))
    return _Lanczos(before, r * ratio(1, beta), z * ratio(1, beta), beta)


class _Upper(NamedTuple):
    """The last column of `R` and element of the right side, and what the next column inherits."""

    left: _Reflection
    far: Op
    near: Op
    diagonal: Op
    next_far: Op
    next_near: Op
    side: Op
    residual: Op

    def extended(self, alpha: Op, beta: Op) -> tuple["_Upper", Op]:
        """Also `norm(A r) / norm(r)`, for the residual before this step."""
        near, pivot = self.left(self.next_near, alpha)
        next_far, next_near = self.left(0, beta)
        left, diagonal = _reflecting(pivot, beta)
        upper = _Upper(
            left, self.next_far, near, diagonal, next_far, next_near, *left(self.residual, 0)
        )
        return upper, _hypot(pivot, next_near)


class _Lower(NamedTuple):
    """The corner of `L` that later columns still change, and its part of the solution of `L u`."""

    diagonal_1: Op
    near: Op
    diagonal: Op
    # The right side of the last two rows, less the terms of elements of `u` that are final.
    side_1: Op
    side: Op
    u_1: Op
    u: Op
    # The norm of those final elements.
    settled: Op

    def extended(self, column: _Upper) -> tuple["_Lower", _Reflection, _Reflection, Op]:
        """Also the two reflections from the right, and the element of `u` that is now final."""
        first, diagonal_2 = _reflecting(self.diagonal_1, column.far)
        near_1, above = first(self.near, column.near)
        far, last = first(0, column.diagonal)
        second, diagonal_1 = _reflecting(self.diagonal, above)
        near, diagonal = second(0, last)
        u_2 = ratio(self.side_1, diagonal_2)
        side_1, side = self.side - near_1 * u_2, column.side - far * u_2
        u_1 = ratio(side_1, diagonal_1)
        u = ratio(side - near * u_1, diagonal)
        lower = _Lower(diagonal_1, near, diagonal, side_1, side, u_1, u, _hypot(self.settled, u_2))
        return lower, first, second, u_2

    @property
    def x_norm(self) -> Op:
        return _hypot(self.settled, self.u_1, self.u)


class _Iterate(NamedTuple):
    """`x` and the last two directions. In QLP steps, `x` lacks its parts along those."""

    x: Vector
    w_1: Vector
    w: Vector

    def minres_step(self, v: Vector, column: _Upper, moves: Any) -> "_Iterate":
        w = (v - self.w_1 * column.far - self.w * column.near) * ratio(1, column.diagonal)
        return _Iterate(self.x.plus(w, ng.where(moves, column.side, 0)), self.w, w)

    def transferred(self, lower: _Lower) -> "_Iterate":
        w_1, w = self.w_1 * lower.diagonal_1 + self.w * lower.near, self.w * lower.diagonal
        return _Iterate(self.x - w_1 * lower.u_1 - w * lower.u, w_1, w)

    def qlp_step(self, v: Vector, first: _Reflection, second: _Reflection, u_2: Op) -> "_Iterate":
        w_2, w = first(self.w_1, v)
        return _Iterate(self.x + w_2 * u_2, *second(self.w, w))

    def whole(self, lower: _Lower, is_qlp: Op) -> Vector:
        parts = [ng.where(is_qlp, u, 0) for u in (lower.u_1, lower.u)]
        return self.x.plus(self.w_1, parts[0]).plus(self.w, parts[1])


class _Nearest(NamedTuple):
    """The iterate of least `norm(A r) / norm(r)`, among those of about the latest `norm(r)`."""

    x: Vector
    slope: Op
    r_norm: Op
    x_norm: Op

    def or_better(self, other: "_Nearest") -> "_Nearest":
        is_better = ng.logical_or(other.slope < self.slope, other.r_norm <= self.r_norm / 2)
        choose = functools.partial(ng.where, is_better)
        return _Nearest(other.x.map(choose, self.x), *map(choose, other[1:], self[1:]))

    def is_outgrown(self, r_norm: Op, x_norm: Op) -> Op:
        """Whether an iterate with these norms is much longer, and little better."""
        return ng.logical_and(x_norm > 2 * self.x_norm, r_norm > self.r_norm / 2)


class _Carry(NamedTuple):
    flag: Op
    count: Op  # type: ignore[assignment]
    residual: Op
    a_norm: Op
    least: Op
    is_qlp: Op
    lanczos: _Lanczos
    upper: _Upper
    lower: _Lower
    iterate: _Iterate
    nearest: _Nearest
    goes_back: Op


def _step(system: System, b_norm: Op, old: _Carry) -> _Carry:
    settings, eps, count = system.settings, system.eps, old.count + 1
    tolerance = ng.maximum(settings["rtol"], scalar(eps))
    lanczos, alpha = old.lanczos.advanced(system)
    upper, slope = old.upper.extended(alpha, lanczos.beta)
    lower, first, second, u_2 = old.lower.extended(upper)
    column = _hypot(ng.where(old.count, old.lanczos.beta, 0), alpha, lanczos.beta)
    a_norm = ng.maximum(
        ng.maximum(old.a_norm, column), ng.maximum(lower.diagonal_1, abs(lower.diagonal))
    )
    least = ng.minimum(old.least, abs(lower.diagonal))
    a_cond = ng.where(least, a_norm / least, float("inf"))
    # Where the last residual is already that of a least-squares solution, this column is noise.
    is_least_squares = slope <= tolerance * a_norm
    before = old.iterate.whole(old.lower, old.is_qlp)
    nearest = old.nearest.or_better(_Nearest(before, slope, old.upper.residual, old.lower.x_norm))
    is_singular = abs(lower.diagonal) <= _ROUNDED_ZERO * eps * a_norm
    # Drift would pass for convergence, as the residual divides by the length of `x`. Only further
    # steps tell it from the approach to a long solution, in which `norm(r)` falls.
    is_inflated = ng.logical_and(
        abs(lower.diagonal) <= eps**0.5 * a_norm, nearest.is_outgrown(upper.residual, lower.x_norm)
    )
    is_adrift = ng.where(is_least_squares, False, ng.logical_or(is_inflated, is_singular))
    limits, v = [], old.lanczos.v

    if "transfer_cond" in settings:
        is_long = lower.x_norm > settings["max_x_norm"]
        drops = ng.logical_or(is_long, ng.logical_or(is_singular, is_least_squares))
        r_norm = _hypot(upper.residual, ng.where(drops, lower.side - lower.near * lower.u_1, 0))
        lower = lower._replace(u=ng.where(drops, 0, lower.u))
        begins = ng.logical_or(drops, a_cond >= settings["transfer_cond"])
        is_qlp = ng.cast(ng.logical_or(old.is_qlp, begins), BOOL)

        def qlp_step() -> _Iterate:
            start = ng.cond(
                old.is_qlp, lambda: old.iterate, lambda: old.iterate.transferred(old.lower)
            )
            iterate: _Iterate = start.qlp_step(v, first, second, u_2)
            return iterate

        iterate = ng.cond(is_qlp, qlp_step, lambda: old.iterate.minres_step(v, upper, True))
        limits = [(6, is_long), (7, a_cond > settings["max_cond"])]
        x_norm = lower.x_norm
    else:
        is_qlp = old.is_qlp
        iterate = old.iterate.minres_step(v, upper, ng.logical_not(is_least_squares))
        r_norm = ng.where(is_least_squares, old.upper.residual, upper.residual)
        x_norm = ng.where(is_least_squares, old.lower.x_norm, lower.x_norm)

    if settings.get("x0") is not None:
        measured = system.norm_of_solution(iterate.whole(lower, is_qlp))
        x_norm = x_norm if measured is None else measured
    residual = ratio(r_norm, a_norm * x_norm + b_norm)
    trusted = ng.where(is_adrift, float("inf"), residual)
    flag = first_flag(
        [
            (-1, ng.logical_and(ng.equal(count, 1), lanczos.beta < 10 * eps * abs(alpha))),
            (1, trusted <= settings["rtol"]),
            (2, slope <= settings["rtol"] * a_norm),
            (3, trusted <= eps),
            (4, slope <= eps * a_norm),
            (5, ng.where(is_adrift, 0, a_norm * x_norm * eps) >= b_norm),
            *limits,
            (8, count >= system.maxiter),
            (9, ng.logical_or(is_singular, ng.isnan(residual))),
        ]
    )
    # An iterate that merely ran out of steps, and claims nothing, is returned as it is.
    is_cut_short = ng.logical_and(ng.equal(flag, 8), residual > tolerance)
    goes_back = ng.cast(ng.where(is_cut_short, is_singular, is_adrift), BOOL)
    parts = lanczos, upper, lower, iterate, nearest
    return _Carry(flag, count, residual, a_norm, least, is_qlp, *parts, goes_back)


def _before_drift(system: System, b_norm: Op, first: Vector, end: _Carry) -> tuple[Vector, Op]:
    """The nearest iterate and its residual. QLP takes out what it gained along the drift."""
    x, drift = end.nearest.x, end.iterate.w
    if "transfer_cond" in system.settings:
        gauge = system.weighted(drift)
        x = x.plus(drift, -ratio(gauge.dot(x - first), gauge.dot(drift)))
    measured = system.norm_of_solution(x)
    x_norm = end.nearest.x_norm if measured is None else measured
    return x, ratio(end.nearest.r_norm, end.a_norm * x_norm + b_norm)


def _solve(system: System) -> SolveResult:
    x, r = system.start()
    lanczos, zero, count = _normalized(system, r.zeros(), r), scalar(0.0), ng.cast(0, INT32)
    b_norm = ng.sqrt(system.b.dot(system.preconditioned(system.b)))
    start = _Carry(
        first_flag([(0, ng.equal(r.norm(), 0)), (8, count >= system.maxiter)]),
        count,
        ratio(lanczos.beta, b_norm),
        zero,
        scalar(float("inf")),
        ng.cast(False, BOOL),
        lanczos,
        _Upper(_Reflection(scalar(-1.0), zero), zero, zero, zero, zero, zero, zero, lanczos.beta),
        _Lower(*[zero] * 8),
        _Iterate(x, x.zeros(), x.zeros()),
        _Nearest(x, scalar(float("inf")), lanczos.beta, zero),
        ng.cast(False, BOOL),
    )
    step = functools.partial(_step, system, b_norm)
    end: _Carry = ng.while_loop(lambda carry: ng.equal(carry.flag, RUNNING), step, start)
    x, residual = ng.cond(
        end.goes_back,
        functools.partial(_before_drift, system, b_norm, x, end),
        lambda: (end.iterate.whole(end.lower, end.is_qlp), end.residual),
    )
    a_cond = ng.where(end.least, ng.maximum(end.a_norm / end.least, 1), float("inf"))
    return SolveResult(system.solution(x), end.flag, end.count, residual, end.a_norm, a_cond)


def minres(
    matvec: Callable[[Any], Any],
    b: Any,
    *,
    x0: Any = None,
    damp: Any = 0.0,
    precond: Any = None,
    rtol: Any = 1e-6,
    maxiter: Any = None,
) -> SolveResult:
    """Like `cg`, for a symmetric matrix that may be indefinite.

    The residual is `norm(r) / (a_norm * norm(x) + norm(b))`, in the preconditioner's norms.
    """
    settings = {"x0": x0, "damp": damp, "precond": precond, "rtol": rtol, "maxiter": maxiter}
    result: SolveResult = solving(
        functools.partial(implicitly, _solve, is_lenient=True), matvec, b, settings
    )
    return result


def minres_qlp(
    matvec: Callable[[Any], Any],
    b: Any,
    *,
    x0: Any = None,
    damp: Any = 0.0,
    precond: Any = None,
    rtol: Any = 1e-6,
    maxiter: Any = None,
    max_x_norm: Any = 1e7,
    max_cond: Any = 1e15,
    transfer_cond: Any = 1e7,
) -> SolveResult:
    """Like `minres`, for a matrix that may be singular too.

    Without `x0` or `precond`, and at a tight `rtol`, it gives the shortest least-squares solution.
    QLP steps begin once the condition number reaches `transfer_cond`.
    """
    settings = {"max_x_norm": max_x_norm, "max_cond": max_cond, "transfer_cond": transfer_cond}
    settings |= {"x0": x0, "damp": damp, "precond": precond, "rtol": rtol, "maxiter": maxiter}
    result: SolveResult = solving(
        functools.partial(implicitly, _solve, is_lenient=True), matvec, b, settings
    )
    return result
