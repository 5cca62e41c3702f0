"""Evaluating a stage's expressions at one point of its loops, or at a few neighbours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ngraph.ir.affine import Affine
from ngraph.schedule import ir
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.ir import INDIRECT, Access, Buffer, Expr, Guards, subexpressions
from ngraph_cuda.source import Body, Loops, literal, type_name

WIDEST_ACCESS = 16


def _starts_aligned(memory: Buffer, width: int) -> bool:
    if memory.tile is not None:
        return not any(length * memory.strides[dim] % width for dim, length in memory.tile.items())
    whole = memory.step_of
    return whole is None or (whole.strides[0] % width == 0 and _starts_aligned(whole.memory, width))


class Point:
    """`width` consecutive positions along the dim `along`, the lanes.

    `units` gives a number that divides each position.
    """

    def __init__(
        self,
        body: Body,
        geometry: Geometry,
        position: Mapping[int, str] | None = None,
        units: Mapping[int, int] | None = None,
    ) -> None:
        self.body, self.geometry = body, geometry
        self.position, self.units = dict(position or {}), dict(units or {})
        self.along: int | None = None
        self.width = 1
        self.known: dict[tuple[Expr, int], str] = {}

    def at(self, number: str, loops: Loops, width: int = 1) -> Point:
        """Further on, at one of the points of `loops`, whose last goes in steps of `width`."""
        point = Point(self.body, self.geometry, self.position, self.units)
        steps = [1] * (len(loops) - 1) + [width]
        digits = self.body.digits(
            number, [extent // step for (_, extent), step in zip(loops, steps)]
        )
        for (dim, _), digit, step in zip(loops, digits, steps):
            moved = f"{self.position.get(dim, 0)} + {digit} * {step}"
            point.position[dim] = (
                self.body.let("I", moved) if dim in self.position or step > 1 else digit
            )
            point.units[dim] = step if self.units.get(dim, step) % step == 0 else 1
        if width > 1:
            point.along, point.width = loops[-1][0], width
        return point

    def widest(self, roots: Sequence[Expr], loops: Loops) -> int:
        """The lanes along the last of `loops` that fill a 16-byte access."""
        if not loops:
            return 1
        dim, extent = loops[-1]
        addresses = self.geometry.addresses
        sizes = [
            x.dtype.itemsize
            for x in subexpressions(roots)
            if isinstance(x, Access) and addresses[x].step(dim) == 1
        ]
        width = min(WIDEST_ACCESS // min(max(sizes), 4), 8) if sizes else 1
        width //= 1 + (8 in sizes and 4 not in sizes)
        while extent % width:
            width //= 2
        return width

    def evaluate(self, roots: Sequence[Expr], lane: int = 0) -> list[str]:
        for expr in subexpressions(roots):
            if self._key(expr, lane) not in self.known:
                value = self._value(expr, lane)
                self.known[self._key(expr, lane)] = self.body.let(type_name(expr.dtype), value)
        return [self.known[self._key(root, lane)] for root in roots]

    def set_reduced(self, values: Sequence[str]) -> None:
        for expr in self.geometry.stage.expressions:
            if isinstance(expr, ir.Reduced):
                self.known |= {(expr, lane): value for lane, value in enumerate(values)}

    def _key(self, expr: Expr, lane: int) -> tuple[Expr, int]:
        return expr, lane if self.along in self.geometry.dims[expr] else 0

    def _value(self, expr: Expr, lane: int) -> str:
        args = [self.known[self._key(x, lane)] for x in expr.args]
        match expr:
            case ir.Apply(function="cast"):
                return f"cast<{type_name(expr.dtype)}>({args[0]})"
            case ir.Apply():
                return f"f_{expr.function}({', '.join(args)})"
            case ir.Literal():
                return literal(expr.value, expr.dtype)
            case ir.Coordinate():
                return self.value_of(expr.value, lane)
            case ir.Inside():
                return self._inside(expr.guards, lane)
            case ir.Load():
                return self._load(expr, lane, *args)
        raise AssertionError(f"{expr} has no value here")

    def value_of(self, affine: Affine, lane: int = 0) -> str:
        parts = [
            position if step == 1 else f"{position} * {step}"
            for dim, position in self.position.items()
            if (step := affine.step(dim))
        ]
        offset = affine.offset + (lane * affine.step(self.along) if self.along is not None else 0)
        return " + ".join([*parts, str(offset)] if offset or not parts else parts)

    def _inside(self, guards: Guards, lane: int) -> str:
        # Read as unsigned, a negative coordinate is too large.
        return " && ".join(f"U({self.value_of(x, lane)}) < {length}" for x, length in guards)

    def distance(self, access: Access, lane: int = 0, indirect: str | None = None) -> str:
        """From the start of its array, in elements."""
        address, memory = self.geometry.addresses[access], access.buffer.memory
        place = self.value_of(address, lane)
        if indirect is not None:
            place += f" + I({indirect}) * {address.step(INDIRECT)}"
        if memory in self.body.tile_starts:
            place += f" - {self.body.tile_starts[memory]}"
        return place

    def element(self, access: Access, lane: int = 0, indirect: str | None = None) -> str:
        return f"{self.body.arrays[access.buffer.memory]}[{self.distance(access, lane, indirect)}]"

    def pack_length(self, access: Access, indirect: Sequence[Expr] = ()) -> int:
        """How many lanes one instruction can move."""
        address = self.geometry.addresses[access]
        length = min(self.width, WIDEST_ACCESS // access.dtype.itemsize)
        if self.along is None or address.step(self.along) != 1:
            return 1
        steps = [address.step(dim) * self.units.get(dim, 1) for dim in (*self.position, INDIRECT)]
        is_aligned = not any(x % length for x in (*steps, address.offset))
        is_one_run = all(self.along not in self.geometry.dims[x] for x in indirect) and not any(
            coordinate.step(self.along) for coordinate, _ in getattr(access, "guards", ())
        )
        return (
            length
            if is_one_run and is_aligned and _starts_aligned(access.buffer.memory, length)
            else 1
        )

    def _load(self, load: ir.Load, lane: int, indirect: str | None = None) -> str:
        length, type_ = self.pack_length(load, load.args), type_name(load.dtype)
        value = self.element(load, lane, indirect)
        if length > 1:
            type_ = f"Pack<{type_}, {length}>"
            value = f"*(const {type_}*)&{value}"
        if load.guards:
            value = f"{self._inside(load.guards, lane)} ? {value} : {type_}{{}}"
        if length == 1:
            return value
        pack = self.body.let(type_, value)
        self.known |= {(load, lane + n): f"{pack}.at[{n}]" for n in range(1, length)}
        return f"{pack}.at[0]"

    def store_all(self, stores: Sequence[ir.Store] | None = None) -> None:
        stores = self.geometry.stage.stores if stores is None else stores
        for lane in range(self.width):
            self.evaluate([x for store in stores for x in store.args], lane)
        for store in stores:
            length = 1 if store.adds else self.pack_length(store, store.args[1:])
            for lane in range(0, self.width, length):
                value, *indirect = self.evaluate(store.args, lane)
                place = self.element(store, lane, *indirect)
                if length > 1:
                    pack = f"Pack<{type_name(store.dtype)}, {length}>"
                    values = [self.evaluate(store.args, lane + n)[0] for n in range(length)]
                    place, value = f"*({pack}*)&{place}", f"{pack}{{{{{', '.join(values)}}}}}"
                self.body.add(f"{place} = {f'f_add({place}, {value})' if store.adds else value};")
