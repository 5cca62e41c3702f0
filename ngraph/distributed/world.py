"""The ranks of the job, and how they keep in step.

Before each collective the ranks compare a signature of it, so that a mismatch is an error and not a
hang. A rank that ends does the same, and one that raises stops the job.
"""

import atexit
import ctypes
import functools
import multiprocessing
import os
import sys
import time
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ngraph.graph.keys import keys
from ngraph.ir import Collective, Node, build
from ngraph.util import launch, system
from ngraph.util.dtypes import BOOL, INT64, Array, DType, dtype_named
from ngraph.util.extras import install_hint

# A rank leaves its process, number and size here for its workers, which must not start MPI.
_RANK_VARIABLE = "_NGRAPH_RANK"

REDUCTIONS = ("sum", "max", "min")
_KINDS = ("end", *REDUCTIONS, "allgather", "broadcast", "rows", "share")
# A packed signature is, from the top: the kind, then these many bits for each other field.
_DTYPE_BITS, _ROOT_BITS, _ELEMENT_BITS = 4, 22, 32
_DTYPES = (
    *("bool", "bfloat16", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


class Signature(NamedTuple):
    """What all ranks must agree on. It packs into one positive int64."""

    kind: str
    dtype: str = "bool"
    root: int = 0
    elements: int = 0

    def packed(self) -> int:
        if self.elements >= 2**31:
            raise ValueError(
                f"MPI cannot move {self.elements:,} elements at once\nFix: send parts."
            )
        head = _KINDS.index(self.kind) << _DTYPE_BITS | _DTYPES.index(self.dtype)
        return (head << _ROOT_BITS | self.root) << _ELEMENT_BITS | self.elements


def _described(packed: int) -> str:
    rest, elements = divmod(packed, 2**_ELEMENT_BITS)
    head, root = divmod(rest, 2**_ROOT_BITS)
    kind, tensor = _KINDS[head >> _DTYPE_BITS], f"{elements} {_DTYPES[head % 2**_DTYPE_BITS]}"
    return {
        "end": "has ended",
        "allgather": f"is in an allgather of {tensor}",
        "broadcast": f"is in a broadcast of {tensor} from rank {root}",
        "rows": f"is exchanging rows of {tensor}",
        "share": "is sharing its first state or its set-up",
    }.get(kind, f"is in an allreduce ({kind}) of {tensor}")


def _parent_rank() -> tuple[int, int] | None:
    """The rank that started this process as its worker, and the size of its job."""
    if _RANK_VARIABLE not in os.environ:
        return None
    process, rank, size = map(int, os.environ[_RANK_VARIABLE].split())
    # A fork server imports the program too, and is no worker as far as `multiprocessing` says.
    return (rank, size) if _is_worker() or os.getppid() == process else None


def _is_worker() -> bool:
    return multiprocessing.current_process().name != "MainProcess"


class World:
    def __init__(self) -> None:
        if parent := _parent_rank():
            raise RuntimeError(
                f"a worker process of rank {parent[0]} cannot join in collectives\n"
                "Fix: call them in the rank itself, under `if __name__ == '__main__':`."
            )
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            cause, fix = str(error).strip().partition("\n")[0], install_hint("mpi")
            raise ImportError(f"MPI cannot be loaded ({cause})\nFix: {fix}") from error
        self.mpi: Any = MPI
        # The user's own messages cannot then meet these.
        self.communicator = self.mpi.COMM_WORLD.Dup()
        self.communicator.Set_errhandler(MPI.ERRORS_ARE_FATAL)
        self.rank, self.size = self.communicator.Get_rank(), self.communicator.Get_size()
        if self.size == 1 and launch.ranks() > 1:
            raise OSError(
                f"the launcher has started {launch.ranks()} ranks, but MPI sees this one alone\n"
                "Fix: use the mpiexec of the MPI that mpi4py loads, or give srun --mpi=pmi2."
            )
        keys.rank = self.rank
        if self.size > 1:
            os.environ[_RANK_VARIABLE] = f"{os.getpid()} {self.rank} {self.size}"
            self._show_exception, sys.excepthook = sys.excepthook, self._on_exception
            atexit.register(self._on_exit)
            machine = self.communicator.Split_type(MPI.COMM_TYPE_SHARED)
            launch.local_cores[:] = machine.allgather(system.own_cores())
            machine.Free()

    def abort(self, status: int = 1) -> NoReturn:
        """End all ranks."""
        sys.stdout.flush()
        sys.stderr.flush()
        # The launcher drops what it has not yet passed on.
        time.sleep(0.2)
        self.mpi.COMM_WORLD.Abort(status)
        os._exit(status)

    def _on_exception(self, *exception: Any) -> None:
        print(f"rank {self.rank} has failed:", file=sys.stderr)
        self._show_exception(*exception)
        self.abort()

    def _on_exit(self) -> None:
        try:
            if not self.mpi.Is_finalized():
                self.agree(Signature("end"))
        except RuntimeError as error:
            print(f"rank {self.rank} has ended too soon: {error}", file=sys.stderr)
            self.abort()

    def agree(self, signature: Signature) -> None:
        own, found = signature.packed(), np.empty(2, np.int64)
        self.communicator.Allreduce(np.array([own, -own]), found, self.mpi.MAX)
        if found[0] != -found[1]:
            refuse(*found.tolist())

    def shared(self, value: Any) -> list[Any]:
        """A small Python value from each rank."""
        self.agree(Signature("share"))
        return list(self.communicator.allgather(value))

    def from_first(self, array: Array) -> Array:
        """Rank 0's array."""
        self.agree(Signature("broadcast", array.dtype.name, 0, array.size))
        copy = np.array(array, order="C")
        self.communicator.Bcast(_plain(copy.reshape(-1)))
        return copy

    def total(self, *numbers: float) -> list[float]:
        exchange = Exchange(self, Signature("sum", "float64", 0, len(numbers)), len(numbers))
        return list(exchange.reduce(np.array(numbers, np.float64))[0].tolist())

    def reduced(self, x: Node, operation: str, serial: int) -> Node:
        """The start and the wait are apart, so that other work can run between them."""
        exchange = Exchange(self, Signature(operation, x.dtype.name, 0, x.size), x.size)
        flat, types = build.reshape(x, (x.size,)), (((x.size,), x.dtype), ((), INT64))
        start = Collective("allreduce", exchange.reduce, types, exchange, serial)
        result, request = build.results(start, [flat])
        wait = Collective("wait", lambda *_: [np.asarray(True)], (((), BOOL),), exchange, serial)
        # MPI uses both buffers until the wait is over.
        done = build.results(wait, [request, flat, result])
        return build.reshape(build.after(result, done), x.shape)

    @functools.cached_property
    def _library(self) -> ctypes.CDLL:
        return ctypes.CDLL(self.mpi.__file__)

    def function(self, name: str) -> int:
        return ctypes.cast(getattr(self._library, f"MPI_{name}"), ctypes.c_void_p).value or 0

    def datatype(self, dtype: DType) -> Any:
        return self.mpi.Datatype.fromcode(dtype.char)


def refuse(largest: int, negated_least: int) -> NoReturn:
    raise RuntimeError(
        f"the ranks' collectives differ: one {_described(largest)}, and another "
        f"{_described(-negated_least)}\nFix: make the same calls on every rank, in the same order."
    )


def _plain(array: Array) -> Array:
    """As integers, since MPI knows no 16-bit floats."""
    return array.view(f"u{array.itemsize}")


class Exchange(NamedTuple):
    """One collective, in which this rank sends `sent` elements."""

    world: World
    signature: Signature
    sent: int

    @property
    def operation(self) -> Any:
        return getattr(self.world.mpi, self.signature.kind.upper())

    def reduce(self, x: Array, *_: Array) -> list[Array]:
        self.world.agree(self.signature)
        result = np.empty(x.shape, x.dtype)
        self.world.communicator.Allreduce(np.ascontiguousarray(x), result, self.operation)
        return [result, np.zeros((), np.int64)]

    def gather(self, room: int, x: Array, counts: Array, starts: Array, *_: Array) -> list[Array]:
        self.world.agree(self.signature)
        result, sent = np.zeros(room, x.dtype), _plain(np.ascontiguousarray(x[: self.sent]))
        self.world.communicator.Allgatherv(
            sent, [_plain(result), (counts.tolist(), starts.tolist())]
        )
        return [result]

    def native(self) -> dict[str, int]:
        """The addresses and handles with which native code makes the same calls."""
        world, mpi, dtype = self.world, self.world.mpi, dtype_named(self.signature.dtype)
        reduces = self.signature.kind in REDUCTIONS
        handles = {
            "communicator": world.communicator,
            "int64": mpi.INT64_T,
            "max": mpi.MAX,
            "element": world.datatype(dtype if reduces else np.dtype(f"u{dtype.itemsize}")),
            "operation": self.operation if reduces else mpi.SUM,
        }
        functions = ("Allreduce", "Iallreduce", "Allgatherv", "Test", "Wait")
        return {
            **{name: x.handle for name, x in handles.items()},
            **{name: world.function(name) for name in functions},
            "signature": self.signature.packed(),
            "negated": -self.signature.packed(),
            "sent": self.sent,
        }

    def refuse(self, largest: int, negated_least: int) -> NoReturn:
        refuse(largest, negated_least)


world = functools.cache(World)

# The launcher does not notice a rank that fails before it starts MPI, and the rest wait for ever.
# A rank's worker process inherits its variables, but is no rank.
if launch.ranks() > 1 and not (_is_worker() or _parent_rank()):
    world()


def rank() -> int:
    """The number of this process, from 0."""
    return parent[0] if (parent := _parent_rank()) else int(world().rank)


def size() -> int:
    """The number of processes in the job."""
    return parent[1] if (parent := _parent_rank()) else int(world().size)
