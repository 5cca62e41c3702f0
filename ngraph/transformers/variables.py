"""Variables and other storage, whose values transformers keep."""

from collections.abc import Callable, Sequence
from numbers import Real
from operator import add, and_, floordiv, matmul, mod, mul, or_, sub, truediv
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.axes import Axes, AxesLike, make_axes
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import explain, value_error
from ngraph.graph.op import Op, next_serial
from ngraph.graph.origins import is_concrete
from ngraph.graph.outdated import Modes
from ngraph.graph.positions import positional_axes
from ngraph.graph.storage import (
    STORAGE,
    AssignableTensorOp,
    as_dtype,
    require_in_use,
    stored_as,
    value_of,
)
from ngraph.graph.traced_lengths import known
from ngraph.ops.assignment import assign
from ngraph.transformers import stale
from ngraph.transformers.default import default_transformer, require_current
from ngraph.transformers.writes import stamp_for, writers
from ngraph.util.dtypes import Array, DType, convert
from ngraph.util.settable import assigner
from ngraph.util.source import is_library, warn

__all__ = ["persistent_tensor", "placeholder", "temporary", "variable"]


_DEFINING = frozenset(["axes", "dtype", "initial_value"])


def _in_place(operator: Any, always: bool = False) -> Callable[..., Op]:
    def update(storage: AssignableTensorOp, other: Any) -> Op:
        value: Op = operator(storage, other)
        if storage._is_setting:
            # Only its owner changes a setting, if it is given this op, as by `opt.lrate *= 0.5`.
            if isinstance(other, Real):
                vars(value)["_new_setting"] = operator(storage.initial_array().item(), other)
            return value
        if building.trace is None:
            return assign(storage, value) if always else value
        assign(storage, value)
        return storage

    return update


class Storage(AssignableTensorOp):
    """A tensor that can be written."""

    @property
    def value(self) -> Any:
        """An array from the default transformer. In a trace, a read; setting it is a write."""
        if building.trace is not None:
            return value_of(self)
        require_in_use(self)
        transformer = default_transformer()
        require_current(transformer, [self])
        return transformer.get(self)

    @value.setter
    def value(self, value: Any) -> None:
        if building.trace is not None:
            assign(self, value)
        else:
            default_transformer().set(self, value)

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            if name == "is_trainable" and self.is_persistent:
                self._note_trainable(bool(value))
            elif name in _DEFINING and not is_library(assigner().f_code.co_filename):
                value = self._redefined(name, value)
            super().__setattr__(name, value)

    def _note_trainable(self, flag: bool) -> None:
        if flag == self.is_trainable:
            return
        self._is_frozen = not flag
        Modes.changes += 1
        if not flag:
            stale.mark(f"whether {self.name} is trainable", lambda x: x._writes(self))

    def _redefined(self, name: str, value: Any) -> Any:
        """What to keep of a program's assignment to one of `_DEFINING`."""
        if name == "initial_value":
            if self._is_allocated:
                warn(
                    f"{self.name} has been given its initial value, so only new transformers "
                    "will start from this one; to write to it, set its `value`"
                )
            self._initializer = None
            return value(self.axes) if callable(value) else value
        old, new = getattr(self, name), as_dtype(value) if name == "dtype" else make_axes(value)
        if not (self._is_allocated or self._is_read):
            return new
        if new != old or (isinstance(new, Axes) and new.lengths != old.lengths):
            warn(f"{self.name} is in use, so it keeps the {name} {old}; make new storage")
        return old

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is new storage that starts with the current value."""
        start = self.initial_value
        if self in writers or self._initializer is not None:
            with overriding(trace=None):
                start = self.value
        state = {name: x for name, x in vars(self).items() if name in _COPIED}
        return _copy_storage, (self.axes, self.dtype, start, self.name), state

    # Outside a trace, legacy programs rely on only these three writing.
    __iadd__, __isub__, __imul__ = (_in_place(f, always=True) for f in (add, sub, mul))
    __itruediv__, __ifloordiv__, __imod__, __ipow__ = map(_in_place, (truediv, floordiv, mod, pow))
    __imatmul__, __iand__, __ior__ = map(_in_place, (matmul, and_, or_))


def restart(storage: AssignableTensorOp, value: Array) -> AssignableTensorOp:
    """Give `storage` a new first value, and that value now. This allocates nothing new."""
    require_in_use(storage)
    if building.trace is not None and storage.serial < building.trace.start:
        problem = f"cannot initialise {storage.name} in a trace, which runs its Python only once"
        raise value_error(problem, [storage], "do that beforehand, or set `.value`")
    storage.initial_value, storage._initializer = convert(value, storage.dtype), None
    stamp_for([storage]).serial = next_serial()
    if storage._is_allocated:
        storage.value = storage.initial_value
    return storage


_COPIED = {"metadata", "_is_frozen", "_is_parameter", "_is_trained", "_is_setting"} | {
    f"is_{flag}" for flag in ("trainable", "persistent", "input", "placeholder", "positional")
}


def _copy_storage(axes: Axes, dtype: DType, start: Array | None, name: str) -> Op:
    return _storage(axes, dtype, start, [], {"name": name})


def _storage(
    axes: Any,
    dtype: DTypeLike | None,
    initial_value: Any,
    flags: Sequence[str],
    keywords: dict[str, Any],
) -> AssignableTensorOp:
    if isinstance(axes, np.ndarray):
        problem = "the first argument of storage is its axes, not its value"
        raise value_error(problem, [], "give the array as `initial_value=`")
    for name in keywords.keys() - {"name", "metadata", "docstring"}:
        fix = "give dtype, initial_value, name, metadata or docstring"
        raise TypeError(explain(f"storage has no keyword {name!r}", [], fix))
    # An iterator can be read only once.
    axes = axes if axes is ... else make_axes(axes)
    if callable(initial_value):
        initial_value = initial_value(make_axes(axes))
    if isinstance(initial_value, Op) and initial_value.is_positional and is_concrete(initial_value):
        initial_value = np.asarray(initial_value)
    if isinstance(initial_value, Op):
        if not initial_value.is_constant:
            raise value_error(
                "an initial value cannot be computed by the graph",
                [initial_value],
                "give a number, an array or a constant, or write the storage with ng.assign",
            )
        initial_value = _values_by_name(initial_value, make_axes(axes))
    dtype = as_dtype(dtype)
    start = None if initial_value is None else stored_as(initial_value, dtype, "initial_value")
    positional = axes is ...
    if positional and start is None:
        raise value_error("storage needs axes or an initial value", [], "give `axes`")
    own_axes = positional_axes(np.shape(start)) if positional else make_axes(axes)  # type: ignore[arg-type]
    if "is_placeholder" not in flags and "is_persistent" in flags:
        # Storage that outlives a call cannot follow its lengths.
        for length in own_axes.lengths:
            known(length)
    op = Storage(STORAGE, (), own_axes, dtype)
    op.is_positional |= positional
    op.is_traced = False
    op.initial_value = start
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
