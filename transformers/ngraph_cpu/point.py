"""Evaluating a stage's expressions at one point of its loops, for a vector of positions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open
from ngraph.schedule import ir
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.ir import INDIRECT, Buffer, Expr, Guards, Stage, subexpressions
from ngraph.util.dtypes import BOOL, INT32, INT64, DType
from ngraph_cpu import scalar
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Value, from_lanes

_BYTE = np.dtype(np.uint8)


def _in_memory(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else dtype


def ramp(like: Value, width: int, step: int = 1) -> Value:
    lanes = ", ".join(f"{like.type} {lane * step}" for lane in range(width))
    return Value(like.code, f"<{lanes}>", like.dtype, width)


class Frame(Geometry):
    """A stage, and where its buffers are."""

    def __init__(self, code: Code, stage: Stage, pointers: Mapping[Buffer, str]) -> None:
        super().__init__(stage)
        self.code, self.pointers = code, pointers


@dataclass(frozen=True)
class Point:
    """`width` consecutive positions along `along`. Values that do not vary there stay scalars."""

    frame: Frame
    position: Mapping[int, Value] = field(default_factory=dict)
    along: int | None = None
    width: int = 1
    known: dict[Expr, Value] = field(default_factory=dict)
    # At the end of an open length, the lanes that are within it. The first always is.
    mask: Value | None = None

    def moved(self, dim: int, distance: Value | int, width: int = 1) -> Point:
        """Further along `dim`. What is known so far must not vary in it."""
        position = self.frame.code.integer(distance)
        if dim in self.position:
            position = self.position[dim] + position
        moved = replace(self, position={**self.position, dim: position}, known=dict(self.known))
        return replace(moved, along=dim, width=width) if width > 1 else moved

    def hoist(self, roots: Sequence[Expr], dims: Iterable[int]) -> None:
        """Evaluate now what does not vary in `dims`."""
        varying = set(dims)
        self.evaluate(
            [
                x
                for x in subexpressions(roots)
                if varying.isdisjoint(self.frame.dims[x]) and not isinstance(x, ir.Store)
            ]
        )

    def evaluate(self, roots: Sequence[Expr]) -> list[Value]:
        for expr in subexpressions(roots):
            if expr not in self.known:
                self.known[expr] = self._value(expr)
        return [self.known[root] for root in roots]

    def _value(self, expr: Expr) -> Value:
        args = [self.known[x] for x in expr.args]
        match expr:
            case ir.Apply(dtype, [ir.Coordinate(value=position)], "cast") if dtype == INT32:
                return self._coordinates(position, INT32)
            case ir.Apply():
                width = max(x.width for x in args)
                return scalar.apply(expr.function, [x.splat(width) for x in args], expr.dtype)
            case ir.Literal():
                return self.frame.code.constant(expr.value, expr.dtype)
            case ir.Coordinate():
                return self._coordinates(expr.value, INT64)
            case ir.Inside():
                return self._inside(expr.guards)
            case ir.Load():
                return cast(self._load(expr, *args), expr.dtype)
        raise AssertionError(f"{expr} has no value here")

    def first(self, affine: Affine) -> Value:
        """The value of `affine` in the first lane."""
        code = self.frame.code
        total, offset = None, affine.offset
        # In the order that loops were entered, so that the outer part can leave the inner loops.
        for dim, position in self.position.items():
            if position.is_constant:
                offset += int(position.name) * affine.step(dim)
            elif step := affine.step(dim):
                term = position if step == 1 else position * code.integer(step)
                total = term if total is None else total + term
        if total is None:
            return code.integer(offset)
        return total + code.integer(offset) if offset else total

    def _lane_step(self, affine: Affine) -> int:
        return 0 if self.along is None else affine.step(self.along)

    def _coordinates(self, affine: Affine, dtype: DType, is_opaque: bool = False) -> Value:
        first, step = cast(self.first(affine), dtype), self._lane_step(affine)
        first = first.opaque() if is_opaque else first
        if not step:
            return first
        if is_open(step):
            return first.splat(self.width) + ramp(first, self.width) * step
        return first.splat(self.width) + ramp(first, self.width, step)

    def _inside(self, guards: Guards) -> Value:
        tests = []
        for coordinate, length in guards:
            ends = (length, *coordinate.bounds(self.frame.stage.extents))
            reach = math.inf if is_open(*ends) else max(map(abs, ends))
            # Given a constant mask, LLVM may turn part of a masked load into a plain one.
            value = self._coordinates(coordinate, INT32 if reach < 2**30 else INT64, is_opaque=True)
            # Read as unsigned, a negative coordinate is too large.
            tests.append(value.convert("bitcast", np.dtype(f"u{value.dtype.itemsize}")) < length)
        width = max(test.width for test in tests)
        result = tests[0].splat(width)
        for test in tests[1:]:
            result &= test.splat(width)
        return result

    def pointer(self, access: ir.Access, indirect: Value | None = None) -> str:
        """The address in the first lane."""
        address = self.frame.addresses[access]
        distance = self.first(address)
        if indirect is not None:
            distance += indirect * address.step(INDIRECT)
        return self.frame.code.offset(
            self.frame.pointers[access.buffer.memory], access.dtype, distance
        )

    def _lane_pointers(self, access: ir.Access, indirect: Value | None) -> list[str]:
        code, step = self.frame.code, self._lane_step(self.frame.addresses[access])
        if indirect is not None and indirect.width > 1:
            firsts = [self.pointer(access, indirect.lane(lane)) for lane in range(self.width)]
        else:
            firsts = [self.pointer(access, indirect)] * (self.width if step else 1)
        return [code.offset(first, access.dtype, lane * step) for lane, first in enumerate(firsts)]

    def _load(self, load: ir.Load, indirect: Value | None = None) -> Value:
        code, dtype = self.frame.code, _in_memory(load.dtype)
        mask = self._inside(load.guards) if load.guards else None
        step = self._lane_step(self.frame.addresses[load])
        if self.mask is not None and (step or (indirect is not None and indirect.width > 1)):
            mask = self.mask if mask is None else self.mask & mask.splat(self.width)
        if abs(step) == 1 and (indirect is None or indirect.width == 1):
            lanes = range(self.width)[::step]
            pointer = code.offset(
                self.pointer(load, indirect), dtype, min(step, 0) * (self.width - 1)
            )
            if mask is not None:
                mask = mask.splat(self.width) if step > 0 else mask.splat(self.width).shuffle(lanes)
            vector = code.load(pointer, dtype, self.width, mask)
            return vector if step > 0 else vector.shuffle(lanes)
        pointers = self._lane_pointers(load, indirect)
        if mask is not None:
            nowhere = code.module.constant("i64 0")
            pointers = [
                code.assign(
                    f"select {mask.lane(lane)}, ptr {pointers[lane % len(pointers)]}, ptr {nowhere}"
                )
                for lane in range(max(len(pointers), mask.width))
            ]
        return from_lanes([code.load(pointer, dtype) for pointer in pointers])

    def store_all(self) -> None:
        stores = self.frame.stage.stores
        self.evaluate([x for store in stores for x in store.args])
        for store in stores:
            self._store(store, *(self.known[x] for x in store.args))

    def _store(self, store: ir.Store, value: Value, indirect: Value | None = None) -> None:
        code = self.frame.code
        value = value.splat(self.width)
        step = self._lane_step(self.frame.addresses[store])
        if step == 1 and (indirect is None or indirect.width == 1):
            pieces, mask = [(self.pointer(store, indirect), value)], self.mask
        else:
            pointers, mask = self._lane_pointers(store, indirect), None
            if self.mask is not None:
                nowhere = code.allocate("nowhere", INT64, 1)
                pointers = [
                    code.assign(f"select {self.mask.lane(lane)}, ptr {pointer}, ptr {nowhere}")
                    for lane, pointer in enumerate(pointers)
                ]
            pieces = [(pointer, value.lane(lane)) for lane, pointer in enumerate(pointers)]
        for pointer, piece in pieces:
            piece = cast(piece, _in_memory(store.dtype))
            if store.adds:
                piece = code.load(pointer, piece.dtype, piece.width, mask) + piece
            code.store(pointer, piece, mask)
