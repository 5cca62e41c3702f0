"""`disable_jit`: traced code whose ops have values, and whose control flow is Python's."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import building, overriding
from ngraph.graph.op import Op, ancestors
from ngraph.graph.origins import is_concrete
from ngraph.graph.storage import as_array, is_state
from ngraph.transformers.default import default_transformer, require_current
from ngraph.transformers.evaluation import evaluate
from ngraph.transformers.executable import Cell
from ngraph.transformers.known_values import known_values
from ngraph.transformers.registry import allocate_transformer
from ngraph.util.dtypes import to_pairs


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """Inside, transforms run their functions on every call, with values that can be looked at.

    Nothing is compiled, and `cond`, `scan` and `while_loop` branch and loop in Python.
    """
    return overriding(is_jit_disabled=bool(disable))


def give_value(parameter: Op, value: Any) -> None:
    parameter._is_from_array = True
    known_values.keep(
        parameter, [to_pairs(np.array(as_array(value, "an argument"), parameter.dtype))], True
    )


def known_flag(flag: Op) -> bool | None:
    """The value of a branch's condition, if Python is to take the branch."""
    return bool(evaluate([flag])[0]) if building.is_jit_disabled and is_concrete(flag) else None


def interpret(outputs: Sequence[Op], parameters: Sequence[Op], arguments: Sequence[Any]) -> Any:
    """One call by the `numpy` back end, on the storage of the default transformer."""
    ops, home = ancestors(outputs), default_transformer()
    state = list(filter(is_state, ops))
    require_current(home, state)
    before = {storage: to_pairs(home.get(storage)) for storage in state}
    interpreter = allocate_transformer("numpy", check_finite=home.check_finite)
    interpreter._serial = home._serial
    interpreter._cells.update({storage: Cell(array) for storage, array in before.items()})
    results = interpreter.add_computation(ComputationOp(outputs, *parameters))(*arguments)
    for storage, array in before.items():
        if interpreter._cells[storage].array is not array:
            home.set(storage, interpreter.get(storage))
    return results
