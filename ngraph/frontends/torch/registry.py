"""The table of operators.

An operator is a function of the arguments in its ATen schema, with their defaults filled in.
Tensors are positional ops, dtypes are NumPy's, an integer may be an open length, and a number that
came from `item()` is an op. Arguments about memory and devices are left out. It gives an op, or a
sequence in which a result that nothing uses may be None. Results are cast to PyTorch's dtypes.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from ngraph.graph.storage import as_dtype
from ngraph.util.dtypes import DType

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    takes_call: bool


OPERATORS: dict[str, Operator] = {}
# Operators outside the core set that PyTorch is asked to write in terms of others.
DECOMPOSED: list[str] = []


def operator(*names: str) -> Callable[[F], F]:
    """Register a function for "add.Tensor", or for all overloads as "add".

    If it has the keyword `call`, it is given its `Call`. An operator with a function is kept whole.
    """

    def register(function: F) -> F:
        takes_call = "call" in inspect.signature(function).parameters
        OPERATORS.update(dict.fromkeys(names, Operator(function, takes_call)))
        return function

    return register


def name_of(target: Any) -> str:
    """As "add.Tensor" for ATen's operators, and with a namespace and "::" for others."""
    if hasattr(target, "_schema"):
        return f"{target._schema.name}.{target._overloadname}".removeprefix("aten::")
    return f"{getattr(target, 'namespace', 'python')}::{target.__name__}"


def find(target: Any) -> Operator | None:
    name = name_of(target)
    return OPERATORS.get(name) or OPERATORS.get(name.partition(".")[0])


@dataclass(frozen=True)
class Call:
    """What PyTorch has worked out about one use of an operator."""

    node: Any

    @property
    def dtype(self) -> DType:
        """That of the first result."""
        result = self.node.meta["val"]
        return as_dtype((result[0] if isinstance(result, list | tuple) else result).dtype)

    def common_dtype(self, *positions: int) -> DType:
        """What the arguments at these positions promote to, by PyTorch's rules."""
        given = [self.node.args[n] for n in positions]
        fakes = [x.meta["val"] if hasattr(x, "meta") else x for x in given]
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        return as_dtype(elementwise_dtypes(*fakes, type_promotion_kind=kind)[1])

    def is_used(self, position: int) -> bool:
        """Whether anything reads this one of several results."""
        return any(user.args[1] == position and user.users for user in self.node.users)
