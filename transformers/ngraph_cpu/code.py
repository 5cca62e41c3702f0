"""Writing LLVM IR as text, already in the form that an optimizer would leave it in."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ngraph.ir import polynomials
from ngraph.ir.lengths import Length, is_open, symbol
from ngraph.util.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from ngraph_cpu.runtime import LENGTHS_SLOT

_FLOAT_TYPES = {FLOAT32: "float", FLOAT64: "double"}
_FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}
_UNLIKELY = '!{!"branch_weights", i32 1, i32 10000}'
_PURE = "nounwind willreturn memory(none)"


@functools.cache
def element_type(dtype: DType) -> str:
    """16-bit floats are held as their bits."""
    return "i1" if dtype == BOOL else _FLOAT_TYPES.get(dtype) or f"i{8 * dtype.itemsize}"


def vector_type(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """A vector, or a scalar if `width` is 1. Operators emit instructions, and take numbers too."""

    code: Code
    name: str
    dtype: DType
    width: int = 1

    @property
    def type(self) -> str:
        return vector_type(element_type(self.dtype), self.width)

    @property
    def is_float(self) -> bool:
        return self.dtype in _FLOAT_TYPES

    @property
    def is_constant(self) -> bool:
        return not self.name.startswith("%")

    @property
    def overload(self) -> str:
        """How the name of an intrinsic spells this type."""
        element = f"f{8 * self.dtype.itemsize}" if self.is_float else element_type(self.dtype)
        return element if self.width == 1 else f"v{self.width}{element}"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Value | float) -> Value:
        return (
            other if isinstance(other, Value) else self.code.constant(other, self.dtype, self.width)
        )

    def derive(self, instruction: str, dtype: DType | None = None) -> Value:
        return Value(self.code, self.code.assign(instruction), dtype or self.dtype, self.width)

    def opaque(self) -> Value:
        """This integer, of which LLVM then knows nothing."""
        return self.derive(f'call {self.type} asm "", "=r,0"({self}) {_PURE}')

    def binary(self, opcode: str, other: Value | float) -> Value:
        return self.derive(f"{opcode} {self}, {self.like(other).name}")

    def __add__(self, other: Value | float) -> Value:
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.binary("fdiv", other)

    def __floordiv__(self, other: Value | int) -> Value:
        if type(other) is int and other > 0 and other & other - 1 == 0:
            return self >> other.bit_length() - 1
        quotient = self.binary("sdiv", other)
        rest = self - quotient * other
        return quotient.where(rest.compare("ne", 0) & ((rest ^ other) < 0), quotient - 1)

    def __and__(self, other: Value | int) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self.binary("xor", other)

    def __lshift__(self, other: Value | int) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __neg__(self) -> Value:
        return self.derive(f"fneg {self}") if self.is_float else self.like(0) - self

    def compare(self, test: str, other: Value | float) -> Value:
        if self.is_float:
            return self.derive(f"fcmp {_FLOAT_TESTS[test]} {self}, {self.like(other).name}", BOOL)
        sign = "" if test in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
        return self.derive(f"icmp {sign}{test} {self}, {self.like(other).name}", BOOL)

    def __lt__(self, other: Value | float) -> Value:
        return self.compare("lt", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.like(other).compare("lt", self)

    def where(self, condition: Value, other: Value | float) -> Value:
        """This value, with `other` in its place where `condition` holds."""
        return self.derive(f"select {condition}, {self.like(other)}, {self}")

    def convert(self, opcode: str, dtype: DType) -> Value:
        wanted = vector_type(element_type(dtype), self.width)
        if wanted == self.type:
            return Value(self.code, self.name, dtype, self.width)
        return self.derive(f"{opcode} {self} to {wanted}", dtype)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        arguments = [self, *map(self.like, others)]
        return Value(
            self.code,
            self.code.call(self.type, f"llvm.{name}.{self.overload}", arguments),
            self.dtype,
            self.width,
        )

    def multiply_add(self, factor: Value | float, term: Value | float) -> Value:
        """Rounded once where the machine can do so."""
        return (
            self.intrinsic("fma", factor, term)
            if self.code.module.has_fma
            else self * factor + term
        )

    def shuffle(self, lanes: Sequence[int], other: Value | float = 0) -> Value:
        """Lanes of this vector, followed by `other`."""
        if len(lanes) == 1:
            return self.lane(lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        name = self.code.assign(f"shufflevector {self}, {self.like(other)}, {mask}")
        return Value(self.code, name, self.dtype, len(lanes))

    def lane(self, lane: int) -> Value:
        if self.width == 1:
            return self
        return Value(self.code, self.code.assign(f"extractelement {self}, i32 {lane}"), self.dtype)

    def with_lane(self, lane: int, scalar: Value) -> Value:
        return self.derive(f"insertelement {self}, {scalar}, i32 {lane}")

    def padded(self, width: int, filler: float = 0) -> Value:
        """This vector followed by `filler`, up to `width`."""
        if self.width == width:
            return self
        if self.width == 1:
            return self.code.constant(filler, self.dtype, width).with_lane(0, self)
        return self.shuffle([min(lane, self.width) for lane in range(width)], filler)

    def splat(self, width: int) -> Value:
        if self.width == width:
            return self
        if self.is_constant:
            return Value(self.code, f"splat ({self})", self.dtype, width)
        empty = Value(self.code, "poison", self.dtype, width)
        first = empty.with_lane(0, self)
        return first.derive(f"shufflevector {first}, {empty}, <{width} x i32> zeroinitializer")


def from_lanes(lanes: Sequence[Value]) -> Value:
    if len(lanes) == 1:
        return lanes[0]
    vector = Value(lanes[0].code, "poison", lanes[0].dtype, len(lanes))
    for lane, scalar in enumerate(lanes):
        vector = vector.with_lane(lane, scalar)
    return vector


def digits(number: Value, bases: Sequence[int]) -> list[Value]:
    """`number` in a mixed radix, most significant first."""
    digits = []
    for base in reversed(bases[1:]):
        digits.append(number.binary("urem", base))
        number = number.binary("udiv", base)
    return [number, *reversed(digits)]


def _symbols(length: Length) -> list[polynomials.Symbol]:
    return [x for x in polynomials.atoms_in(length.terms) if isinstance(x, polynomials.Symbol)]


def bound_of(length: Any) -> float:
    """The most that a number, or a product of `Code.part`s, can be."""
    if not isinstance(length, Length):
        return int(length)
    return length.typical if all(x.position < 0 for x in _symbols(length)) else math.inf


class Module:
    """Functions and constants. Equal ones are defined, and so compiled, once."""

    def __init__(self, has_fma: bool) -> None:
        self.has_fma = has_fma
        self.declarations: dict[str, str] = {}
        self._functions: dict[tuple[str, str], str] = {}
        self._constants: dict[str, str] = {}
        # The names of functions, by what they were made from.
        self.made: dict[object, str] = {}

    def define(self, hint: str, parameters: str, code: Code) -> str:
        """Add a function that returns nothing, and give its name."""
        key = (parameters, code.text("ret void"))
        return self._functions.setdefault(key, f"{hint}{len(self._functions)}")

    def constant(self, typed_value: str) -> str:
        return self._constants.setdefault(typed_value, f"@constant{len(self._constants)}")

    def text(self, attributes: str) -> str:
        defined = set(self._functions.values())
        return "\n".join(
            [
                *(line for name, line in self.declarations.items() if name not in defined),
                *(
                    f"{name} = private constant {value}, align 8"
                    for value, name in self._constants.items()
                ),
                *(
                    f"define internal void @{name}({parameters}) #0 {body}"
                    for (parameters, body), name in self._functions.items()
                ),
                f"attributes #0 = {{ nounwind {attributes} }}",
            ]
        )


class Code:
    """The body of one function. Pointers are plain names."""

    def __init__(self, module: Module, is_hot: bool = False) -> None:
        self.module, self._is_hot = module, is_hot
        self._lines: list[str] = []
        self._stack: dict[str, int] = {}
        self._block = "start"
        self._count = 0
        # Open lengths are worked out once, at the start, unless they belong to a loop.
        self._prologue: list[str] = []
        self._lengths: dict[Length, Value] = {}
        self._parts: list[Value] = []

    def text(self, last: str) -> str:
        blocks = [f"%{name} = alloca [{n} x i8], align 64" for name, n in self._stack.items()]
        return "\n".join(["{", "start:", *blocks, *self._prologue, *self._lines, last, "}"])

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, instruction: str) -> None:
        self._lines.append(instruction)

    def assign(self, instruction: str) -> str:
        name = self._fresh("%v")
        self._lines.append(f"{name} = {instruction}")
        return name

    def call(self, returns: str, function: str, arguments: Sequence[Value | str]) -> str:
        """Call with values, or with `"type name"` strings."""
        types = ", ".join(
            str(x).rsplit(" ", 1)[0] if isinstance(x, str) else x.type for x in arguments
        )
        self.module.declarations[function] = f"declare {returns} @{function}({types})"
        instruction = f"call {returns} @{function}({', '.join(map(str, arguments))})"
        if returns != "void":
            return self.assign(instruction)
        self.emit(instruction)
        return ""

    def constant(self, number: Any, dtype: DType, width: int = 1) -> Value:
        if isinstance(number, Length):
            return self._length(number).convert("trunc", dtype).splat(width)
        array = np.asarray(number).astype(dtype)
        if dtype in _FLOAT_TYPES:
            name = f"0x{int(array.astype(FLOAT64).view(np.uint64)):016X}"
        else:
            name = (
                str(bool(array)).lower() if dtype == BOOL else str(array.view(f"i{dtype.itemsize}"))
            )
        return Value(self, name, dtype).splat(width)

    def integer(self, number: int | Value) -> Value:
        if isinstance(number, Length):
            return self._length(number)
        return number if isinstance(number, Value) else Value(self, str(number), INT64)

    def part(self, length: Value, most: int) -> int:
        """A value from 1 to `most`, as an open length. It holds where `length` is defined."""
        if most == 1:
            return 1
        self._parts.append(length)
        own: int = symbol(-len(self._parts), 1, most)
        return own

    def _length(self, length: Length) -> Value:
        def value_of(own: Any) -> Value:
            if own.position < 0:
                return self._parts[~int(own.position)]
            if length.terms != (alone := polynomials.of_atom(own)):
                return self._length(Length(alone))
            values = self.assign(f"load ptr, ptr {self.offset('%table', INT64, LENGTHS_SLOT)}")
            return self.load(self.offset(values, INT64, own.position), INT64)

        if length in self._lengths:
            return self._lengths[length]
        lines, is_shared = self._lines, not any(x.position < 0 for x in _symbols(length))
        self._lines = self._prologue if is_shared else lines
        value: Value = polynomials.evaluate(length.terms, value_of, self.integer(1))
        self._lines = lines
        if is_shared:
            self._lengths[length] = value
        return value

    def offset(self, pointer: str, dtype: DType, elements: int | Value) -> str:
        distance = self.integer(elements)
        if distance.name == "0":
            return pointer
        return self.assign(f"getelementptr i{8 * dtype.itemsize}, ptr {pointer}, {distance}")

    def load(self, pointer: str, dtype: DType, width: int = 1, mask: Value | None = None) -> Value:
        """Lanes outside `mask` touch no memory, and are 0."""
        type_ = vector_type(element_type(dtype), width)
        if mask is not None:
            zeros = self.constant(0, dtype, width)
            name = f"llvm.masked.load.{zeros.overload}.p0"
            return Value(
                self, self.call(type_, name, [f"ptr {pointer}", "i32 1", mask, zeros]), dtype, width
            )
        return Value(
            self, self.assign(f"load {type_}, ptr {pointer}, align {dtype.itemsize}"), dtype, width
        )

    def store(self, pointer: str, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.emit(f"store {value}, ptr {pointer}, align {value.dtype.itemsize}")
        else:
            name = f"llvm.masked.store.{value.overload}.p0"
            self.call("void", name, [value, f"ptr {pointer}", "i32 1", mask])

    def allocate(self, purpose: str, dtype: DType, count: int) -> str:
        """Room on the stack. Each purpose has one block, which its uses take in turn."""
        self._stack[purpose] = max(self._stack.get(purpose, 0), count * dtype.itemsize)
        return f"%{purpose}"

    def any(self, mask: Value) -> Value:
        """Whether some lane is true."""
        if mask.width == 1:
            return mask
        return Value(self, self.call("i1", f"llvm.vector.reduce.or.{mask.overload}", [mask]), BOOL)

    def prefetch(self, pointer: str) -> None:
        """Into the second-level cache. Any address is harmless."""
        self.call("void", "llvm.prefetch.p0", [f"ptr {pointer}", "i32 0", "i32 2", "i32 1"])

    def _enter(self, block: str) -> None:
        self.emit(f"{block}:")
        self._block = block

    def loop(
        self,
        start: int | Value,
        stop: int | Value,
        step: int,
        body: Callable[[Value, list[Value]], Sequence[Value] | None],
        carried: Sequence[Value] = (),
    ) -> list[Value]:
        """Run `body(counter, carried)` at least once; it gives the next carried values."""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            return list(body(self.integer(start), list(carried)) or ())
        before, head = self._block, self._fresh("loop")
        self.emit(f"br label %{head}")
        self._enter(head)
        first = [self.integer(start), *carried]
        phis = [Value(self, self._fresh("%v"), x.dtype, x.width) for x in first]
        place = len(self._lines)
        results = list(body(phis[0], phis[1:]) or ())
        counter = phis[0].binary("add nsw", self.integer(step))
        if not self._is_hot:
            # Hidden from LLVM's strength reduction, which would take a third of its time.
            counter = counter.opaque()
        self._lines[place:place] = [
            f"{phi.name} = phi {phi.type} [{a.name}, %{before}], [{b.name}, %{self._block}]"
            for phi, a, b in zip(phis, first, [counter, *results], strict=True)
        ]
        self.emit(f"br {counter < self.integer(stop)}, label %{head}, label %{head}.end")
        self._enter(f"{head}.end")
        return results

    def loop_if_any(
        self,
        start: int | Value,
        stop: int | Value,
        step: int,
        body: Callable[[Value, list[Value]], Sequence[Value] | None],
        carried: Sequence[Value] = (),
    ) -> list[Value]:
        """As `loop`, for a range that may be empty."""
        is_any = self.integer(start) < self.integer(stop)
        return self.when(is_any, lambda: self.loop(start, stop, step, body, carried), carried)

    def when(
        self,
        condition: Value,
        body: Callable[[], Sequence[Value] | None],
        otherwise: Sequence[Value] = (),
    ) -> list[Value]:
        """What `body` gives, which runs only if `condition` holds."""
        before, name = self._block, self._fresh("when")
        self.emit(f"br {condition}, label %{name}, label %{name}.end")
        self._enter(name)
        results, last = body() or (), self._block
        self.emit(f"br label %{name}.end")
        self._enter(f"{name}.end")
        return [
            a.derive(f"phi {a.type} [{a.name}, %{before}], [{b.name}, %{last}]")
            for a, b in zip(otherwise, results)
        ]

    def fill(self, pointer: str, vector: Value, count: int) -> None:
        """Store `vector` over `count` elements, and to the end of the last one."""
        self.loop(
            0,
            count,
            vector.width,
            lambda i, _: self.store(self.offset(pointer, vector.dtype, i), vector),
        )

    def in_parts(self, length: int, part: int, body: Callable[[Value, int], None]) -> None:
        """Call `body(start, length)` for each part. Of a fixed length, a short one has own code."""
        if is_open(length):
            most = int(min(part, bound_of(length)))

            def one(start: Value, _: list[Value]) -> None:
                body(start, self.part((self.integer(length) - start).intrinsic("smin", part), most))

            self.loop(0, length, part, one)
            return
        if whole := length - length % part:
            self.loop(0, whole, part, lambda start, _: body(start, part))
        if whole < length:
            body(self.integer(whole), length - whole)

    def for_part(self, number: Value, length: int, part: int, body: Callable[[int], None]) -> None:
        """Call `body` with the length of the part of this number."""
        whole, rest = divmod(length, part)
        if is_open(length):
            own = (self.integer(length) - number * part).intrinsic("smin", part)
            body(self.part(own, int(min(part, bound_of(length)))))
        elif whole and rest:
            self.branch(number < whole, lambda: body(part), lambda: body(rest))
        else:
            body(rest or part)

    def branch(
        self,
        condition: Value,
        if_true: Callable[[], None],
        if_false: Callable[[], None] | None = None,
    ) -> None:
        name = self._fresh("if")
        self.emit(f"br {condition}, label %{name}.true, label %{name}.false")
        for side, body in (("true", if_true), ("false", if_false)):
            self._enter(f"{name}.{side}")
            if body is not None:
                body()
            self.emit(f"br label %{name}.end")
        self._enter(f"{name}.end")

    def rarely(self, mask: Value, usual: Value, other: Callable[[], Value]) -> Value:
        """`usual`, with `other()` in the lanes of `mask`. That runs only if there are any."""
        before, name = self._block, self._fresh("rare")
        self.emit(f"br {self.any(mask)}, label %{name}, label %{name}.end, !prof {_UNLIKELY}")
        self._enter(name)
        mended, last = usual.where(mask, other()), self._block
        self.emit(f"br label %{name}.end")
        self._enter(f"{name}.end")
        return usual.derive(f"phi {usual.type} [{usual.name}, %{before}], [{mended.name}, %{last}]")

    def return_if(self, condition: Value, result: str) -> None:
        name = self._fresh("exit")
        self.emit(f"br {condition}, label %{name}, label %{name}.not")
        self._enter(name)
        self.emit(f"ret {result}")
        self._enter(f"{name}.not")

    @contextmanager
    def while_true(self, test: Callable[[], Value]) -> Iterator[None]:
        name = self._fresh("while")
        self.emit(f"br label %{name}")
        self._enter(name)
        self.emit(f"br {test()}, label %{name}.body, label %{name}.end")
        self._enter(f"{name}.body")
        yield
        self.emit(f"br label %{name}")
        self._enter(f"{name}.end")
