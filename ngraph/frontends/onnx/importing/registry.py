"""The table of operators.

An operator is a function whose positional parameters are its inputs and whose keywords are its
attributes. So an attribute that a later opset made an input is one parameter, and an attribute that
has no parameter is refused. Annotations give the roles of parameters.
"""

import enum
import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from ngraph.graph.op import Op
from ngraph.util.dtypes import Array, DType

F = TypeVar("F", bound=Callable[..., Any])

# A later version of an operator may mean something else.
OLDEST_OPSET, NEWEST_OPSET = 7, 29
_KEYWORDS = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)


class Role(enum.Enum):
    DATA = "an op that may be a weight"
    SETTING = "an op that training leaves alone"
    STATISTIC = "a setting that is kept in storage"
    LIKE = "an op of which only the shape and the dtype count"
    KNOWN = "an array, which must be known while tracing"
    INTS = "the same, as a list, in which lengths stay open"
    NUMBER = "an op whose one element must be known, for `Call.number`"
    TYPE = "an attribute that gives a dtype"


KNOWN_ROLES = (Role.KNOWN, Role.INTS, Role.NUMBER)

Setting: TypeAlias = Annotated[Op, Role.SETTING]
Statistic: TypeAlias = Annotated[Op, Role.STATISTIC]
Like: TypeAlias = Annotated[Op, Role.LIKE]
Known: TypeAlias = Annotated[Array, Role.KNOWN]
Ints: TypeAlias = Annotated[Sequence[int], Role.INTS]
Number: TypeAlias = Annotated[Op, Role.NUMBER]
Type: TypeAlias = Annotated[DType, Role.TYPE]


@dataclass(frozen=True)
class Operator:
    # None if ONNX's own definition is expanded.
    function: Callable[..., Any] | None
    # The last role holds for any further inputs.
    inputs: Sequence[Role]
    parameters: dict[str, Role]
    # Whether known inputs give known outputs.
    foldable: bool
    # Whether an expansion computes 16-bit floats in float32, where its steps do not overflow.
    widens: bool = False

    def role(self, position: int) -> Role:
        return self.inputs[min(position, len(self.inputs) - 1)]


OPERATORS: dict[str, Operator] = {}


def _role(hint: Any) -> Role:
    parts = [part for each in (hint, *typing.get_args(hint)) for part in typing.get_args(each)]
    return next((part for part in parts if isinstance(part, Role)), Role.DATA)


def operator(
    *names: str, foldable: bool = True, passing_to: Sequence[Callable[..., Any]] = ()
) -> Callable[[F], F]:
    """Register a function. If it has the keyword `call`, it is given its `Call`.

    It also takes the keywords of the functions that it is `passing_to`.
    """

    def register(function: F) -> F:
        parameters = list(inspect.signature(function).parameters.values())
        others = [p for other in passing_to for p in inspect.signature(other).parameters.values()]
        parameters += [p for p in others if p.kind is p.KEYWORD_ONLY]
        roles = {p.name: _role(p.annotation) for p in parameters}
        inputs = [roles[p.name] for p in parameters if p.kind not in _KEYWORDS]
        OPERATORS.update(dict.fromkeys(names, Operator(function, inputs, roles, foldable)))
        return function

    return register


def expanded(*names: str, inputs: Sequence[Role] = (Role.DATA,), widens: bool = False) -> None:
    """Register operators that ONNX defines in terms of others."""
    OPERATORS.update(
        dict.fromkeys(names, Operator(None, inputs, {}, foldable=False, widens=widens))
    )


def choice(attribute: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        raise NotImplementedError(f"{attribute} is {value!r}, which is not among {list(allowed)}")
