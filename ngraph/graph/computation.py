"""What to compute, apart from where."""

from collections.abc import Iterable, Set
from typing import Any

from ngraph.graph.errors import value_error
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.storage import as_op
from ngraph.util.ordered_set import OrderedSet

__all__ = ["ComputationOp", "computation"]

COMPUTATION = Kind("ComputationOp", through=NONE, holds_complex=True)


class ComputationOp(Op):
    """Results and parameters, ready for `Transformer.add_computation`."""

    has_value = False

    def __init__(self, returns: Any, *args: Any, **kw: Any) -> None:
        self.returns = returns
        self.is_keyed = isinstance(returns, Set) and not isinstance(returns, OrderedSet)
        self.is_single = not isinstance(returns, Iterable) or hasattr(returns, "ndim")
        if isinstance(returns, dict):
            raise value_error("results cannot be a dict", [], "give a list of its values")
        listed = [returns] if self.is_single else list(returns)
        self.values = [None if x is None else as_op(x) for x in listed]
        roots = [x for x in self.values if x is not None]
        # A set has no order, but the order of results decides which of two writes wins.
        super().__init__(
            COMPUTATION, sorted(roots, key=lambda x: x.serial) if self.is_keyed else roots
        )
        self.annotated(**kw)

        used = [op for op in self.ordered_ops(self.inputs) if op.is_placeholder]
        everything = len(args) == 1 and isinstance(args[0], str) and args[0] == "all"
        self.parameters: tuple[Op, ...] = tuple(used if everything else args)
        _check_parameters(self.parameters, used)


def _check_parameters(parameters: tuple[Any, ...], used: list[Op]) -> None:
    seen = set()
    for position, x in enumerate(parameters, 1):
        if not (isinstance(x, Op) and x.is_input):
            raise value_error(
                f"parameter {position}, {x!r}, cannot be fed",
                [],
                "list placeholders, variables or persistent tensors, one to an argument",
            )
        if x in seen:
            raise value_error(f"{x.name} is a parameter twice", [x], "list it once")
        seen.add(x)
    missing = {x.name: x for x in used if x not in seen}
    if missing:
        raise value_error(
            "the results need placeholders that are not parameters",
            missing,
            'list them after the results, or give "all"',
        )


def computation(returns: Any, *args: Any) -> ComputationOp:
    """The computation of `returns` from the parameters `args`. "all" means every placeholder."""
    return ComputationOp(returns, *args)
