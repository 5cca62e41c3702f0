"""A random graph as Python source. What is tested is the very text that a failure prints."""

import linecache
import re
import textwrap
from dataclasses import dataclass, replace
from functools import cached_property

HEADER = """\
import numpy as np
import scipy.sparse
import ngraph as ng
from tests.random_graphs.agreement import check_agreement
from tests.random_graphs.differences import check_derivatives
from tests.random_graphs.inputs import constant, fed, parted, variable
from tests.random_graphs.open_lengths import as_graph, check_open_lengths, through_jit
from tests.random_graphs.unrolled import check_unrolled
"""


@dataclass(frozen=True)
class Statement:
    name: str
    source: str
    # A statement that makes an input of the same axes and dtype, if this one computes a tensor.
    stand_in: str | None = None

    def simpler(self):
        if self.stand_in:
            yield Statement(self.name, self.stand_in)


@dataclass(frozen=True)
class Definition:
    """A function. Its `effects` name the lines that stay although nothing uses them."""

    name: str
    parameters: tuple[str, ...]
    statements: tuple[Statement, ...]
    effects: tuple[str, ...]
    ends: tuple[str, ...]
    stand_in = None

    @property
    def live(self):
        return needed(self.statements, " ".join([*self.effects, *self.ends]))

    @cached_property
    def source(self):
        lines = [*(s.source for s in self.live), f"return ({', '.join(self.ends)},)"]
        head = f"def {self.name}({', '.join(self.parameters)}):\n"
        return head + textwrap.indent("\n".join(lines), "    ")

    def simpler(self):
        for name in self.effects:
            yield replace(self, effects=tuple(e for e in self.effects if e != name))
        for statements in _with_one_simpler(self.live):
            yield replace(self, statements=statements)


def _with_one_simpler(statements):
    for statement in reversed(statements):
        for simpler in statement.simpler():
            yield tuple(simpler if s is statement else s for s in statements)


def needed(statements, text):
    """Those of `statements` that the source `text` depends on."""
    names, kept = set(re.findall(r"\w+", text)), []
    for statement in reversed(statements):
        if statement.name in names:
            names.update(re.findall(r"\w+", statement.source))
            kept.append(statement)
    return kept[::-1]


@dataclass(frozen=True)
class Program:
    statements: tuple[Statement, ...]
    results: tuple[str, ...]
    # The back ends to compare. With None, the program checks derivatives.
    backends: tuple[str, ...] | None = None
    # Whether to compare them with the program's loops and branches written out.
    unrolled: bool = False

    @property
    def live(self):
        return needed(self.statements, " ".join(self.results))

    @property
    def source(self):
        results = f"[{', '.join(self.results)}]"
        lines = [s.source for s in self.live]
        if self.unrolled:
            lines = [
                "def build(ng):",
                textwrap.indent("\n".join([*lines, f"return {results}"]), "    "),
            ]
            check = f"check_unrolled(build, {list(self.backends)})"
        elif self.backends is None:
            check = f"check_derivatives({results})"
        else:
            check = f"check_agreement({results}, {list(self.backends)})"
        return "\n".join([HEADER, *lines, f"outcome = {check}\n"])

    def run(self, path):
        """The check's outcome. Unless it passes, the source stays at `path`."""
        source, namespace = self.source, {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
        # Error messages quote lines, which must not be those of the last program at this path.
        linecache.cache.pop(str(path), None)
        exec(compile(source, str(path), "exec"), namespace)
        path.unlink()
        return namespace["outcome"]

    def simpler(self):
        """Programs with fewer results, an earlier result, or an input in place of an op."""
        live = self.live
        for statement in live:
            if statement.stand_in and (statement.name,) != self.results:
                yield replace(self, results=(statement.name,))
        if len(self.results) > 1:
            for name in self.results:
                yield replace(self, results=tuple(r for r in self.results if r != name))
        for statements in _with_one_simpler(live):
            yield replace(self, statements=statements)


@dataclass(frozen=True)
class OpenProgram(Program):
    """Its lengths have names, and `calls` gives their values in each call."""

    form: str = "as_graph"
    calls: tuple[dict, ...] = ()

    def _made_by(self, maker):
        return [s for s in self.live if s.source.startswith(f"{s.name} = {maker}(")]

    @property
    def source(self):
        def function(head, statements, results):
            lines = [*(s.source for s in statements), f"return [{', '.join(results)}]"]
            return f"def {head}:\n" + textwrap.indent("\n".join(lines), "    ")

        fed, variables = self._made_by("fed"), self._made_by("variable")
        others = [s for s in self.live if s not in fed + variables]
        inputs, lengths = [s.name for s in fed], list(self.calls[0])
        state = f"[{', '.join(s.name for s in variables)}]"
        settings = f"{self.form}, inputs, build, {state}, calls, {list(self.backends)}"
        lines = [
            *(s.source for s in variables),
            function(f"inputs({', '.join(['fed', *lengths])})", fed, inputs),
            function(f"build({', '.join(['ng', *inputs, *lengths])})", others, self.results),
            f"calls = {list(self.calls)}",
        ]
        return "\n".join([HEADER, *lines, f"outcome = check_open_lengths({settings})\n"])

    def simpler(self):
        """Fewer calls come first, as they make each later attempt cheaper."""
        if len(self.calls) > 1:
            for call in self.calls:
                yield replace(self, calls=(call,))
            for call in self.calls:
                yield replace(self, calls=tuple(c for c in self.calls if c != call))
        yield from super().simpler()


def shortened(program, error, path, attempts=150):
    """A short program that fails with the same type of error, and that error."""
    if culprits := getattr(error, "culprits", None):
        program = replace(program, backends=tuple(culprits))
    candidates = program.simpler()
    while attempts and (candidate := next(candidates, None)):
        attempts -= 1
        try:
            candidate.run(path)
        except Exception as found:
            if type(found) is type(error):
                program, error, candidates = candidate, found, candidate.simpler()
    path.write_text(program.source)
    return program, error
