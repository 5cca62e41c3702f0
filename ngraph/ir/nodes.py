"""The tensor IR: immutable, pure, with positional dims and no memory order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from ngraph.ir.affine import Index
from ngraph.ir.polynomials import Symbol
from ngraph.util.dtypes import Array, DType
from ngraph.util.forks import cached_property
from ngraph.util.source import Source, listed
from ngraph.util.walk import postorder

Shape = tuple[int, ...]
# In the text of an error, what stands for a length that only a call gives.
OPEN_LENGTH = "<open>"


class Primitive:
    """What a node computes. Equal primitives on the same inputs give the same value."""


@dataclass(frozen=True, eq=False)
class Input(Primitive):
    """An argument of a `Function`."""


@dataclass(frozen=True)
class Constant(Primitive):
    """Known values. They are held as bytes so that NaN equals NaN and 0 differs from -0."""

    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Undefined(Primitive):
    """The base of a `Scatter` of which only the updated elements are ever read."""


@dataclass(frozen=True)
class Iota(Primitive):
    """0, 1, 2 and so on, along one dim."""


@dataclass(frozen=True)
class LengthOf(Primitive):
    """An open length, as an int64 scalar."""

    length: int


@dataclass(frozen=True)
class Map(Primitive):
    """A function of `scalar_functions`, applied to inputs that all have the result's shape."""

    function: str


@dataclass(frozen=True)
class View(Primitive):
    """`result[i] = x[index(i)]`: broadcast, permute, slice, flip, window or pad.

    A view that may reach outside `x` has a second input, the scalar to give there.
    """

    index: Index


@dataclass(frozen=True)
class Reshape(Primitive):
    """The same elements in row-major order."""


@dataclass(frozen=True)
class Reduce(Primitive):
    """Folds `dims` with add, mul, max or min. Float sums and products run in float64."""

    function: str
    dims: tuple[int, ...]


@dataclass(frozen=True)
class Contract(Primitive):
    """A sum of products. Each input's dims are labelled; the result's labels are 0, 1, ...

    Higher labels are summed, and appear in both inputs.
    """

    left: tuple[int, ...]
    right: tuple[int, ...]


@dataclass(frozen=True)
class Concatenate(Primitive):
    dim: int


@dataclass(frozen=True)
class UpdateSlice(Primitive):
    """The first input, with element `i` of the second at `index(i)`."""

    index: Index


@dataclass(frozen=True)
class CheckIndices(Primitive):
    """Its input, once every element, truncated, is known to lie in `[-length * wraps, length)`."""

    length: int
    wraps: bool
    culprit: str

    def enforce(self, indices: Array) -> None:
        wide = indices.astype(np.float64)
        outside = ~((wide > -self.length * self.wraps - 1) & (wide < self.length))
        if outside.any():
            raise IndexOutsideAxis(self, indices[outside].flat[0])


@dataclass(frozen=True)
class Requirement(CheckIndices):
    """A check that flags are 0. `culprit` is the message, with the flag's place after line one."""

    error: type[Exception]

    def enforce(self, indices: Array) -> None:
        if indices.any():
            place = np.argwhere(indices)[0].tolist()
            where = f" in element {place[0] if len(place) == 1 else tuple(place)}" * bool(place)
            problem, _, rest = self.culprit.partition("\n")
            raise self.error(f"{problem}{where}\n{rest}")


class IndexOutsideAxis(IndexError):
    def __init__(self, check: CheckIndices, index: object) -> None:
        culprit = check.culprit.replace(OPEN_LENGTH, str(check.length), 1)
        super().__init__(f"index {index} is outside {culprit}")
        self.check = check

    def reported(self, early_culprits: Set[str]) -> IndexError:
        """The error for the caller, given `Program.early_culprits`."""
        late = "\nThis was found while the step ran, so its writes may be partial."
        return IndexError(f"{self}{late * (self.check.culprit not in early_culprits)}")


@dataclass(frozen=True)
class After(Primitive):
    """Its first input, as a value of its own that is not there before the other inputs are."""


@dataclass(frozen=True)
class Gather(Primitive):
    """Reads `x` through `indices`, which have the result's shape and are in range.

    `dims` gives the result's dim for each dim of `x`, and None for the indexed one.
    """

    dims: tuple[int | None, ...]


@dataclass(frozen=True)
class Scatter(Primitive):
    """The inverse of `Gather`, on `(base, indices, updates)`.

    Updates are added, or else stored, in row-major order.
    """

    dims: tuple[int | None, ...]
    adds: bool


@dataclass(frozen=True)
class CumulativeSum(Primitive):
    dim: int


class MultiResult(Primitive):
    """A primitive whose node has no value of its own: `Result` nodes pick its values."""

    types: tuple[tuple[Shape, DType], ...]


@dataclass(frozen=True)
class Result(Primitive):
    position: int


@dataclass(frozen=True)
class CallOut(MultiResult):
    """Runs `function` on the host. One with side effects takes and gives an ordering token."""

    name: str
    function: Callable[..., Sequence[Array]] = field(repr=False)
    types: tuple[tuple[Shape, DType], ...] = field(repr=False)


@dataclass(frozen=True)
class Routine(CallOut):
    """A library's function, which neither keeps nor changes its inputs, and so needs no copies.

    A back end may give it the keyword `threads`.
    """


@dataclass(frozen=True)
class Collective(CallOut):
    """An exchange with other processes, which a back end may make itself, through `exchange`.

    "allreduce" gives a result and a request, and the result is there after "wait" on the request.
    "gather" takes elements, and each rank's count and start. Further inputs only fix the order.
    """

    exchange: Any = field(repr=False, compare=False)
    # That of its op.
    serial: int = field(repr=False)

    @property
    def is_wait(self) -> bool:
        return self.name == "wait"


@dataclass(frozen=True)
class Sort(CallOut):
    """The first positions of a stable sort of the last dim, where NaN is the greatest.

    A back end may do this itself.
    """

    is_falling: bool


class Control(MultiResult):
    """A primitive that runs other functions. They see nothing but their own inputs."""

    bodies: tuple[Function, ...]

    def with_bodies(self: Any, bodies: tuple[Function, ...]) -> Control:
        copy: Control = replace(self, bodies=bodies)
        return copy


@dataclass(frozen=True)
class Scan(Control):
    """`(*carries, *xs, *constants) -> (*carries, *ys)`, with the body once per position of dim 0.

    The body has the same signature, without that dim in `xs` and `ys`. `length` is at least 1.
    """

    bodies: tuple[Function, ...] = field(repr=False)
    types: tuple[tuple[Shape, DType], ...] = field(repr=False)
    length: int
    carry_count: int
    xs_count: int
    reverse: bool


@dataclass(frozen=True)
class While(Control):
    """`(*carries, *constants) -> carries`, as is the body, which runs while carry 0 is true."""

    bodies: tuple[Function, ...] = field(repr=False)
    types: tuple[tuple[Shape, DType], ...] = field(repr=False)


@dataclass(frozen=True)
class Cond(Control):
    """`(flag, *operands)`: the first body on the operands if the flag is true, else the second."""

    bodies: tuple[Function, ...] = field(repr=False)
    types: tuple[tuple[Shape, DType], ...] = field(repr=False)


class Node:
    __slots__ = ("dtype", "inputs", "primitive", "shape", "source")

    def __init__(
        self,
        primitive: Primitive,
        inputs: tuple[Node, ...],
        shape: Shape,
        dtype: DType,
        source: Source | None,
    ) -> None:
        self.primitive = primitive
        self.inputs = inputs
        self.shape = shape
        self.dtype = dtype
        self.source = source

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def array(self) -> Array:
        """The values of a `Constant`, read-only."""
        assert isinstance(self.primitive, Constant)
        return np.frombuffer(self.primitive.data, self.dtype).reshape(self.shape)

    def with_inputs(self, inputs: tuple[Node, ...]) -> Node:
        if inputs == self.inputs:
            return self
        return Node(self.primitive, inputs, self.shape, self.dtype, self.source)

    def __repr__(self) -> str:
        if isinstance(self.primitive, MultiResult):
            return str(self.primitive)
        is_number = isinstance(self.primitive, Constant) and not self.shape
        return f"{self.dtype}{list(self.shape)} {self.array if is_number else self.primitive!s}"


def ancestors(roots: Sequence[Node]) -> list[Node]:
    return postorder(roots, attrgetter("inputs"))


@dataclass(frozen=True, eq=False)
class Function:
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @cached_property
    def nodes(self) -> list[Node]:
        """What the outputs need, each after its inputs. Anything else is dead."""
        return ancestors(self.outputs)

    def nested_nodes(self) -> Iterator[Node]:
        """`nodes`, each followed by those of its bodies at every depth."""
        for node in self.nodes:
            yield node
            for body in getattr(node.primitive, "bodies", ()):
                yield from body.nested_nodes()

    def _lines(self) -> Iterator[str]:
        names = {node: f"%{n}" for n, node in enumerate(dict.fromkeys([*self.inputs, *self.nodes]))}
        for node, name in names.items():
            text = " ".join([f"{name} = {node}", *(names[x] for x in node.inputs)])
            yield text if node.source is None else f"{text}  # {listed([node.source])}"
            for body in getattr(node.primitive, "bodies", ()):
                yield from (f"    {line}" for line in body._lines())
        yield "return " + " ".join(names[x] for x in self.outputs)

    def __str__(self) -> str:
        return "\n".join(self._lines())


@dataclass(frozen=True)
class Program:
    """A whole step: `(*arguments, *state) -> (*results, *new state, *ordering tokens)`."""

    function: Function
    argument_count: int
    result_count: int
    # The state that the step writes, as positions in `state`, in the order of the outputs.
    written: tuple[int, ...]
    # Those in its open lengths. If there are any, each call also gives a tuple of their values.
    symbols: tuple[Symbol, ...] = ()
    # For each piece of state that already has a layout, its dims from the outermost in.
    layouts: tuple[tuple[int, ...] | None, ...] = ()

    @property
    def arguments(self) -> tuple[Node, ...]:
        return self.function.inputs[: self.argument_count]

    @property
    def state(self) -> tuple[Node, ...]:
        return self.function.inputs[self.argument_count :]

    @property
    def results(self) -> tuple[Node, ...]:
        return self.function.outputs[: self.result_count]

    def early_checks(self) -> list[Node]:
        """The index checks that do not depend on state, which must run before any write."""
        stateful = set(self.state)
        checks = []
        for node in self.function.nodes:
            if not stateful.isdisjoint(node.inputs):
                stateful.add(node)
            elif isinstance(node.primitive, CheckIndices):
                checks.append(node)
        return checks

    def early_culprits(self) -> set[str]:
        checks: list[Any] = [node.primitive for node in self.early_checks()]
        return {check.culprit for check in checks}
