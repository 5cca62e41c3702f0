"""Custom gradients that are not linear in their cotangents, as one that clips is not.

Work that steps or lanes share is done once, and so gets the sum of their cotangents. Such a rule
has to see each cotangent alone, as it would in a Python loop.
"""

from collections.abc import Sequence

from ngraph.graph.bodies import Body
from ngraph.graph.op import Op, ancestors
from ngraph.graph.rules import FILLED, IDENTITY
from ngraph.ops.elementwise.arithmetic import ADD, DIVIDE, MULTIPLY, NEGATIVE, SUBTRACT
from ngraph.ops.elementwise.base import CAST
from ngraph.ops.elementwise.logic import WHERE
from ngraph.ops.linalg.contraction import DOT
from ngraph.ops.reductions.basic import SUM
from ngraph.ops.reductions.statistics import MEAN
from ngraph.ops.slicing import SLICE
from ngraph.ops.views import BROADCAST, REGROUP

_LINEAR = (ADD, SUBTRACT, NEGATIVE, CAST, SUM, MEAN, SLICE, BROADCAST, REGROUP, IDENTITY)


def is_linear(body: Body, cotangents: Sequence[Op]) -> bool:
    """True only if that is plain to see."""
    linear = set(cotangents)

    def is_term(x: Op) -> bool:
        is_zero = x.kind is FILLED and x.params["value"] == 0
        return x in linear or is_zero or (x.kind in _LINEAR and all(map(is_term, x.inputs)))

    for op in ancestors(body.outputs):
        if not any(flags := [x in linear for x in op.inputs]):
            continue
        if op.kind in (MULTIPLY, DOT, DIVIDE):
            holds = sum(flags) == 1 and (op.kind is not DIVIDE or flags[0])
        elif op.kind is WHERE:
            holds = not flags[0] and all(map(is_term, op.inputs[1:]))
        else:
            holds = op.kind in _LINEAR and all(map(is_term, op.inputs))
        if not holds:
            return False
        linear.add(op)
    return all(map(is_term, body.outputs))


def has_nonlinear_rule(op: Op) -> bool:
    """Itself, or anywhere in its bodies."""
    inner = (x for body in op.params.get("bodies", ()) for x in ancestors(body.outputs))
    return not op.params.get("is_linear", True) or any(map(has_nonlinear_rule, inner))
