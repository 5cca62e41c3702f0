"""The steps that the host carries out: call-outs, and exchanges with other ranks."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ngraph.ir import Collective
from ngraph.ir.lengths import value_of
from ngraph.schedule.ir import Buffer, HostCall
from ngraph.util.dtypes import Array
from ngraph_cuda import nccl
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work
from ngraph_cuda.workspace import Staging


class HostStep:
    """Values travel through pinned memory.

    `settle` waits for the device and raises its errors. `lengths` gives those of the current call.
    """

    def __init__(
        self,
        driver: Driver,
        call: HostCall,
        addresses: Mapping[Buffer, int],
        settle: Work,
        lengths: Callable[[], Sequence[int]] = tuple,
    ) -> None:
        self._lengths = lengths
        self._driver, self._call, self._addresses, self._settle = driver, call, addresses, settle
        self._staged: dict[Buffer, Staging] = {}

    def _bytes(self, x: Buffer) -> Array:
        nbytes = value_of(x.nbytes, self._lengths())
        return self._staged.setdefault(x, Staging(self._driver)).on_host(nbytes)[:nbytes]

    def _array(self, x: Buffer) -> Array:
        shape = [value_of(n, self._lengths()) for n in x.shape]
        if not x.nbytes:
            return np.empty(shape, x.dtype)
        strides = [value_of(n, self._lengths()) * x.dtype.itemsize for n in x.strides]
        return np.ndarray(shape, x.dtype, self._bytes(x), strides=strides)

    def __call__(self) -> None:
        call = self._call
        for x in call.inputs:
            if x.nbytes:
                self._driver.download(self._bytes(x), self._addresses[x.memory])
        # This also ends the uploads of the last call, whose memory is about to be written.
        self._settle()
        inputs = map(self._array, call.inputs)
        # Other functions may keep what they are given.
        given = inputs if isinstance(call.primitive, Collective) else map(np.array, inputs)
        for x, value in zip(call.outputs, call.primitive.function(*given), strict=True):
            if x.nbytes:
                self._array(x)[...] = value
                self._driver.upload(self._addresses[x.memory], self._bytes(x))


class Allreduce(HostStep):
    """With NCCL the host only compares signatures, and the sum stays on the device."""

    wants_nccl: bool | None = None
    # Whether an index check may have failed, after which the other ranks would be sent nonsense.
    may_have_failed = True

    def __call__(self) -> None:
        assert isinstance(self._call.primitive, Collective)
        exchange = self._call.primitive.exchange
        kind, dtype, _, count = exchange.signature
        link = nccl.nccl_for(self._driver, exchange.world, self.wants_nccl)
        if link is None or dtype not in nccl.DTYPES or not count:
            return super().__call__()
        if self.may_have_failed:
            self._settle()
        exchange.world.agree(exchange.signature)
        ends = self._call.inputs[0], self._call.outputs[0]
        source, target = (self._addresses[x.memory] for x in ends)
        return link.allreduce(source, target, count, dtype, kind)
