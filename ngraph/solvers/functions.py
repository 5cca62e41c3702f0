"""The user's state and function as a solver sees them: lists of ops, and a closed graph."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.bodies import Body, enclose, made_since, parameter
from ngraph.graph.context import overriding
from ngraph.graph.effects import STDOUT
from ngraph.graph.errors import value_error
from ngraph.graph.trace import Trace
from ngraph.ops.elementwise.base import to_float, widened
from ngraph.tracing.agreement import matched
from ngraph.tracing.values import as_traced
from ngraph.util import checks, trees
from ngraph.util.dtypes import COMPLEX64, FLOAT32, is_inexact


class State:
    """A tree of tensors, as `parts` of at least 32 bits."""

    def __init__(self, tree: Any, role: str) -> None:
        leaves, self._structure = trees.flatten(tree)
        if not leaves:
            raise ValueError(f"{role} holds no tensor")
        ops = map(as_traced, leaves, trees.labelled(role, self._structure))
        self._given = [x if is_inexact(x.dtype) else to_float(x) for x in ops]
        self.parts = [ng.cast(x, x.dtype) for x in map(widened, self._given)]
        self.is_single_precision = any(x.dtype in (FLOAT32, COMPLEX64) for x in self.parts)

    def tree(self, parts: Iterable[Op]) -> Any:
        return self._structure.build(parts)

    def result(self, parts: Iterable[Op]) -> Any:
        """A tree with the dtypes that were given."""
        return self.tree(ng.cast(x, like.dtype) for x, like in zip(parts, self._given))

    def matching(self, tree: Any, role: str) -> list[Op]:
        """The leaves of `tree`, on the axes of `parts`."""
        leaves = self._structure.leaves_of(tree, role)
        return list(map(matched, leaves, self.parts, trees.labelled(role, self._structure)))


@overriding(is_jit_disabled=False)
def closed(function: Callable[[list[Op]], list[Op]], like: Sequence[Op]) -> tuple[Body, list[Op]]:
    """Traces `function` once. The body also takes the ops that it closes over, which are given."""
    with Trace() as trace:
        own = list(map(parameter, like))
        outputs = function(own)
    for storage in trace.writes:
        deed = "prints" if storage is STDOUT else f"writes {storage.name}"
        problem = f"f {deed}, but a solver and its derivatives call it at points of their choice"
        raise value_error(problem, [], "make f a function without effects")
    return enclose(own, outputs, made_since(trace.start))


def require_function(f: Any, arguments: str) -> None:
    if not callable(f):
        raise ValueError(f"f must be a function of {arguments}, not {f!r}")


def setting(name: str, value: Any, check: checks.Check) -> Any:
    """A checked number, or None for the default, or a scalar op."""
    is_scalar_op = isinstance(value, Op) and value.is_scalar
    return value if is_scalar_op else checks.optional(check)(name, value)


def chosen(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`ng.where` for trees."""
    (yes, structure), (no, _) = trees.flatten(if_true), trees.flatten(if_false)
    return structure.build(ng.where(condition, x, y) for x, y in zip(yes, no))


def spoiled(x: Op, condition: Op) -> Op:
    """`x`, or NaN if `condition` holds. Unlike with `where`, derivatives are then NaN too."""
    return x * ng.cast(ng.where(condition, float("nan"), 1.0), x.dtype)
