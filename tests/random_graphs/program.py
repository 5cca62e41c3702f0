"""A random graph as Python source. What is tested is the very text that a failure prints."""

import linecache
import re
from dataclasses import dataclass, replace

HEADER = """\
import numpy as np
import ngraph as ng
from tests.random_graphs.agreement import check_agreement
from tests.random_graphs.differences import check_derivatives
from tests.random_graphs.inputs import constant, fed, variable
"""


@dataclass(frozen=True)
class Statement:
    name: str
    source: str
    # A statement that makes an input of the same axes and dtype, if this one computes a tensor.
    stand_in: str | None = None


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

    @property
    def live(self):
        return needed(self.statements, " ".join(self.results))

    @property
    def source(self):
        results = f"[{', '.join(self.results)}]"
        if self.backends is None:
            check = f"check_derivatives({results})"
        else:
            check = f"check_agreement({results}, {list(self.backends)})"
        return "\n".join([HEADER, *(s.source for s in self.live), f"outcome = {check}\n"])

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
        for statement in reversed(live):
            if statement.stand_in:
                leaf = Statement(statement.name, statement.stand_in)
                yield replace(self, statements=tuple(leaf if s is statement else s for s in live))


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
