"""The kernel IR: a schedule of parallel regions, each a sequence of loop nests over buffers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeAlias

from ngraph import ir
from ngraph.ir import Node, Shape
from ngraph.ir.affine import Affine, Index, row_major_strides
from ngraph.ir.lengths import is_open
from ngraph.util.dtypes import Array, DType
from ngraph.util.source import Source
from ngraph.util.walk import postorder

# In an index, the dim that stands for the value of the access's `indirect` expression.
INDIRECT = -1

# Each `(coordinate, length)` holds where `0 <= coordinate < length`.
Guards: TypeAlias = tuple[tuple[Affine, int], ...]


@dataclass(eq=False)
class Buffer:
    """A tensor in memory."""

    node: Node
    shape: Shape
    dtype: DType
    # The dims from the outermost to the innermost; None until the layout is chosen.
    order: tuple[int, ...] | None = None
    # A buffer whose memory this one uses: with the same layout, or else as a row-major reshape.
    alias_of: Buffer | None = None
    # A buffer of which this one is one position of dim 0, that of the current step of a `Repeat`.
    step_of: Buffer | None = None
    # The dims that are cut down to a tile, and to what lengths, if a region keeps this to itself.
    tile: dict[int, int] | None = None
    # Whether a stage fills this with the node's elements in another arrangement.
    is_copy: bool = False

    @staticmethod
    def like(node: Node) -> Buffer:
        return Buffer(node, node.shape, node.dtype)

    def pinned(self) -> Buffer:
        """Fix the layout as row-major."""
        self.order = tuple(range(len(self.shape)))
        return self

    @property
    def memory(self) -> Buffer:
        """The buffer that stands for all that share this one's address."""
        buffer = self
        while buffer.alias_of is not None:
            buffer = buffer.alias_of
        return buffer

    @property
    def data(self) -> Array | None:
        is_constant = isinstance(self.node.primitive, ir.Constant) and self.step_of is None
        return self.node.array if is_constant and not self.is_copy else None

    @property
    def stored_shape(self) -> Shape:
        if self.tile is None:
            return self.shape
        return tuple(self.tile.get(dim, length) for dim, length in enumerate(self.shape))

    @property
    def layout_owner(self) -> Buffer:
        """The buffer whose `order` decides this one's. Any dims it has besides come first."""
        buffer = self
        while True:
            if buffer.alias_of is not None and buffer.alias_of.shape == buffer.shape:
                buffer = buffer.alias_of
            elif buffer.step_of is not None:
                buffer = buffer.step_of
            else:
                return buffer

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        owner = self.layout_owner
        assert owner.order is not None
        shape = owner.stored_shape
        strides = dict(zip(owner.order, row_major_strides([shape[dim] for dim in owner.order])))
        return tuple(strides[dim] for dim in range(len(shape) - len(self.shape), len(shape)))

    @property
    def nbytes(self) -> int:
        return math.prod(self.stored_shape) * self.dtype.itemsize


@dataclass(eq=False)
class Expr:
    """A scalar that depends on the position in a stage's loops."""

    dtype: DType
    args: tuple[Expr, ...]


@dataclass(eq=False)
class Literal(Expr):
    value: Array


@dataclass(eq=False)
class Coordinate(Expr):
    value: Affine


@dataclass(eq=False)
class Inside(Expr):
    guards: Guards


@dataclass(eq=False)
class Apply(Expr):
    function: str


@dataclass(eq=False)
class Reduced(Expr):
    """A result of the stage's `Reduction` or `Product`."""

    position: int = 0


@dataclass(eq=False)
class Access(Expr):
    buffer: Buffer
    index: Index

    @property
    def address(self) -> Affine:
        """The distance from the buffer's start, in elements."""
        return Affine.combine(zip(self.index, self.buffer.strides))

    @property
    def dims(self) -> set[int]:
        return {dim for coordinate in self.index for dim in coordinate.dims}

    @property
    def is_indirect(self) -> bool:
        """Whether it gathers or scatters. The position is then the last of `args`."""
        return len(self.args) > (1 if isinstance(self, Store) else 0)


@dataclass(eq=False)
class Load(Access):
    """`args` is empty, or holds the indirect position. Memory is touched only within `guards`."""

    guards: Guards = ()


@dataclass(eq=False)
class Store(Access):
    """`args` holds the value, and then any indirect position."""

    adds: bool = False


@dataclass(eq=False)
class Reduction(Expr):
    """Combines each operand over the reduced dims. If `running`, the stores see every prefix."""

    function: str
    running: bool = False
    # Whether it comes from a contraction, and so may fuse its multiplications and sum like one.
    is_dot: bool = False


@dataclass(eq=False)
class Product(Expr):
    """Sums the product of two plain loads over the reduced dims."""

    @property
    def factors(self) -> list[Load]:
        """They may be 16-bit floats, which the product widens."""
        return [x for x in self.args[:2] if isinstance(x, Load)]


@dataclass(eq=False)
class GroupedProduct(Product):
    """At each position of the dim `groups`, the dim `rows` runs only between two further loads."""

    groups: int
    rows: int


@dataclass(eq=False)
class Ordering(Expr):
    """Sorts its operand along the one reduced dim. The store gets the first `count` positions.

    Those lie side by side in memory, from the place that the store names.
    """

    count: int
    is_falling: bool


def subexpressions(roots: Iterable[Expr]) -> list[Expr]:
    return postorder(roots, attrgetter("args"))


@dataclass(eq=False)
class Stage:
    """A loop nest. The first `rank` dims are independent; the others run in order.

    At each point, all loads come before any store.
    """

    extents: tuple[int, ...]
    rank: int
    core: Reduction | Product | Ordering | None
    stores: list[Store]
    # The dims from the outermost loop to the one that vectors lie along.
    order: tuple[int, ...] = ()
    # The lines of the user's program that it computes.
    sources: set[Source] = field(default_factory=set)
    # In a `Blockwise` node: that primitive, and this stage's dim for each of its dims, if any.
    blockwise: tuple[Any, tuple[int | None, ...]] | None = None
    _walked: tuple[Sequence[Expr], list[Expr], list[Access]] = ((), [], [])

    @property
    def expressions(self) -> list[Expr]:
        return self._walk()[1]

    def _walk(self) -> tuple[Sequence[Expr], list[Expr], list[Access]]:
        # Passes ask often, and change only the core and the list of stores.
        roots = [self.core, *self.stores] if self.core else list(self.stores)
        if roots != self._walked[0]:
            found = subexpressions(roots)
            self._walked = roots, found, [x for x in found if isinstance(x, Access)]
        return self._walked

    @property
    def points(self) -> int:
        groups = self.extents[self.core.groups] if isinstance(self.core, GroupedProduct) else 1
        return math.prod(self.extents) // groups

    @property
    def is_open(self) -> bool:
        return is_open(*self.extents)

    @property
    def accesses(self) -> list[Access]:
        return self._walk()[2]


@dataclass(eq=False)
class TileLoop:
    """Cuts a dim of each stage into `length` equal parts. A tile is `tile` of those."""

    # None for a stage that the loop does not cut, which only a `BlockwiseKernel` has.
    dims: Sequence[int | None]
    length: int
    tile: int

    @property
    def count(self) -> int:
        return -(-self.length // self.tile)


@dataclass(eq=False)
class Kernel:
    """A parallel region. A worker takes one tile of all the `loops` through all the stages.

    Without `loops` there is one tile, or one `Product`, which the back end tiles itself.
    """

    stages: list[Stage]
    loops: list[TileLoop] = field(default_factory=list)
    # Whether there is enough work for several threads.
    parallel: bool = False
    # Whether this is all the body of a `Repeat`, and a tile can go through all its steps alone.
    spans_steps: bool = False
    # For a scatter of rows: the tasks, each of which makes all the updates of its own rows.
    shards: int = 1
    # Whether its one stage is a convolution by Winograd's algorithm.
    is_winograd: bool = False
    # Memory that it needs for itself, beside that of its stages.
    scratch: Sequence[Buffer] = ()


@dataclass(eq=False, kw_only=True)
class BlockwiseKernel(Kernel):
    """A task goes through the `serial` loops, and in those along `sweep` once for each phase."""

    serial: list[TileLoop]
    sweep: TileLoop
    # Of each stage. One that `sweep` does not cut runs before its phase.
    phases: list[int]
    # Blocks are skipped unless some key's position, less that of some query, is within `band`.
    keys: TileLoop
    queries: TileLoop
    band: tuple[int, int]


@dataclass(eq=False)
class Check:
    primitive: ir.CheckIndices
    indices: Buffer
    # What nothing may write before this check has passed.
    protected: Sequence[Buffer] = ()
    outputs: Sequence[Buffer] = ()

    @property
    def inputs(self) -> Sequence[Buffer]:
        return [self.indices]


@dataclass(eq=False)
class HostCall:
    primitive: ir.CallOut
    inputs: list[Buffer]
    outputs: list[Buffer]


@dataclass(eq=False)
class Nested:
    """A step that runs other steps. They use `inputs` and `outputs`, and buffers of their own."""

    bodies: list[list[Step]]
    inputs: list[Buffer]
    outputs: list[Buffer]


@dataclass(eq=False)
class Repeat(Nested):
    count: int
    reverse: bool
    # The buffers that have a `step_of`.
    slices: list[Buffer]


@dataclass(eq=False)
class RepeatWhile(Nested):
    """Runs its body while the first output holds true."""


@dataclass(eq=False)
class Branch(Nested):
    """Runs its first body if the first input holds true, else its second."""


Step: TypeAlias = Stage | Kernel | Check | HostCall | Nested


def uses(step: Step) -> list[tuple[Buffer, bool]]:
    """Each buffer that `step` touches, and whether it writes it."""
    match step:
        case Stage():
            return [(access.buffer, isinstance(access, Store)) for access in step.accesses]
        case Kernel():
            own = [(buffer, True) for buffer in step.scratch]
            return [use for stage in step.stages for use in uses(stage)] + own
        case Check():
            return [(buffer, False) for buffer in (step.indices, *step.protected)]
    return [(x, False) for x in step.inputs] + [(x, True) for x in step.outputs]


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Nested):
            for body in step.bodies:
                yield from all_steps(body)


@dataclass(frozen=True)
class Schedule:
    steps: list[Step]
    arguments: list[Buffer]
    state: list[Buffer]
    results: list[Buffer]
    # Where in the arena each temporary buffer lies.
    offsets: dict[Buffer, int]
    arena_bytes: int
    # When each of `offsets` comes and goes, from which a call with open lengths places them anew.
    events: Sequence[int] = ()

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in all_steps(self.steps) if isinstance(step, Kernel)]
