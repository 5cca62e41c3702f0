"""The words through which a step learns its open lengths, and reports a failed index check."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ngraph.ir import Requirement
from ngraph.ir.lengths import value_of
from ngraph.schedule import ir
from ngraph.util.dtypes import Array
from ngraph_cuda.generate import FIRST_LENGTH

FAILURE_BYTES = 8 * FIRST_LENGTH


def fresh_status(lengths: Sequence[int]) -> Array:
    return np.array([*[0] * FIRST_LENGTH, *lengths], np.int64)


def failure_in(status: Array, checks: Sequence[ir.Check], lengths: Sequence[int]) -> Exception:
    """The error that the host would raise, given the bytes of a status that holds a failure."""
    check = checks[int(status[:8].view(np.uint64)[0]) - 1]
    length = value_of(check.primitive.length, lengths)
    found = status[8:16].view(check.indices.dtype)[:1].copy()
    if isinstance(check.primitive, Requirement):
        shape = [value_of(n, lengths) for n in check.indices.shape]
        found = (np.arange(math.prod(shape)) == found).reshape(shape)
    try:
        dataclasses.replace(check.primitive, length=length).enforce(found)
    except Exception as error:
        return error
    raise AssertionError("an index check failed on the device, but not on the host")
