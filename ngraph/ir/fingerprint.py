"""What generated code depends on in a program, so that equal programs can share it."""

import dataclasses
import hashlib

from ngraph import ir
from ngraph.ir import Function, Node, Program


class Fingerprint:
    """`digest` leaves out the values of arrays, host functions and the wording of errors.

    Code refers to those by their position in `bound`.
    """

    def __init__(self, program: Program) -> None:
        self.bound: list[ir.Primitive] = []
        self._positions: dict[int, int] = {}
        self._lines = [repr((program.argument_count, program.result_count, program.written))]
        self._add(program.function)
        self._lines.append(repr((program.symbols, program.layouts if any(program.layouts) else ())))
        self.digest = hashlib.sha256("\n".join(self._lines).encode()).hexdigest()
        del self._lines

    def position(self, primitive: ir.Primitive) -> int | None:
        return self._positions.get(id(primitive))

    def _bind(self, primitive: ir.Primitive) -> int:
        if id(primitive) not in self._positions:
            self._positions[id(primitive)] = len(self.bound)
            self.bound.append(primitive)
        return self._positions[id(primitive)]

    def _details(self, node: Node) -> object:
        match primitive := node.primitive:
            case ir.Constant(data):
                return self._bind(primitive) if node.shape else data
            case ir.CheckIndices(length, wraps):
                return self._bind(primitive), length, wraps
            case ir.Sort():
                return primitive, primitive.types
            case ir.CallOut():
                return self._bind(primitive), primitive.name, primitive.types
            case ir.Control():
                for body in primitive.bodies:
                    self._add(body)
                return primitive, primitive.types
        assert dataclasses.is_dataclass(primitive)
        return primitive

    def _add(self, function: Function) -> None:
        numbers = {
            node: n for n, node in enumerate(dict.fromkeys([*function.inputs, *function.nodes]))
        }
        for node in numbers:
            details, inputs = self._details(node), [numbers[x] for x in node.inputs]
            kind = type(node.primitive).__name__
            self._lines.append(f"{kind} {details} {inputs} {node.shape} {node.dtype.char}")
        self._lines.append(f"return {[numbers[x] for x in function.outputs]}")
