"""Calling MPI from generated code. Its addresses and handles arrive in a row of words."""

from collections.abc import Callable, Sequence

import numpy as np

from ngraph import ir
from ngraph.util.dtypes import INT64, Array
from ngraph_cpu.code import Code, Value

_FIELDS = (
    *("signature", "negated", "largest", "negated_least"),
    *("communicator", "int64", "max", "element", "operation", "sent"),
    *("Allreduce", "Iallreduce", "Allgatherv", "Test", "Wait"),
    *("flag", "status"),
)
# The last field has room for any library's MPI_Status.
_ROW = len(_FIELDS) + 7


def rows_for(primitives: Sequence[ir.Primitive]) -> Array:
    """One for each step that the host may be asked to carry out."""
    rows = np.zeros((len(primitives), _ROW), np.uint64)
    for row, primitive in zip(rows, primitives):
        if isinstance(primitive, ir.Collective):
            given = primitive.exchange.native()
            row[: len(_FIELDS)] = [given.get(name, 0) % 2**64 for name in _FIELDS]
    return rows


def refuse(primitive: ir.Collective, row: Array) -> None:
    start = _FIELDS.index("largest")
    primitive.exchange.refuse(*row[start : start + 2].view(INT64).tolist())


class CollectiveCode:
    """Handles are passed as 64-bit words, which suits both MPICH's ints and Open MPI's pointers."""

    def __init__(self, code: Code, rows: str, number: int) -> None:
        self._code, self._row = code, code.offset(rows, INT64, number * _ROW)

    def _place(self, name: str) -> str:
        return self._code.offset(self._row, INT64, _FIELDS.index(name))

    def _word(self, name: str) -> Value:
        return self._code.load(self._place(name), INT64)

    def _call(self, name: str, *arguments: Value | str) -> None:
        function = self._code.assign(f"load ptr, ptr {self._place(name)}")
        listed = ", ".join(f"ptr {x}" if isinstance(x, str) else str(x) for x in arguments)
        self._code.assign(f"call i32 {function}({listed})")

    def agree(self, on_mismatch: Callable[[], None]) -> None:
        buffers = self._place("signature"), self._place("largest")
        self._call(
            "Allreduce",
            *buffers,
            self._code.integer(2),
            *map(self._word, ("int64", "max", "communicator")),
        )
        differ = (self._word("largest") + self._word("negated_least")).compare("ne", 0)
        self._code.branch(differ, on_mismatch)

    def start_allreduce(self, x: str, result: str, request: str) -> None:
        self._call(
            "Iallreduce",
            x,
            result,
            *map(self._word, ("sent", "element", "operation", "communicator")),
            request,
        )

    def gather(self, x: str, counts: str, starts: str, result: str) -> None:
        sent, element, communicator = map(self._word, ("sent", "element", "communicator"))
        self._call("Allgatherv", x, sent, element, result, counts, starts, element, communicator)

    def make_progress(self, request: str) -> None:
        self._call("Test", request, self._place("flag"), self._place("status"))

    def wait(self, request: str) -> None:
        self._call("Wait", request, self._place("status"))
