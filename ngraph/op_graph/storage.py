"""Tensors that hold values: variables, placeholders, constants; and how ops read them."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ngraph import op_graph
from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes, AxesLike, Axis, make_axes
from ngraph.op_graph.context import building, overriding
from ngraph.op_graph.errors import axes_error, explain
from ngraph.op_graph.op import NONE, Kind, Op
from ngraph.op_graph.positions import positional_axes
from ngraph.op_graph.rules import pass_error, shape_of
from ngraph.util.alignment import aligned_zeros
from ngraph.util.dtypes import FLOAT32, Array, DType, convert, dtype_named, is_supported

__all__ = [
    "AssignableTensorOp",
    "as_op",
    "as_ops",
    "constant",
    "persistent_tensor",
    "placeholder",
    "temporary",
    "value_of",
    "variable",
]


def as_dtype(dtype: DTypeLike | None) -> DType:
    if dtype is None:
        return FLOAT32
    try:
        result = (dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)).newbyteorder(
            "="
        )
    except TypeError as error:
        raise ValueError(explain(str(error), [], "give a NumPy dtype")) from None
    if not is_supported(result):
        raise ValueError(
            explain(f"dtype {result} is not supported", [], "use a float, an integer or bool")
        )
    return np.dtype(result.name)


def as_array(value: Any, role: str) -> Array:
    """`value` as an array of real numbers. `role` says what it is, for the error."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{role} is not an array: {error}") from None
    if array.dtype == object and all(isinstance(x, numbers.Real) for x in array.flat):
        return array.astype(np.float64)
    if array.dtype.kind != "f" and not is_supported(array.dtype):
        given = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise ValueError(f"{role} must hold real numbers, not {given}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _lower_constant(op: Op) -> Node:
    assert op.const is not None
    shape = shape_of(op)
    _require_shape(op, op.const)
    if op.const.ndim == 0:
        return build.full(op.const, shape, op.dtype)
    return build.constant(op.const)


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
STORAGE = Kind("AssignableTensorOp", through=NONE)
READ = Kind("value_of", jvp=lambda op, tangents: tangents[0], transpose=pass_error)
CONSTANT = Kind("constant", _lower_constant, through=NONE)


class AssignableTensorOp(Op):
    """Storage, or a constant. `variable`, `placeholder` and their kin make these."""

    # Gets and sets `value` on the default transformer. The package of transformers sets this.
    _keeper: ClassVar[Any]
    # The serial numbers of the transformers that have written this storage.
    _writers: frozenset[int] = frozenset()
    # An op that gives the first value, where that depends on other storage.
    _initializer: Op | None = None
    # Called with the transformer and all the state of a computation that writes this.
    _before_first_use: Any = None
    # Training keeps this up to date, so a distributed job starts it from the first rank's value.
    _is_trained = False
    # A variable that `Module.freeze` has made untrainable.
    _is_frozen = False
    # A constant from `ng.tensor`, which transforms treat as the array that it names.
    _is_array = False

    def __bool__(self) -> bool:
        return True

    @property
    def _mode(self) -> bool:
        return self.is_trainable

    @property
    def value(self) -> Any:
        """An array from the default transformer. In a trace, a read; setting it is a write."""
        if building.trace is not None:
            return value_of(self)
        return np.array(self.const) if self.is_constant else self._keeper.get(self)

    @value.setter
    def value(self, value: Any) -> None:
        if building.trace is not None or self.is_constant:
            op_graph.effects.assign(self, value)
        else:
            self._keeper.set(self, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is new storage that starts with the current value."""
        if self.is_constant:
            return _copy_constant, (self.const, self.axes, self.is_positional, self._is_array)
        start = self.initial_value
        if self._writers or self._initializer is not None:
            with overriding(trace=None):
                start = self.value
        state = {name: x for name, x in vars(self).items() if name in _COPIED}
        return _copy_storage, (self.axes, self.dtype, start, self.name), state

    def _update(self, value: Op) -> Op:
        return value if self.is_constant else op_graph.effects.augment(self, value)

    def __iadd__(self, other: Any) -> Op:
        return self._update(self + other)

    def __isub__(self, other: Any) -> Op:
        return self._update(self - other)

    def __imul__(self, other: Any) -> Op:
        return self._update(self * other)

    def _update_in_trace(self, value: Op) -> Op:
        # Legacy programs rely on only `+=`, `-=` and `*=` writing.
        return value if building.trace is None else self._update(value)

    def __itruediv__(self, other: Any) -> Op:
        return self._update_in_trace(self / other)

    def __ifloordiv__(self, other: Any) -> Op:
        return self._update_in_trace(self // other)

    def __imod__(self, other: Any) -> Op:
        return self._update_in_trace(self % other)

    def __ipow__(self, other: Any) -> Op:
        return self._update_in_trace(self**other)

    def __imatmul__(self, other: Any) -> Op:
        return self._update_in_trace(self @ other)

    def __iand__(self, other: Any) -> Op:
        return self._update_in_trace(self & other)

    def __ior__(self, other: Any) -> Op:
        return self._update_in_trace(self | other)

    def initial_array(self) -> Array:
        """A new array of the value that this storage starts with."""
        shape = shape_of(self)
        start = as_array(0 if self.initial_value is None else self.initial_value, "initial_value")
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


_COPIED = {"metadata", "_is_frozen"} | {
    f"is_{flag}" for flag in ("trainable", "persistent", "input", "placeholder", "positional")
}


def _copy_storage(axes: Axes, dtype: DType, start: Array | None, name: str) -> Op:
    return _storage(axes, dtype, start, [], {"name": name})


def _copy_constant(array: Array, axes: Axes, is_positional: bool, is_array: bool) -> Op:
    op = constant(array, axes, array.dtype)
    op.is_positional, op._is_array = is_positional, is_array
    return op


def _storage(
    axes: Any,
    dtype: DTypeLike | None,
    initial_value: Any,
    flags: Iterable[str],
    keywords: dict[str, Any],
) -> AssignableTensorOp:
    if isinstance(axes, np.ndarray):
        problem = "the first argument of storage is its axes, not its value"
        raise ValueError(explain(problem, [], "give the array as `initial_value=`"))
    for name in keywords.keys() - {"name", "metadata", "docstring"}:
        fix = "give dtype, initial_value, name, metadata or docstring"
        raise TypeError(explain(f"storage has no keyword {name!r}", [], fix))
    # An iterator can be read only once.
    axes = axes if axes is ... else make_axes(axes)
    if callable(initial_value):
        initial_value = initial_value(make_axes(axes))
    if isinstance(initial_value, Op):
        if not initial_value.is_constant:
            raise ValueError(
                explain(
                    "an initial value cannot be computed by the graph",
                    [initial_value],
                    "give a number, an array or a constant, or write the storage with ng.assign",
                )
            )
        initial_value = _values_by_name(initial_value, make_axes(axes))
    start = None if initial_value is None else as_array(initial_value, "initial_value")
    positional = axes is ...
    if positional and start is None:
        raise ValueError(explain("storage needs axes or an initial value", [], "give `axes`"))
    own_axes = positional_axes(np.shape(start)) if positional else make_axes(axes)  # type: ignore[arg-type]
    op = AssignableTensorOp(STORAGE, (), own_axes, as_dtype(dtype))
    op.is_positional |= positional
    op.is_traced = False
    op.initial_value = None if start is None else convert(start, op.dtype)
    for flag in flags:
        setattr(op, flag, True)
    # Named at once, so that names follow the order of creation.
    op.annotated(**{**keywords, "name": keywords.get("name") or STORAGE.name})
    return op


def _values_by_name(constant: Op, axes: Axes) -> Any:
    if constant.const is None:
        return constant.params["value"]
    if constant.const.ndim == 0 or not constant.axes.is_sub_set(axes):
        return constant.const
    ordered = constant.const.transpose([constant.axes.index(a) for a in axes & constant.axes])
    return np.expand_dims(ordered, [axes.index(axis) for axis in axes - constant.axes])


def variable(
    axes: Any = ..., dtype: DTypeLike | None = None, initial_value: Any = None, **kw: Any
) -> AssignableTensorOp:
    """Trainable storage. With `axes` left out it is positional, shaped like `initial_value`."""
    return _storage(axes, dtype, initial_value, ["is_trainable", "is_persistent", "is_input"], kw)


def persistent_tensor(
    axes: Any = ..., dtype: DTypeLike | None = None, initial_value: Any = None, **kw: Any
) -> AssignableTensorOp:
    """Storage that is kept between calls but not trained."""
    return _storage(axes, dtype, initial_value, ["is_persistent", "is_input"], kw)


def placeholder(
    axes: AxesLike, dtype: DTypeLike | None = None, initial_value: Any = None, **kw: Any
) -> AssignableTensorOp:
    """A tensor that the caller supplies on each call."""
    return _storage(axes, dtype, initial_value, ["is_placeholder", "is_persistent", "is_input"], kw)


def temporary(axes: AxesLike, dtype: DTypeLike | None = None, **kw: Any) -> AssignableTensorOp:
    """Storage that starts each call afresh, as zeros."""
    return _storage(axes, dtype, kw.pop("initial_value", None), [], kw)


def constant(
    const: Any, axes: AxesLike = None, dtype: DTypeLike | None = None, **kw: Any
) -> AssignableTensorOp:
    """A fixed tensor. A number is repeated over `axes`; an array without `axes` gets fresh ones."""
    array = convert(as_array(const, "a constant"), as_dtype(dtype))
    array.flags.writeable = False
    own_axes = Axes(map(Axis, array.shape)) if axes is None else make_axes(axes)
    op = AssignableTensorOp(CONSTANT, (), own_axes, array.dtype)
    _require_shape(op, array)
    op.const = op.initial_value = array
    op.is_constant = op.is_persistent = True
    op.is_traced = False
    op.annotated(**kw)
    return op


def positional_constant(value: Any) -> Op:
    """A plain array as an op that keeps its dtype."""
    array = as_array(value, "an operand")
    op = constant(array, positional_axes(array.shape), array.dtype)
    op.is_positional = True
    return op


def is_number(x: Any) -> bool:
    """Whether `x` is a scalar that is no op."""
    return isinstance(x, int | float | np.generic) or (isinstance(x, np.ndarray) and x.ndim == 0)


def as_op(x: Any) -> Op:
    """`x` if it is an op, else a constant."""
    if isinstance(x, Op):
        return x
    if hasattr(x, "_rows"):
        return as_op(x.to_dense())  # IndexedSlices
    if isinstance(x, list | tuple) and (ops := [item for item in x if isinstance(item, Op)]):
        raise ValueError(
            explain(
                "a list of ops stands where one op belongs",
                ops[:1],
                "unpack the list, or join its ops with ng.stack, ng.doall or ng.sequential",
            )
        )
    if building.trace is not None and not isinstance(x, int | float):
        return positional_constant(x)
    return constant(x)


def as_ops(xs: Iterable[Any]) -> tuple[Op, ...]:
    """`as_op` of each."""
    return tuple(map(as_op, xs))


def mention(x: Any) -> Op:
    """`x` as an input of another op: each mention of storage is a read of its own."""
    op = as_op(x)
    if op.kind is not STORAGE:
        return op
    if building.trace is not None:
        return building.trace.read(op)
    return Op(READ, [op], op.axes, op.dtype, implicit=True)


def operand(x: Any) -> Op:
    """`mention`, for an op that must have a value."""
    op = mention(x)
    if not op.has_value:
        raise ValueError(
            explain(
                f"{op.kind.name} has no value, so it cannot be an operand",
                [op],
                "put it in an ng.sequential that ends with the value you want",
            )
        )
    return op


def value_of(tensor: Any) -> Op:
    """A snapshot of `tensor`, taken where it is first needed."""
    op = operand(tensor)
    if op is tensor or building.trace is not None:
        # An op of its own, so that a snapshot of a slice cannot be assigned to.
        return op_graph.elementwise.identity(op)
    op.params.pop("implicit", None)
    return op
