"""What the value of an op comes from, which decides whether it can be looked at."""

from collections.abc import Sequence
from typing import Any

from ngraph.graph.bodies import PARAMETER
from ngraph.graph.context import building
from ngraph.graph.effects import PRINT, WRITE
from ngraph.graph.keys import FRESH_KEY
from ngraph.graph.op import Op
from ngraph.graph.positions import has_named
from ngraph.graph.storage import STORAGE, is_state
from ngraph.util.walk import postorder

# Bits: a plain array, storage that is kept, a random key, named axes, what only a call can supply,
# a write or a print, which only a computation may carry out, and `any` or `all`.
ARRAY, STATE, RANDOM, NAMES, SYMBOL, EFFECT, TEST = 1, 2, 4, 8, 16, 32, 64


def _own_origins(op: Op) -> int:
    found = NAMES * has_named(op.axes) | TEST * ("is_test" in op.params)
    if op._is_from_array:
        return found | ARRAY
    if op.kind is STORAGE:
        return found | (STATE if is_state(op) else SYMBOL)
    if op.kind in (WRITE, PRINT) or op.kind.is_collective:
        return found | EFFECT
    return found | SYMBOL * (op.kind is PARAMETER) | RANDOM * (op.kind is FRESH_KEY)


def _unsettled_inputs(op: Op) -> Sequence[Op]:
    return op.inputs if op._origins is None else ()


def origins(op: Op) -> int:
    """The bits of all that `op` depends on."""
    if op._origins is None:
        for x in postorder([op], _unsettled_inputs):
            if x._origins is None:
                found = _own_origins(x)
                for source in x.inputs:
                    found |= source._origins or 0
                x._origins = found
    return op._origins or 0


def is_concrete(op: Op) -> bool:
    """Whether `op` has a value that a program may look at now."""
    if not op.has_value:
        return False
    if building.trace is not None and not building.is_jit_disabled:
        # A trace serves later calls too, so it may not depend on what those could change.
        return op.is_positional and not op.is_traced and not origins(op) & ~(ARRAY | NAMES | TEST)
    if origins(op) & (SYMBOL | EFFECT):
        return False
    return op.is_positional or building.trace is not None or not origins(op) & (NAMES | STATE)


def is_eager(x: Any) -> bool:
    """Whether `x` is a concrete op that was computed from arrays, and so stands for an array."""
    return (
        isinstance(x, Op)
        and x.is_positional
        and x.has_value
        and origins(x) & (ARRAY | SYMBOL | EFFECT) == ARRAY
    )


def as_eager(op: Op) -> Op:
    """Outside a trace, make a new op count as a plain array. Returns the op."""
    if building.trace is None:
        op._is_from_array, op._origins = True, None
    return op
