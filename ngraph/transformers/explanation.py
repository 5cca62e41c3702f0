"""What the compiler makes of a computation."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from ngraph.graph.computation import ComputationOp
from ngraph.ir import Program
from ngraph.ir.passes import Pass, run_passes
from ngraph.transformers.profile import Profile


class Explanation(str):
    """The text of all `sections`, which are also there by heading."""

    sections: dict[str, str]
    # (path, title, computation, profile). `ngraph.debug.methods` implements it.
    _write_page: Callable[[str | os.PathLike[str], str, ComputationOp, Profile | None], None]

    def __new__(cls, sections: Iterable[tuple[str, str]] = ()) -> Self:
        known = dict(sections)
        self = super().__new__(cls, "\n\n".join(f"== {k} ==\n{x}" for k, x in known.items()))
        self.sections = known
        return self

    def __getnewargs__(self) -> tuple[object]:  # type: ignore[override]
        return (list(self.sections.items()),)

    def __repr__(self) -> str:
        return str(self)


def after_each(passes: Sequence[Pass], program: Program) -> tuple[list[tuple[str, str]], Program]:
    """A section for each pass, and the program that they leave."""
    sections, before = list[tuple[str, str]](), str(program.function)
    for own in passes:
        program = run_passes(program, [own])
        after, heading = str(program.function), f"Tensor IR after {own.__name__}"
        while heading in dict(sections):
            heading += " again"
        sections.append((heading, "No change." if after == before else after))
        before = after
    return sections, program
