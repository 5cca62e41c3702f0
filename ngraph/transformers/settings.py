"""Numbers that belong to a Python object, and that compiled steps read without compiling again."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.op import next_serial
from ngraph.graph.storage import AssignableTensorOp
from ngraph.transformers.variables import persistent_tensor
from ngraph.transformers.writes import holders, stamp_for
from ngraph.util.dtypes import convert


def setting(name: str, value: float, dtype: DTypeLike) -> AssignableTensorOp:
    """A scalar with one value in all transformers. Modules and checkpoints leave it out."""
    storage = persistent_tensor((), dtype, value, name=f"setting/{name}")
    # Programs that save the persistent tensors of a graph themselves must not find another one.
    storage._is_setting, storage.is_persistent = True, False
    return storage


def change(storage: Any, value: float) -> None:
    storage.initial_value = convert(np.asarray(value), storage.dtype)
    stamp_for([storage]).serial = next_serial()
    for transformer in list(holders.get(storage, ())):
        with transformer._lock:
            transformer._cell(storage).array[...] = storage.initial_value
