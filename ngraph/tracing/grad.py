"""Derivatives of functions."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ngraph.autodiff.batching import batched, leading
from ngraph.autodiff.control.linearize import differentiable_ancestors
from ngraph.autodiff.derivatives import Backward, as_seed, or_zeros, push_forward, zero_derivative
from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.bodies import parameter
from ngraph.graph.context import building
from ngraph.graph.errors import explain, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named
from ngraph.graph.rules import identity
from ngraph.graph.storage import STORAGE
from ngraph.ir.lengths import typical
from ngraph.ops.elementwise.base import cast, needing
from ngraph.ops.elementwise.logic import equal
from ngraph.ops.indexing.gather import arange
from ngraph.ops.indexing.rows import as_rows
from ngraph.ops.rules import MissingDerivative
from ngraph.ops.sparse import densified, slices_of
from ngraph.ops.views import broadcast, regroup, reshaped
from ngraph.tracing.running import run
from ngraph.tracing.transformed import transform
from ngraph.tracing.values import as_traced, is_tensor
from ngraph.util import checks, trees
from ngraph.util.dtypes import INT64, is_complex, is_float, is_inexact
from ngraph.util.ordered_set import OrderedSet
from ngraph.util.source import warn

Argnums = int | Sequence[int]


def wrapping(f: Callable[..., Any], traced: Callable[..., Any]) -> Callable[..., Any]:
    """A function that looks like `f`, and runs `traced(args, kwargs)`."""
    if not callable(f):
        raise TypeError(f"{f!r} is not a function")
    return functools.wraps(f, updated=())(lambda *args, **kwargs: run(traced, args, kwargs))


def _float_input(x: Any, label: str) -> Op:
    op = as_traced(x) if is_tensor(x) else None
    if op is None or not is_inexact(op.dtype):
        what = repr(x) if op is None else op.dtype
        raise TypeError(
            explain(f"cannot differentiate by {label}, which is {what}", [], "give floats")
        )
    return op


def _with_fresh_arguments(args: Sequence[Any], argnums: Argnums) -> tuple[list[Any], Any]:
    """The arguments with new ops to differentiate by, and the tree of those ops."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    fresh = list(args)
    for n in numbers:
        if not (hasattr(n, "__index__") and -len(args) <= n < len(args)):
            problem = f"argnums has {n!r}, but {len(args)} arguments were given by position"
            raise TypeError(explain(problem, [], "pass that argument, or change argnums"))
        leaves, structure = trees.flatten(args[n])
        labels = trees.labelled(f"argument {n}", structure)
        fresh[n] = structure.build(map(identity, map(_float_input, leaves, labels)))
    chosen = tuple(fresh[n] for n in numbers)
    return fresh, chosen if isinstance(argnums, Sequence) else chosen[0]


def _fresh_reads(grad_vars: Any) -> Any:
    variables, structure = trees.flatten(grad_vars)
    if not variables:
        fix = "give at least one variable; a layer makes its own when it is first called"
        raise value_error("grad_vars is empty", [], fix)
    for x, label in zip(variables, trees.labelled("grad_vars", structure)):
        if not (isinstance(x, Op) and x.kind is STORAGE):
            raise value_error(f"{label} is {x!r}", [], "give variables, as from train_vars()")
        _float_input(x, x.name)
    assert building.trace is not None
    reads = {x: building.trace.fork(x) for x in dict.fromkeys(variables)}
    return structure.build(reads[x] for x in variables)


def _float_scalar(value: Any) -> Op:
    op = as_traced(value) if is_tensor(value) and getattr(value, "has_value", True) else None
    if op is not None and not op.axes and is_float(op.dtype):
        return op
    is_pair = isinstance(value, tuple | list)
    fix = "give has_aux=True for a pair" if is_pair else "reduce it to a scalar, or use ng.jacobian"
    what = f"a {type(value).__name__}" if op is None else op.signature
    raise TypeError(
        explain(f"grad needs a function that gives a float scalar, not {what}", [], fix)
    )


@transform
def grad(
    f: Callable[..., Any],
    grad_vars: Any = None,
    argnums: Argnums | None = None,
    has_aux: bool = False,
    return_value: bool = False,
    *,
    dyn_vars: Any = None,
) -> Callable[..., Any]:
    """The gradient of `f` by `grad_vars`, by the arguments `argnums`, or by both as a pair.

    With neither, it is by argument 0. The result is the gradient, followed in a tuple by the value
    if `return_value`, and by the second part of `f`'s result if `has_aux`. A variable that is
    read only through lookups gets `IndexedSlices`.
    """
    if isinstance(grad_vars, OrderedSet | type({}.values())):
        grad_vars = list(grad_vars)
    if grad_vars is None and argnums is None:
        argnums = 0

    def traced(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        wrt = [] if grad_vars is None else [_fresh_reads(grad_vars)]
        if argnums is not None:
            args, by_argument = _with_fresh_arguments(args, argnums)
            wrt.append(by_argument)
        value, aux = f(*args, **kwargs), []
        if has_aux:
            if not isinstance(value, tuple | list) or len(value) != 2:
                problem = "with has_aux, the function must give a pair"
                raise TypeError(explain(problem, [], "return (value, aux)"))
            value, *aux = value
        y = _float_scalar(value)
        xs, structure = trees.flatten(wrt[0] if len(wrt) == 1 else tuple(wrt))
        backward = Backward({y: as_seed(1, y)}, since=min((x.serial for x in xs), default=0))
        _warn_if_built_before(y, xs, backward)
        gradients = structure.build(_gradient(backward, x, y) for x in xs)
        rest = [y] * return_value + aux
        return (gradients, *rest) if rest else gradients

    return wrapping(f, traced)


def _warn_if_built_before(y: Op, xs: list[Op], backward: Backward) -> None:
    if any(map(backward.reaches, xs)):
        return
    since = min((x.serial for x in xs), default=0)
    earlier = [x for x in differentiable_ancestors([y]) if x.serial < since]
    if not {x.storage for x in xs}.isdisjoint(earlier):
        warn(
            "the function reads its variables only through ops that were built before ng.grad "
            "called it, so the derivative is zero; compute the loss inside the function"
        )


def _gradient(backward: Backward, x: Op, y: Op) -> Any:
    cotangent = or_zeros(backward.cotangent_of(x), x)
    if x.storage is None or (rows := as_rows(cotangent)) is None:
        return needing(cotangent, y)
    return slices_of(rows.with_values(needing(rows.values, y)))


def _as_block(flat: Op, y: Op, x: Op) -> Op:
    """`flat`, which has the elements of `y` by those of `x`, on the axes of both."""
    if not all(has_named(z.axes) or not z.axes for z in (x, y)) or not (x.axes or y.axes):
        return reshaped(flat, y.axes.lengths + x.axes.lengths)
    own = Axes()
    for axis in x.axes:
        name = axis.name
        while name in y.axes.names + own.names:
            name += "'"
        own += axis if name == axis.name else DerivedAxis(name, [axis])
    return regroup(flat, flat.axes, y.axes + own)


def _require_real(z: Op) -> None:
    if is_complex(z.dtype):
        fix = "stack the real and imaginary parts"
        raise TypeError(explain("a Jacobian is made of real numbers", [z], fix))


def _basis(z: Op) -> tuple[Op, Op, Axis]:
    """A parameter for a derivative of `z`, a unit vector for each element, and their axis."""
    flat, own = InternalAxis(z.axes.flatten(force=True)), parameter(zero_derivative(z))
    positions = regroup(arange(flat, INT64), flat, z.axes)
    units = equal(positions, arange(flat, INT64), dtype=own.dtype)
    return own, broadcast(units, flat + z.axes), flat


def _by_rows(ys: list[Op], xs: list[Op], since: int) -> list[list[Op]]:
    blocks = []
    for y in ys:
        cotangent, units, flat = _basis(y)
        backward = Backward({y: cotangent}, since=since)
        gradients = [or_zeros(backward.cotangent_of(x), x) for x in xs]
        rows = batched(gradients, {cotangent: units}, flat, since=cotangent.serial)
        blocks.append([leading(x, flat) for x in rows])
    return blocks


def _by_columns(ys: list[Op], xs: list[Op], since: int) -> list[list[Op]]:
    blocks: list[list[Op]] = [[] for _ in ys]
    for x in xs:
        tangent, units, flat = _basis(x)
        changes = list(map(or_zeros, push_forward(ys, {x: tangent}, since), ys))
        columns = batched(changes, {tangent: units}, flat, since=tangent.serial)
        for row, y, column in zip(blocks, ys, columns):
            row.append(cast(broadcast(column, y.axes + flat), x.dtype))
    return blocks


def _size(ops: list[Op]) -> int:
    """For choosing a mode, which must not fix a length."""
    return sum(math.prod(typical(n) if n is not None else 1 for n in x.axes.lengths) for x in ops)


def _blocks(ys: list[Op], xs: list[Op], mode: str | None) -> list[list[Op]]:
    since = min((x.serial for x in xs), default=0)
    is_forward = _size(xs) < _size(ys) if mode is None else mode == "forward"
    chosen, other = (_by_columns, _by_rows) if is_forward else (_by_rows, _by_columns)
    try:
        return chosen(ys, xs, since)
    except MissingDerivative:
        # Both give the same matrix, and some ops have a derivative in only one of them.
        if mode is None:
            with contextlib.suppress(MissingDerivative):
                return other(ys, xs, since)
        raise


@transform
def jacobian(
    f: Callable[..., Any], argnums: Argnums = 0, *, dyn_vars: Any = None, mode: str | None = None
) -> Callable[..., Any]:
    """The derivative of each element of `f`'s result by each of an argument.

    It has the result's axes and then the argument's. A name that both have gets a `'` added.
    `mode` is "forward" or "reverse". By default it is forward if the arguments are the smaller.
    """
    checks.optional(checks.one_of("forward", "reverse"))("mode", mode)

    def traced(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, wrt = _with_fresh_arguments(args, argnums)
        (xs, inner), (ys, outer) = map(trees.flatten, (wrt, densified(f(*args, **kwargs))))
        ys = [as_traced(y, "the function's result") for y in ys]
        for z in (*xs, *ys):
            _require_real(z)
        return outer.build(
            inner.build(needing(_as_block(block, y, x), y) for block, x in zip(row, xs))
            for row, y in zip(_blocks(ys, xs, mode), ys)
        )

    return wrapping(f, traced)


def hessian(
    f: Callable[..., Any], argnums: Argnums = 0, *, dyn_vars: Any = None
) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`."""
    return jacobian(jacobian(f, argnums), argnums)
