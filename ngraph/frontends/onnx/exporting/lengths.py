"""Which lengths a graph that was lowered once is right for."""

import inspect
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from ngraph.frontends.onnx.importing import folding
from ngraph.graph import guards, traced_lengths
from ngraph.graph.context import current_source
from ngraph.graph.guards import Guard, Guards, value_at
from ngraph.ir.affine import Affine
from ngraph.ir.polynomials import Polynomial, Symbol, constant_of, of_atom, text
from ngraph.util.source import Source, user_line

# A model that changes its ways only beyond this length gets a check there, and is not refused.
_LONGEST_TRIED = 2**20
# No length breaks a bound this far off, and int64 may not hold it.
_OUT_OF_REACH = 2**62
_SIGNS: dict[Any, str] = {operator.eq: "==", operator.ne: "!=", operator.ge: ">="}
# These ask that dims be at least 2, and that views not be empty. ONNX needs neither.
_FOR_KERNELS = (traced_lengths.require_long_dims.__code__, Affine.bounds.__code__)


class Requirement(NamedTuple):
    guard: Guard
    source: Source
    # Whether the model's own code asked, rather than an op that it uses.
    is_own: bool


def _asker() -> FrameType:
    """The code that asked about a length."""
    frame, passed = inspect.currentframe(), (__name__, guards.__name__, traced_lengths.__name__)
    while frame and frame.f_globals.get("__name__") in passed and frame.f_code not in _FOR_KERNELS:
        frame = frame.f_back
    assert frame is not None
    return frame


class ExportGuards(Guards):
    """Lengths count from 0 here, so whatever treats 0 or 1 apart leaves a guard.

    A file has one graph for all lengths. `requirements` are the guards that this graph relies on.
    """

    def __init__(self, names: Sequence[str], example: Sequence[int]) -> None:
        super().__init__(example, [])
        self.names = names
        self.requirements: dict[Guard, Requirement] = {}

    def start(self, position: int) -> Polynomial:
        return of_atom(Symbol(False, position, 0, 0))

    @property
    def derived(self) -> Sequence[Polynomial]:
        """What the symbols after the given ones stand for."""
        return self._derived

    def _add(self, terms: Polynomial, test: Callable[[int, int], bool]) -> None:
        super()._add(terms, test)
        asker = _asker()
        is_own = (asker.f_code.co_filename, asker.f_lineno) == user_line()
        is_own |= asker.f_globals is vars(folding)
        if test is operator.ne and not is_own:
            # Ops look for equal lengths, and for 0 and 1, to save work. The long way is right too.
            return
        is_far = (constant_of(terms[-1:]) or 0) > _OUT_OF_REACH
        if test is operator.ge and (is_far or asker.f_code in _FOR_KERNELS):
            return
        if (guard := Guard(terms, test)) not in self.requirements or is_own:
            self.requirements[guard] = Requirement(guard, current_source(), is_own)

    def spelt_out(self, terms: Polynomial, test: Callable[[int, int], bool]) -> str:
        """As in "-1*T+512 >= 0"."""
        names = list(self.names)

        def named(terms: Polynomial) -> str:
            return re.sub(r"L(\d+)", lambda found: names[int(found[1])], text(terms))

        for own in self._derived:
            names.append(named(own))
        return f"{named(terms)} {_SIGNS[test]} 0"

    def _with(self, position: int, length: int) -> list[int]:
        return [*self.given[:position], length, *self.given[position + 1 :]]

    def _first_change(self, guard: Guard, position: int, end: int) -> int | None:
        """From the example towards `end`, a length at which the guard's answer has just changed."""

        def answer(length: int) -> tuple[bool, bool]:
            try:
                value = value_at(guard.terms, self._values(self._with(position, length)))
            except ZeroDivisionError:
                return False, False
            return guard.test(value, 0), value >= 0

        near, usual = self.given[position], answer(self.given[position])
        direction, step = 1 if end > near else -1, 1
        while answer(far := near + direction * min(step, abs(end - near))) == usual:
            if far == end:
                return None
            near, step = far, 2 * step
        while abs(far - near) > 1:
            middle = (near + far) // 2
            near, far = (middle, far) if answer(middle) == usual else (near, middle)
        return None if answer(far)[0] else far

    def _breaches(self, guard: Guard) -> Iterator[tuple[int, int]]:
        """Axes, and lengths for them, that just break `guard`."""
        for position in self._given_in(guard.terms):
            for end in (1, _LONGEST_TRIED):
                if (length := self._first_change(guard, position, end)) is not None:
                    yield position, length

    def review(self, lower_at: Callable[[Sequence[int]], Any]) -> list[str]:
        """Refuse a model that works where a requirement fails, and so needs another graph there.

        Give warnings for lengths of 1 that the model takes, but the file's checks will not.
        """
        for position, name in enumerate(self.names):
            if constant_of(self.simplest(self.start(position))) is not None:
                asked = [x for x in self.requirements.values() if x.guard.test is operator.eq]
                *_, last = (x for x in asked if position in self._given_in(x.guard.terms))
                raise SingledOut(
                    f"this line needs one length of {name}, as `int` and NumPy's functions "
                    f"do\n  {last.source.quoted()}"
                )
        warnings = []
        for guard, source, is_own in self.requirements.values():
            line = f"\n  {source.quoted()}"
            for position, length in self._breaches(guard):
                try:
                    lower_at(self._with(position, length))
                except Exception:  # The model refuses this length, in any way that it likes.
                    continue
                name = self.names[position]
                problem = f"this line treats {name}={length} unlike {name}={self.given[position]}"
                if length > 1 or is_own:
                    raise SingledOut(problem + line)
                warnings.append(f"the exported model fails for {name}=1, as {problem}{line}")
        return warnings


class SingledOut(ValueError):
    """No one graph serves all the lengths that a model takes."""
