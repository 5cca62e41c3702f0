"""What the compiler makes of a computation."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from ngraph.compiler.ir import Program
from ngraph.compiler.passes import Pass, run_passes
from ngraph.op_graph.computation import ComputationOp
from ngraph.transformers.profile import Profile
from ngraph.util.atomic import replacing


class Explanation(str):
    """The text of all `sections`, which are also there by heading."""

    sections: dict[str, str]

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


def write_page(
    path: str | os.PathLike[str],
    title: str,
    computation: ComputationOp,
    explanation: Explanation,
    profile: Profile | None,
) -> None:
    from ngraph.debug.page import page

    text = page(title, computation, list(explanation.sections.items()), profile)
    with replacing(Path(path)) as file:
        file.write(text.encode(errors="backslashreplace"))
