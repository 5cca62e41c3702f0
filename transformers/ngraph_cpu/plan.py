"""All that it takes to run a compiled step, in a form that the disk cache can hold."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ngraph.ir import polynomials
from ngraph.ir.fingerprint import Fingerprint
from ngraph.ir.lengths import Length, value_of
from ngraph.util.dtypes import DType, dtype_named
from ngraph_cpu.runtime import FIRST_BUFFER_SLOT

if TYPE_CHECKING:
    from ngraph.schedule.ir import Buffer, Schedule
    from ngraph_cpu.generate import Generator


class Tensor(NamedTuple):
    """`slot` is where the table holds its address, if code uses it. Strides are in elements."""

    slot: int | None
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def at(self, lengths: Sequence[int]) -> Tensor:
        """With the shape and the strides that it has in one call."""
        shape, strides = (
            tuple(value_of(n, lengths) for n in x) for x in (self.shape, self.strides)
        )
        return Tensor(self.slot, shape, strides, self.dtype)


@dataclass(frozen=True)
class Plan:
    arguments: list[Tensor]
    state: list[Tensor]
    results: list[Tensor]
    temporaries: list[Tensor]
    # When each of those comes and goes, for `placed`.
    events: list[int]
    # Each with a position among the program's bound primitives, or with its bytes in hex.
    constants: list[tuple[Tensor, int | str]]
    # The position of the primitive, its inputs and its outputs.
    host_steps: list[tuple[int, list[Tensor], list[Tensor]]]
    slot_count: int
    # That of a typical call, where lengths are open.
    arena_bytes: int
    # A worker needs the most of these.
    scratch_sizes: list[int]
    threads: int
    code: bytes = b""

    @staticmethod
    def of(
        schedule: Schedule, generator: Generator, fingerprint: Fingerprint, threads: int
    ) -> Plan:
        slots = generator.slots

        def tensor(x: Buffer) -> Tensor:
            return Tensor(slots.get(x.memory), x.shape, x.strides, x.dtype)

        def values(x: Buffer) -> int | str:
            position = fingerprint.position(x.node.primitive)
            return x.node.array.tobytes().hex() if position is None else position

        host_steps = []
        for step in generator.host_steps:
            position = fingerprint.position(step.primitive)
            assert position is not None
            host_steps.append(
                (position, list(map(tensor, step.inputs)), list(map(tensor, step.outputs)))
            )
        return Plan(
            list(map(tensor, schedule.arguments)),
            list(map(tensor, schedule.state)),
            list(map(tensor, schedule.results)),
            list(map(tensor, schedule.offsets)),
            list(schedule.events),
            [(tensor(x), values(x)) for x in slots if x.data is not None],
            host_steps,
            FIRST_BUFFER_SLOT + len(slots),
            schedule.arena_bytes,
            sorted(generator.scratch_sizes, key=repr),
            threads if generator.is_parallel else 1,
        )

    @property
    def nbytes(self) -> int:
        """All the memory that a call needs, apart from the arena."""
        external = sum(x.nbytes for x in (*self.arguments, *self.state, *self.results))
        return max(self.scratch_sizes, default=0) * self.threads + external

    def to_bytes(self) -> bytes:
        def plain(x: Any) -> Any:
            if isinstance(x, Tensor):
                return dict(zip(x._fields, plain([*x[:-1], x.dtype.name])))
            if isinstance(x, Length):
                return {"terms": x.terms}
            return list(map(plain, x)) if isinstance(x, list | tuple) else x

        fields = [getattr(self, field.name) for field in dataclasses.fields(self)[:-1]]
        return json.dumps(plain(fields), default=int).encode() + b"\n" + self.code

    @staticmethod
    def from_bytes(data: bytes) -> Plan:
        def tensor(x: dict[str, Any]) -> Tensor | Length:
            if "terms" in x:
                return Length(polynomials.from_lists(x["terms"]))
            return Tensor(
                x["slot"], tuple(x["shape"]), tuple(x["strides"]), dtype_named(x["dtype"])
            )

        text, _, code = data.partition(b"\n")
        return Plan(*json.loads(text, object_hook=tensor), code=code)  # type: ignore[misc]
