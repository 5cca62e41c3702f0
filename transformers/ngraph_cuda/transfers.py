"""The copies that take the arguments of one call to the device, and its results back."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ngraph.ir.lengths import value_of
from ngraph.schedule.ir import Buffer, Schedule
from ngraph.util.dtypes import Array, DType
from ngraph_cuda.binding import Binding, padded
from ngraph_cuda.drivers import Driver
from ngraph_cuda.status import fresh_status


class Piece(NamedTuple):
    """An array on the device."""

    address: int
    shape: tuple[int, ...]
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Packing:
    """Pieces side by side in a staging area. Those that are so on the device too take one copy."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._places: list[tuple[Piece, int]] = []
        # The address on the device, and the start and the stop in the staging area.
        self.copies: list[tuple[int, int, int]] = []
        self.nbytes = 0
        for piece in pieces:
            start = padded(self.nbytes)
            self._places.append((piece, start))
            self.nbytes = start + piece.nbytes
            if self.copies and piece.address - self.copies[-1][0] == start - self.copies[-1][1]:
                self.copies[-1] = *self.copies[-1][:2], self.nbytes
            elif piece.nbytes:
                self.copies.append((piece.address, start, self.nbytes))

    def views(self, host: Array) -> list[Array]:
        return [np.ndarray(x.shape, x.dtype, host, start) for x, start in self._places]


class Transfers:
    """For calls with these `lengths`, whose arguments are on the device where `is_there`."""

    def __init__(
        self, schedule: Schedule, binding: Binding, lengths: Sequence[int], is_there: Sequence[bool]
    ) -> None:
        def piece(x: Buffer) -> Piece:
            shape = tuple(int(value_of(n, lengths)) for n in x.shape)
            return Piece(binding.addresses[x], shape, x.dtype)

        self._status = fresh_status(lengths).view(np.uint8)
        status = Piece(binding.status_address, self._status.shape, self._status.dtype)
        arguments = list(map(piece, schedule.arguments))
        self._on_host = [n for n, there in enumerate(is_there) if not there]
        self._on_device = [(n, x) for n, x in enumerate(arguments) if is_there[n] and x.nbytes]
        self.results = list(map(piece, schedule.results))
        self.inward = Packing([*(arguments[n] for n in self._on_host), status])
        self.outward = Packing([status, *self.results])

    def stage(self, arguments: Sequence[Any], host: Array) -> None:
        """After this, the caller may overwrite its arrays on the host."""
        *views, status = self.inward.views(host)
        status[:] = self._status
        for n, view in zip(self._on_host, views):
            view[...] = arguments[n]

    def copy_on_device(self, driver: Driver, arguments: Sequence[Any]) -> None:
        for n, piece in self._on_device:
            if arguments[n].stream is not None:
                driver.wait_for(arguments[n].stream)
            driver.copy(piece.address, arguments[n].address, piece.nbytes)
