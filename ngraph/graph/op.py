"""`Op`, the one node type of the op graph, and `Kind`, the rules that give an op its meaning."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeAlias

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.context import building, current_source, overriding
from ngraph.graph.operators import Operators
from ngraph.graph.positions import has_positional
from ngraph.util.dtypes import FLOAT32, Array, DType
from ngraph.util.names import ScopedNameableValue
from ngraph.util.ordered_set import OrderedSet
from ngraph.util.walk import postorder

Tangents: TypeAlias = "Sequence[Op | None]"

ALL, NONE, FIRST, LAST = slice(None), slice(0), slice(1), slice(-1, None)

next_serial = itertools.count().__next__


@dataclass(frozen=True, eq=False)
class Kind:
    """The rules of a kind of op.

    Rules find axes by name and pass on those they do not know, which is all that `vmap` needs.
    A derivative rule may leave axes out or give extra ones: its caller broadcasts, sums and casts.
    """

    name: str
    # (op, *nodes of its inputs) -> the node of the op, with dims in the order of `op.axes`.
    lower: Callable[..., Any] | None = None
    # (op, a tangent or None per input) -> the op's tangent.
    jvp: Callable[[Op, Tangents], Any] | None = None
    # (op, input position, cotangent) -> that input's cotangent. Linear ops need this. For the
    # others it follows from `jvp`.
    transpose: Callable[[Op, int, Op], Op | None] | None = None
    # For an op that works out all cotangents at once: (op, its own) -> one or None per input.
    # In place of a cotangent it may give the exception to raise if that one is asked for.
    vjp: Callable[[Op, Any], Sequence[Any]] | None = None
    # The inputs that derivatives pass through.
    through: slice = field(default_factory=lambda: ALL)
    # (op, inputs of which some have a new axis, that axis) -> the op for all positions of the axis.
    batch: Callable[[Op, list[Op], Axis], Op] | None = None
    # For a view that can be assigned to: (op, node of its input, node of new values for the op)
    # -> the input with those values.
    overwrite: Callable[..., Any] | None = None
    # Whether some values of the inputs make it raise an exception.
    may_fail: bool = False
    # Whether other processes wait for it, so that it must run even if no element is needed.
    is_collective: bool = False
    # Whether its inputs or its result may be complex. Any other op is then made from real ones.
    holds_complex: bool = False

    def __deepcopy__(self, memo: object) -> Kind:
        return self


def _alias(name: str) -> Any:
    return property(attrgetter(name), lambda op, value: setattr(op, name, value))


class Op(Operators["Op"], ScopedNameableValue):
    """A tensor-valued expression, or an effect. Functions such as `ng.add` make ops."""

    is_constant = False
    is_placeholder = False
    is_persistent = False
    is_trainable = False
    is_input = False
    # Legacy keeps the flags under these names, and programs reach for them.
    _is_constant, _is_placeholder = _alias("is_constant"), _alias("is_placeholder")
    _is_persistent, _is_trainable = _alias("is_persistent"), _alias("is_trainable")
    _is_input = _alias("is_input")
    const: Array | None = None
    initial_value: Any = None
    has_value = True
    # A traced Python number, which takes the dtype of what it meets.
    is_weak = False
    # A NumPy scalar, or a function of such alone. Its dtype is seldom one that the user chose.
    _is_numpy_scalar = False
    # In a trace, the storage whose value this op is.
    storage: Op | None = None
    # For pictures: whether a derivative rule made this, and the scopes of the op it was made from.
    _is_derivative = False
    _inherited_scopes: tuple[Any, ...] = ()
    # Whether this was made from a plain array outside a trace, and what `origins` found.
    _is_from_array = False
    _origins: int | None = None
    # The state of all storage in which this was last found to be current.
    _current_in: object = None
    # Makes this the identity of ops on real parts. `ngraph.ops.complex_numbers` implements it.
    _expand_complex: Callable[[], None]
    real: Op
    imag: Op
    conj: Callable[[], Op]
    conjugate: Callable[[], Op]
    # The picture that Jupyter shows. `ngraph.debug.methods` implements it.
    _repr_svg_: Callable[[], str | None]

    def __init__(
        self,
        kind: Kind,
        inputs: Sequence[Op] = (),
        axes: Axes = Axes(),  # noqa: B008
        dtype: DType = FLOAT32,
        **params: Any,
    ) -> None:
        self.kind = kind
        self.inputs = tuple(inputs)
        self.axes = axes
        self.dtype = dtype
        self.params = params
        self.serial = next_serial()
        self.source = current_source()
        self.is_traced = building.trace is not None
        self.is_positional: bool = (
            has_positional(axes) if axes else any(x.is_positional for x in self.inputs)
        )
        self.metadata: dict[str, Any] = {}
        # The default name is claimed when first asked for, as most ops are never named.
        self._join_scope()
        if (primal := building.primal) is not None:
            self._is_derivative, self._inherited_scopes = True, primal._home()
        for items in building.metadata:
            self.metadata.update(items)
        for collector in building.collectors:
            collector.append(self)
        if not kind.holds_complex and "c" in [dtype.kind, *[x.dtype.kind for x in self.inputs]]:
            self._expand_complex()

    def _default_name(self) -> str:
        return self.kind.name

    def _home(self) -> tuple[Any, ...]:
        return self._inherited_scopes or self._scopes

    def annotated(
        self,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        docstring: str | None = None,
    ) -> Op:
        """Set what the keywords of op functions give, and return the op."""
        if name is not None:
            self.name = name
        if metadata is not None:
            self.metadata = {**metadata, **self.metadata}
        if docstring is not None:
            self.__doc__ = docstring
        return self

    def rebuilt(self, inputs: Sequence[Op], axes: Axes | None = None, **params: Any) -> Op:
        """An op of the same kind and source on other inputs."""
        copy = Op(self.kind, inputs, self.axes if axes is None else axes, self.dtype)
        copy.params = {**self.params, **params}
        copy.source, copy.has_value = self.source, self.has_value
        copy._is_derivative |= self._is_derivative
        copy._inherited_scopes = self._home()
        if not copy.axes:
            copy.is_positional, copy.is_weak = self.is_positional, self.is_weak
        return copy

    @property
    def shape(self) -> Any:
        """The axes; for a positional op, their lengths, as in NumPy."""
        return self.axes.lengths if self.is_positional else self.axes

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> int:
        return self.axes.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def is_scalar(self) -> bool:
        return self.has_value and not self.axes

    @property
    def args(self) -> tuple[Op, ...]:
        """The operands as the user gave them, with storage standing for its reads."""
        return tuple(x.inputs[0] if x.params.get("implicit") else x for x in self.inputs)

    @property
    def tensor(self) -> Op:
        """The op itself; for a `sequential`, the `tensor` of its last item."""
        op = self
        while op.kind.name == "sequential" and op.inputs:
            op = op.args[-1]
        return op

    def variables(self) -> OrderedSet[Op]:
        """The trainable storage that this op depends on, leftmost first."""
        return OrderedSet(op for op in self.ordered_ops([self]) if op.is_trainable)

    def placeholders(self) -> OrderedSet[Op]:
        """The placeholders that this op depends on, leftmost first."""
        return OrderedSet(op for op in self.ordered_ops([self]) if op.is_placeholder)

    @staticmethod
    def ordered_ops(roots: Iterable[Op]) -> list[Op]:
        """All that `roots` depend on, each before its users."""
        return postorder(roots, attrgetter("args"))

    @staticmethod
    @contextmanager
    def all_ops() -> Iterator[list[Op]]:
        """Collect the ops made inside."""
        ops: list[Op] = []
        with overriding(collectors=(*building.collectors, ops)):
            yield ops

    @property
    def signature(self) -> str:
        """The dtype and axes, as error messages show them."""
        return f"{self.dtype}{self.axes}" if self.has_value else "no value"

    def _label(self) -> str:
        return f"<{self.name}: {self.signature}>"


def ancestors(roots: Iterable[Op]) -> list[Op]:
    return postorder(roots, attrgetter("inputs"))
