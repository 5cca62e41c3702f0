"""What all elementwise ops share: broadcasting by name, casts, and the chain rule's product."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph import positions
from ngraph.graph.axes import Axes, AxesLike, make_axes
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import agreed, axes_error, value_error
from ngraph.graph.op import LAST, NONE, Kind, Op
from ngraph.graph.origins import as_eager, is_eager
from ngraph.graph.positions import PositionalAxis, has_named, has_positional
from ngraph.graph.rules import (
    FILLED,
    IDENTITY,
    OPEN_NUMBER,
    filled,
    identity,
    pass_cotangent,
    pass_tangent,
    spread,
)
from ngraph.graph.storage import (
    STORAGE,
    as_array,
    as_dtype,
    as_op,
    is_number,
    op_or_array,
    operand,
    positional_constant,
)
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ir import Node, build
from ngraph.ir.lengths import Length
from ngraph.ops import promotion
from ngraph.ops.requirements import unless_broken
from ngraph.ops.rules import multilinear, tangent_dtype, total
from ngraph.ops.views import regroup
from ngraph.util.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    computed_in,
    extremes,
    is_complex,
    is_float,
    is_inexact,
    is_integer,
)

__all__ = ["cast", "ones", "ones_like", "stop_gradient", "zeros", "zeros_like"]

P = ParamSpec("P")

# The functions that NumPy defines from truth values to truth values. Others give int8.
_KEEPING_BOOL = {"absolute", "add", "ceil", "floor", "maximum", "minimum", "multiply"}


def pointwise(name: str, formula: str | Callable[..., Node], **rules: Any) -> Kind:
    """An elementwise kind. `formula` is a scalar function's name, or combines several."""

    def lower(op: Op, *nodes: Node) -> Node:
        if any(x.axes is not op.axes and x.axes for x in op.inputs):
            agreed(name, op.axes, op.inputs)
        nodes = tuple([spread(node, x.axes, op) for node, x in zip(nodes, op.inputs)])
        if isinstance(formula, str):
            return build.cast(build.apply(formula, *nodes), op.dtype)
        return build.cast(formula(*(build.cast(x, computed_in(x.dtype)) for x in nodes)), op.dtype)

    return Kind(name, lower, **rules)


def sharing_scalars() -> AbstractContextManager[None]:
    """Inside, equal arithmetic on scalars gives one op, as for each parameter of an optimizer."""
    return overriding(scalars={})


def _shared(make: Callable[P, Op]) -> Callable[P, Op]:
    @functools.wraps(make)
    def shared(*args: Any, **kwargs: Any) -> Op:
        if (made := building.scalars) is None or not all(map(_is_shareable, args)):
            return make(*args, **kwargs)
        names = [id(x) if isinstance(x, Op | Kind) else repr(x) for x in args]
        key = make, building.trace, *names, *kwargs.items()
        if key not in made:
            # The arguments are kept, so that nothing else takes their ids.
            made[key] = make(*args, **kwargs), args
        op: Op = made[key][0]
        return op

    return shared


def _is_shareable(x: Any) -> bool:
    """Each mention of storage is a read of its own."""
    if isinstance(x, Op):
        return not x.axes and x.kind is not STORAGE
    return isinstance(x, int | float | str | Kind | np.dtype) and not isinstance(x, OpenNumber)


def _stands_for_op(x: Any) -> bool:
    return hasattr(type(x), "_rows") or isinstance(x, OpenNumber)


def _has_arrays(given: Sequence[Any]) -> bool:
    """Outside a trace, legacy programs compute with NumPy's scalars as with Python's."""
    is_scalar = [isinstance(x, int | float | complex | np.generic) for x in given]
    return building.trace is not None or not all(is_scalar)


def operands_of(verb: str, *given: Any) -> list[Any]:
    """Each operand as an op. Numbers stay Python numbers until a dtype is known."""
    given = tuple([as_op(x) if _stands_for_op(x) else x for x in given])
    ops = [x for x in given if isinstance(x, Op)]
    numpy_rules = promotion.is_positional(ops) or not any(x.axes for x in ops)
    # Beside a scalar that came from named axes, a NumPy number is a number.
    keeps_dtype = numpy_rules and (promotion.is_positional(ops) if ops else _has_arrays(given))
    operands: list[Any] = []
    for x in given:
        if isinstance(x, Op):
            operands.append(operand(x))
        elif is_number(x) and not (keeps_dtype and isinstance(x, np.generic | np.ndarray)):
            operands.append(
                as_array(x, "an operand").item() if isinstance(x, np.generic | np.ndarray) else x
            )
        elif numpy_rules and not any(has_named(op.axes) for op in ops):
            operands.append(positional_constant(x, is_eager=not ops))
        else:
            array = operand(as_op(x))
            if array.axes and any(op.axes for op in ops):
                raise axes_error(
                    f"cannot {verb}: a raw array of shape {array.axes.lengths} has no axis names",
                    ops,
                    "name them with ng.constant(array, axes)",
                )
            operands.append(array)
            ops.append(array)
    return operands


def _require_room(number: Any, dtype: DType) -> None:
    if is_integer(dtype) and not extremes(dtype)[0] <= number <= extremes(dtype)[1]:
        raise value_error(f"{number} does not fit in {dtype}", [], "cast to a wider dtype first")


def typed(x: Any, dtype: DType) -> Op:
    """An op or a number, as an op of `dtype`."""
    x = as_op(x) if isinstance(x, OpenNumber) else x
    if isinstance(x, complex) and not is_complex(dtype):
        x = typed(x, COMPLEX128)
    if not isinstance(x, Op):
        _require_room(x, dtype)
    if isinstance(x, Op):
        return cast(x, dtype)
    with np.errstate(over="ignore"):
        return filled(np.asarray(float(x) if is_float(dtype) else x).astype(dtype), Axes(), dtype)


def refuse_mixing(verb: str, ops: Sequence[Op]) -> None:
    if any(has_positional(x.axes) for x in ops) and any(has_named(x.axes) for x in ops):
        raise axes_error(
            f"cannot {verb}: named and positional axes do not mix",
            ops,
            "name the axes with ng.cast_axes(x, axes), ng.tensor(array, axes) or the `axes` of "
            "ng.jit, or drop the names with ng.positional(x)",
        )


def stretched(verb: str, ops: Sequence[Op]) -> list[Op]:
    """Positional operands without those axes of length 1 that another operand has longer."""
    refuse_mixing(verb, ops)
    long = [a for x in ops for a in x.axes if isinstance(a, PositionalAxis) and a.length != 1]
    lengths = {axis.name: axis.length for axis in long}
    if any(axis.length != lengths[axis.name] for axis in long):
        shapes = " and ".join(str(x.axes.lengths) for x in ops)
        raise axes_error(
            f"cannot {verb}: the shapes {shapes} do not broadcast",
            ops,
            "make the lengths equal or 1, counting from the right",
        )
    units = [[a for a in x.axes if a.length == 1 and a.name in lengths] for x in ops]
    return [regroup(x, unit, ()) if unit else x for x, unit in zip(ops, units)]


def combine(kind: Kind, ops: Sequence[Op], dtype: DType) -> Op:
    """An op of an elementwise kind. Its axes are the last operand's that cover all before."""
    positional = any(x.is_positional and x.axes for x in ops)
    # Terms of a derivative have equal axes, which may be of both kinds on the way through a slice.
    first = next((x.axes for x in ops if x.axes), ops[0].axes)
    if all(x.axes is first or not x.axes for x in ops):
        return Op(kind, ops, positions.in_positional_order(first) if positional else first, dtype)
    if positional and any(x.axes != first or x.axes.lengths != first.lengths for x in ops):
        ops = stretched(kind.name, ops)
    axes = ops[0].axes
    for x in ops[1:]:
        if x.axes:
            axes = x.axes if not axes or x.axes.is_super_set(axes) else axes | x.axes
    if len(ops) > 1:
        axes = agreed(kind.name, positions.in_positional_order(axes) if positional else axes, ops)
    return Op(kind, ops, axes, dtype)


@_shared
def apply(kind: Kind, integers: str, *given: Any, dtype: DTypeLike | None = None) -> Op:
    """Apply `kind` to what a user gave, promoted to one dtype. See `promotion.promote`."""
    operands = operands_of(kind.name, *given)
    if dtype is None and promotion.are_plain_numbers(operands):
        return of_numbers(functools.partial(apply, kind, integers), operands)
    result = working = promotion.promote(operands, integers)
    if dtype is None:
        promotion.warn_if_widened(operands, result)
    else:
        result = as_dtype(dtype)
        fractions = (is_float(x.dtype) if isinstance(x, Op) else x % 1 for x in operands)
        if is_inexact(result) or is_complex(working):
            working = promotion.promote([filled(0, Axes(), d) for d in (working, result)], "never")
        elif not any(fractions) and integers == "closed":
            working = result
    if working == BOOL:
        working = np.dtype(np.int8)
        result = result if dtype is not None or kind.name in _KEEPING_BOOL else working
    op = combine(kind, [typed(x, working) for x in operands], working)
    # The absolute value of a complex number is real.
    op = cast(op, op.dtype if dtype is None and is_complex(result) else result)
    if not op.axes:
        op.is_positional = promotion.is_positional(operands)
        op.is_weak = dtype is None and promotion.is_weak(operands)
        op._is_numpy_scalar = dtype is None and promotion.are_numpy_scalars(operands)
    return op


def _lower_cast(op: Op, x: Node) -> Node:
    return build.cast(x, op.dtype)


CAST = Kind("cast", _lower_cast, pass_tangent, pass_cotangent)
TRUNCATE = Kind("cast", _lower_cast, through=NONE)
STOP_GRADIENT = Kind("stop_gradient", _lower_cast, through=NONE)
NEEDING = Kind(
    "needing",
    lambda op, *nodes: nodes[-1],
    pass_tangent,
    pass_cotangent,
    through=LAST,
    holds_complex=True,
)


@functools.cache
def _rounding(name: str) -> Kind:
    return dataclasses.replace(IDENTITY, name=name)


def _rounded(precise: Op) -> Op:
    """A result of Python numbers in float32. A cast to another dtype starts from `precise`."""
    dtype = COMPLEX64 if is_complex(precise.dtype) else FLOAT32
    return Op(_rounding(precise.kind.name), [precise], precise.axes, dtype, number=None)


def _as_weak(x: Op) -> Op:
    op = identity(x)
    op.is_weak = op.is_positional = True
    return op


def _with_all_digits(x: Any) -> Op:
    is_real = not (is_complex(x.dtype) if isinstance(x, Op) else isinstance(x, complex))
    return typed(x, FLOAT64 if is_real else COMPLEX128)


def of_numbers(function: Callable[..., Op], operands: Sequence[Any]) -> Op:
    """`function` of operands that `are_plain_numbers`, with the digits and range of float64."""
    precise = function(*map(_with_all_digits, operands))
    if precise.axes or not any(isinstance(x, Op) and x.is_weak for x in operands):
        return _rounded(precise)
    return _as_weak(precise)


def taking_numbers(count: int = 1) -> Callable[[Callable[P, Op]], Callable[P, Op]]:
    """For a composite of `count` tensors: given Python numbers alone, it does as `apply` does."""

    def decorate(composite: Callable[..., Op]) -> Callable[..., Op]:
        @functools.wraps(composite)
        def function(*args: Any, **kwargs: Any) -> Op:
            given, rest = args[:count], args[count:]
            are_scalars = all(type(x) in (int, float) or isinstance(x, Op) for x in given)
            if len(given) < count or not are_scalars or "dtype" in kwargs:
                return composite(*args, **kwargs)
            if promotion.are_plain_numbers(given) and not any(isinstance(x, Op) for x in rest):
                return of_numbers(lambda *precise: composite(*precise, *rest, **kwargs), given)
            result = composite(*args, **kwargs)
            return _as_weak(result) if promotion.is_weak(args) and not result.axes else result

        return function

    return decorate


def _cast_rounded(x: Op, dtype: DType) -> Op:
    if is_complex(x.dtype):
        return cast(x.inputs[0], dtype)
    if is_complex(dtype):
        return cast(_plain_cast(x, FLOAT32) if dtype == COMPLEX64 else cast(x, FLOAT64), dtype)
    if not x.inputs and x.params["number"] == float(x.initial_value):
        return _plain_cast(x, dtype)
    precise = x.inputs[0] if x.inputs else typed(x.params["number"], FLOAT64)
    op = shortcut(_plain_cast(x, dtype), cast(precise, dtype), x)
    op.is_positional = x.is_positional
    return op


def _lower_narrowing(op: Op, x: Node) -> Node:
    low, high = extremes(op.dtype)
    is_below = build.apply("lt", x, low)
    is_outside = build.apply("or", is_below, build.apply("lt", min(high, 2**63 - 1), x))
    problem = f"a traced Python integer does not fit in {op.dtype} (cast to a wider dtype first)"
    return unless_broken(build.cast(x, op.dtype), is_outside, ValueError, problem, op)


NARROWING = Kind("cast", _lower_narrowing, pass_tangent, pass_cotangent, may_fail=True)


def _narrowed(x: Op, dtype: DType) -> Op:
    """A Python integer must fit: now if its value is known, and else in each call."""
    if x.kind not in (FILLED, OPEN_NUMBER):
        return Op(NARROWING, [x], x.axes, dtype)
    _require_room(x.params["value"], dtype)
    return _plain_cast(x, dtype)


def _plain_cast(x: Op, dtype: DType) -> Op:
    drops_fraction = dtype == BOOL or (is_float(x.dtype) and not is_inexact(dtype))
    return Op(TRUNCATE if drops_fraction else CAST, [x], x.axes, dtype)


@_shared
def cast(x: Any, dtype: DTypeLike) -> Op:
    """`x` in another dtype. Floats become integers by truncation, saturating, with NaN as 0."""
    dtype = as_dtype(dtype)
    op = typed(x, dtype) if isinstance(x, int | float | complex) else operand(x)
    if op.dtype == dtype and not op.is_weak:
        return op
    if promotion.is_rounded_number(op):
        return _cast_rounded(op, dtype)
    if op.is_weak and op.dtype == INT64 != dtype and is_integer(dtype):
        return _narrowed(op, dtype)
    return _plain_cast(op, dtype)


def wrapped(x: Op, dtype: DType) -> Op:
    """`cast`, in which a traced Python integer too keeps just its lowest bits."""
    return cast(cast(x, x.dtype), dtype)


def to_float(x: Any) -> Op:
    """`x` as an operand of a function of real numbers."""
    x = operand(x)
    return cast(x, promotion.promote([x], "quotient"))


def widened(x: Op) -> Op:
    """`x`, in float32 if it is a 16-bit float."""
    return cast(x, computed_in(x.dtype))


def needing(x: Op, *others: Op, **params: Any) -> Op:
    """`x`, in a computation that also runs all that `others` need."""
    # The others come first, so that the user's expression decides what is leftmost.
    op = Op(NEEDING, [*others, x], x.axes, x.dtype, **params)
    op.is_positional, op.is_weak = x.is_positional, x.is_weak
    return op


def stop_gradient(x: Any) -> Op:
    """`x`, with a derivative of zero."""
    x = operand(x)
    if promotion.are_plain_numbers([x]):
        return of_numbers(stop_gradient, [x])
    op = Op(STOP_GRADIENT, [x], x.axes, x.dtype)
    op.is_weak = x.is_weak
    return op


SHORTCUT = Kind(
    "shortcut",
    lambda op, plain, fused, bypassed: spread(fused, op.inputs[1].axes, op),
    lambda op, tangents: total(tangents),
    pass_cotangent,
    through=slice(1, 2),
)


def can_bypass(op: Op) -> bool:
    # Inside a body, nothing could tell that a derivative is by an op outside.
    trace = building.trace
    return trace is None or trace.parent is None or op.serial >= trace.start


def shortcut(plain: Op, fused: Op, bypassed: Op) -> Op:
    """`fused`, a better way to `plain` around `bypassed`. Derivatives by that op follow `plain`."""
    return Op(SHORTCUT, [plain, fused, bypassed], fused.axes, fused.dtype)


CHAIN = pointwise(
    "chain",
    "absorbing_mul",
    jvp=multilinear,
    transpose=lambda op, position, cotangent: chain(cotangent, op.inputs[1 - position]),
)


def chain(cotangent: Op, slope: Any) -> Op:
    """The product in the chain rule: an exact zero absorbs an infinity or a NaN."""
    if promotion.is_rounded_number(cotangent) and promotion.are_plain_numbers([cotangent, slope]):
        return of_numbers(chain, [cotangent, slope])
    dtype = tangent_dtype(cotangent)
    return combine(CHAIN, [typed(slope, dtype), cast(cotangent, dtype)], dtype)


def _uniform(value: int, axes: Any, dtype: DTypeLike | None) -> Op:
    shape = [axes] if isinstance(axes, int | Length) else axes
    if isinstance(shape, tuple | list) and shape and all(hasattr(n, "__index__") for n in shape):
        axes = positions.positional_axes(shape)
    return filled(value, make_axes(axes), as_dtype(dtype))


def _uniform_like(value: int, x: Any, dtype: DTypeLike | None) -> Op:
    x = op_or_array(x)
    op = filled(value, x.axes, x.dtype if dtype is None else as_dtype(dtype))
    op.is_positional = x.is_positional
    return as_eager(op) if building.trace is None and is_eager(x) else op


def zeros_like(x: Any, dtype: DTypeLike | None = None) -> Op:
    """Zeros with the axes of `x`, and by default its dtype."""
    return _uniform_like(0, x, dtype)


def ones_like(x: Any, dtype: DTypeLike | None = None) -> Op:
    """Ones with the axes of `x`, and by default its dtype."""
    return _uniform_like(1, x, dtype)


def zeros(axes: AxesLike | int, dtype: DTypeLike | None = None) -> Op:
    """Zeros over `axes`. A shape in their place gives a positional op."""
    return _uniform(0, axes, dtype)


def ones(axes: AxesLike | int, dtype: DTypeLike | None = None) -> Op:
    """Ones over `axes`. A shape in their place gives a positional op."""
    return _uniform(1, axes, dtype)


def rounded_once(formula: Callable[..., Op]) -> Callable[..., Op]:
    """`formula` on its first argument as floats. 16-bit ones are rounded only at the end."""

    @taking_numbers()
    @functools.wraps(formula)
    def function(x: Any, *args: Any, **kwargs: Any) -> Op:
        x = to_float(x)
        return cast(formula(widened(x), *args, **kwargs), x.dtype)

    return function
