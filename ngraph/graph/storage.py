"""Tensors that hold values, and how ops read them."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.axes import Axes, AxesLike, Axis, make_axes
from ngraph.graph.context import building
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.positions import positional_axes
from ngraph.graph.rules import identity, open_number, pass_cotangent, shape_of, spread
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ir import Node, build
from ngraph.util import trees
from ngraph.util.alignment import aligned_zeros
from ngraph.util.dtypes import (
    FLOAT32,
    Array,
    DType,
    convert,
    dtype_named,
    extremes,
    is_integer,
    is_supported,
    to_pairs,
)
from ngraph.util.masked import warn_if_masked
from ngraph.util.scipy_sparse import is_scipy_sparse
from ngraph.util.source import warn

__all__ = ["AssignableTensorOp", "as_op", "as_ops", "constant", "value_of"]


def as_dtype(dtype: DTypeLike | None) -> DType:
    if dtype is None:
        return FLOAT32
    return _checked_dtype(dtype) if isinstance(dtype, np.dtype) else _parsed_dtype(dtype)


def _parsed_dtype(dtype: DTypeLike) -> DType:
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        given = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
        result = given.newbyteorder("=")
    except TypeError as error:
        raise value_error(str(error), [], "give a NumPy dtype") from None
    if not is_supported(result):
        raise value_error(
            f"dtype {result} is not supported",
            [],
            "use a float, a complex dtype, an integer or bool",
        )
    return np.dtype(result.name)


_checked_dtype = functools.lru_cache(64)(_parsed_dtype)


def _from_pytorch(tensor: Any) -> Any:
    """PyTorch gives NumPy neither a parameter nor bfloat16."""
    tensor = tensor.detach()
    if str(tensor.dtype) != "torch.bfloat16":
        return tensor
    return np.asarray(tensor.float()).astype(dtype_named("bfloat16"))


def as_array(value: Any, role: str) -> Array:
    """`value` as an array of numbers. `role` says what it is, for the error."""
    if hasattr(type(value), "requires_grad") and not isinstance(value, Op):
        value = _from_pytorch(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    warn_if_masked(value, role)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{role} is not an array: {error}") from None
    if array.dtype == object and all(isinstance(x, numbers.Real) for x in array.flat):
        return array.astype(np.float64)
    if array.dtype.kind != "f" and not is_supported(array.dtype):
        if is_scipy_sparse(value):
            fix = "multiply by it with `@`, or make it dense with `.toarray()`"
            raise value_error(f"{role} cannot be a sparse matrix", [], fix)
        given = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise ValueError(f"{role} must hold numbers, not {given}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def warn_if_outside(array: Array, dtype: DType, role: str) -> None:
    """Say so if `dtype` is an integer that cannot hold all of `array`."""
    if not is_integer(dtype) or not array.size or np.can_cast(array.dtype, dtype):
        return
    low, high = extremes(dtype)
    least, most = (np.asarray(x).item() for x in (array.min(), array.max()))
    if not low - 1 < least <= most < high + 1:
        warn(
            f"{most if least >= low else least} does not fit in {role}\n"
            f"Fix: give values from {low} to {high}, or use a wider dtype than {dtype}."
        )


def lists_integers(value: Any) -> bool:
    """Whether `value` is a Python integer, or nested lists of such."""
    if isinstance(value, list | tuple):
        return all(map(lists_integers, value))
    return isinstance(value, int | np.integer)


def stored_as(value: Any, dtype: DType, role: str) -> Array:
    """`value` as a new array of `dtype`. Python's integers keep all their digits, or warn."""
    array = as_array(value, role)
    if is_integer(dtype) and lists_integers(value):
        # NumPy makes floats of integers beyond int64.
        array = np.array(value, object) if array.dtype.kind == "f" else array
        warn_if_outside(array, dtype, role)
        if array.dtype == object:
            return np.asarray(np.clip(array, *extremes(dtype)), dtype)
    return convert(array, dtype)


def _lower_constant(op: Op) -> Node:
    assert op.const is not None
    # This names an axis without a length, before shapes are compared.
    shape_of(op)
    _require_shape(op, op.const)
    node = build.constant(to_pairs(op.const))
    return node if op.const.ndim else spread(node, Axes(), op)


def _require_shape(op: Op, array: Array) -> None:
    lengths = op.axes.lengths
    if array.ndim and (
        array.ndim != len(lengths) or any(n not in (None, m) for n, m in zip(lengths, array.shape))
    ):
        raise axes_error(
            f"an array of shape {array.shape} does not fit the axes {op.axes}",
            [],
            "give one axis of the right length for each dimension",
        )


# Lowering turns storage and its reads into data flow, so neither has a rule of its own for that.
STORAGE = Kind("AssignableTensorOp", through=NONE, holds_complex=True)
READ = Kind(
    "value_of", jvp=lambda op, tangents: tangents[0], transpose=pass_cotangent, holds_complex=True
)
CONSTANT = Kind("constant", _lower_constant, through=NONE, holds_complex=True)


class AssignableTensorOp(Op):
    """Storage, or a constant. `variable`, `placeholder` and their kin make these."""

    # An op that gives the first value, where that depends on other storage.
    _initializer: Op | None = None
    # Called with the transformer and all the state of a computation that writes this.
    _before_first_use: Any = None
    # Some transformer has taken `initial_value`, so changing that would no longer reach it.
    _is_allocated = False
    # Some op reads this, with the dtype and the axes that it has now.
    _is_read = False
    # Training keeps this up to date, so a distributed job starts it from the first rank's value.
    _is_trained = False
    # A variable that `Module.freeze` has made untrainable.
    _is_frozen = False
    # A weight of `ngraph.nn`, which follows PyTorch: optimizers leave it alone while it is frozen.
    _is_parameter = False
    # A number that a Python object owns, such as a learning rate. See `transformers.settings`.
    _is_setting = False
    # A constant from `ng.tensor`, which transforms treat as the array that it names.
    _is_array = False

    # Why this can no longer be used, once a module holds other storage in its place.
    _retired: str | None = None

    def __bool__(self) -> bool:
        is_array = self.kind is CONSTANT and self.is_positional
        return super().__bool__() if is_array else True

    @property
    def _mode(self) -> bool:
        return self.is_trainable

    @property
    def value(self) -> Any:
        """An array; of storage, from the default transformer. In a trace, a read or a write."""
        return np.array(self.const) if building.trace is None else value_of(self)

    @value.setter
    def value(self, value: Any) -> None:
        raise value_error("cannot assign to a constant", [self], "assign to a variable")

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_constant, (self.const, self.axes, self.is_positional, self._is_array)

    def initial_array(self) -> Array:
        """A new array of the value that this storage starts with."""
        shape = shape_of(self)
        start = 0 if self.initial_value is None else self.initial_value
        if type(start) is not np.ndarray:
            start = stored_as(start, self.dtype, "initial_value")
        try:
            np.broadcast_to(start, shape)
        except ValueError:
            raise axes_error(
                f"the initial value of {self.name} has shape {start.shape}, "
                f"which does not broadcast to {shape}",
                [self],
                "give a number, or an array with the shape of the axes",
            ) from None
        array = aligned_zeros(shape, self.dtype)
        # Zeros that nothing has written take up no memory yet.
        if start.ndim or any(start.tobytes()):
            array[...] = start if start.dtype == self.dtype else convert(start, self.dtype)
        return array


def is_state(x: Any) -> bool:
    """Whether `x` is storage that is kept between calls."""
    return is_saved(x) or (isinstance(x, AssignableTensorOp) and x._is_setting)


def is_saved(x: Any) -> bool:
    """Whether `x` is storage that modules list and checkpoints hold."""
    return isinstance(x, Op) and x.kind is STORAGE and x.is_persistent and not x.is_placeholder


def _copy_constant(array: Array, axes: Axes, is_positional: bool, is_array: bool) -> Op:
    op = constant(array, axes, array.dtype)
    op.is_positional, op._is_array = is_positional, is_array
    return op


def constant(
    const: Any, axes: AxesLike = None, dtype: DTypeLike | None = None, **kw: Any
) -> AssignableTensorOp:
    """A fixed tensor. A number is repeated over `axes`; an array without `axes` gets fresh ones."""
    array = stored_as(const, as_dtype(dtype), "a constant")
    array.flags.writeable = False
    own_axes = Axes(map(Axis, array.shape)) if axes is None else make_axes(axes)
    op = AssignableTensorOp(CONSTANT, (), own_axes, array.dtype)
    _require_shape(op, array)
    op.const = op.initial_value = array
    op.is_constant = op.is_persistent = True
    op.is_traced = False
    op.annotated(**kw)
    return op


def positional_constant(value: Any, is_eager: bool = False) -> Op:
    """A plain array as an op that keeps its dtype. If eager, what follows from it is as an array.

    An array that joins a graph must not be, or transforms would cut that graph.
    """
    _refuse_listed_ops(value)
    array = as_array(value, "an operand")
    op = constant(array, positional_axes(array.shape), array.dtype)
    op.is_positional, op._is_from_array = True, is_eager and building.trace is None
    op._is_numpy_scalar = isinstance(value, np.generic)
    return op


def _refuse_listed_ops(x: Any) -> None:
    if not isinstance(x, list | tuple):
        return
    if ops := [item for item in trees.flatten(x)[0] if isinstance(item, Op)]:
        raise value_error(
            "a list of ops stands where one op belongs",
            ops[:1],
            "unpack the list, or join its ops with ng.stack, ng.doall or ng.sequential",
        )


def is_number(x: Any) -> bool:
    """Whether `x` is a scalar that is no op."""
    return isinstance(x, int | float | complex | np.generic) or (
        isinstance(x, np.ndarray) and x.ndim == 0
    )


def as_op(x: Any) -> Op:
    """`x` if it is an op, else a constant."""
    if isinstance(x, Op):
        return x
    if isinstance(x, OpenNumber):
        return open_number(x)
    if hasattr(x, "_rows"):
        return as_op(x.to_dense())  # IndexedSlices
    _refuse_listed_ops(x)
    if building.trace is not None and not isinstance(x, int | float):
        return positional_constant(x)
    op = constant(x)
    if isinstance(x, numbers.Real):
        # Its digits are kept for the case that it meets a wider dtype than float32.
        op.params["number"] = float(x)
    return op


def as_ops(xs: Iterable[Any]) -> tuple[Op, ...]:
    """`as_op` of each."""
    return tuple(map(as_op, xs))


def op_or_array(x: Any) -> Op:
    """`as_op`, but a plain array is positional outside a trace too."""
    if isinstance(x, Op):
        return x
    is_array = not (isinstance(x, int | float | np.generic | OpenNumber) or hasattr(x, "_rows"))
    return positional_constant(x, is_eager=True) if is_array else as_op(x)


def require_in_use(storage: Op) -> None:
    if problem := getattr(storage, "_retired", None):
        fix = "take the module's variables, and make optimizers and gradients, after the cast"
        raise value_error(problem, [storage], fix)


def read_of(storage: Op) -> Op:
    require_in_use(storage)
    axes, dtype, vars(storage)["_is_read"] = storage.axes, storage.dtype, True
    return Op(READ, [storage], axes, dtype, implicit=True, transformer=building.transformer)


def mention(x: Any) -> Op:
    """`x` as an input of another op: each mention of storage is a read of its own."""
    op = op_or_array(x)
    if op.kind is not STORAGE:
        return op
    if building.trace is not None:
        current: Op = building.trace.read(op)
        return current
    return read_of(op)


def operand(x: Any) -> Op:
    """`mention`, for an op that must have a value."""
    op = mention(x)
    if not op.has_value:
        raise value_error(
            f"{op.kind.name} has no value, so it cannot be an operand",
            [op],
            "put it in an ng.sequential that ends with the value you want",
        )
    return op


def value_of(tensor: Any) -> Op:
    """A snapshot of `tensor`, taken where it is first needed."""
    op = operand(tensor)
    if op is tensor or building.trace is not None:
        # An op of its own, so that a snapshot of a slice cannot be assigned to.
        return identity(op)
    op.params.pop("implicit", None)
    return op
