"""What a back end makes of a program, and the state that this runs on."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ngraph.util.dtypes import Array


class Cell:
    """A transformer's copy of one storage op.

    A back end may replace `array` by one with the same values in another memory order.
    """

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array


class Executable(Protocol):
    """A compiled `Program`.

    It may also have `profile(state, arguments, repeats)`, which returns a `Profile`, and
    `coerce(parameter, value)`, to take arguments that are not on the host.
    """

    def bind(self, state: Sequence[Cell]) -> Callable[..., Sequence[Array]]:
        """A function from the arguments to new result arrays, which also updates `state`.

        It is called under the transformer's lock, with arrays of the exact shapes and dtypes.
        If the program has `symbols`, a tuple of integers follows, for `Length.at`.
        """
