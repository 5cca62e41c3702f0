"""An example of a back end. It writes each step out as a Python function, and runs that."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.compiler.ir import Program
from ngraph.transformers import Cell, Transformer
from ngraph.transformers.memory import require_memory
from ngraph_script.source import Script


class ScriptExecutable:
    def __init__(self, program: Program) -> None:
        self._program, script = program, Script(program.function)
        # Every value lives until the function returns.
        require_memory(sum(node.nbytes for node in script.nodes), lambda: script.nodes)
        self._step = script.load()

    def bind(self, state: Sequence[Cell]) -> Callable[..., Sequence[np.ndarray]]:
        count = self._program.result_count

        def run(*arguments: np.ndarray) -> Sequence[np.ndarray]:
            with np.errstate(all="ignore"):
                outputs = self._step(*arguments, *(cell.array for cell in state))
            # No result or new state may share memory with anything else.
            outputs = [np.array(x) for x in outputs]
            for position, value in zip(self._program.written, outputs[count:]):
                state[position].array = value
            return outputs[:count]

        return run


class ScriptTransformer(Transformer):
    """With `echo`, it prints each function that it writes."""

    transformer_name = "script"

    def __init__(self, echo: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.echo = echo

    def compile(self, program: Program) -> ScriptExecutable:
        if self.echo:
            print(Script(program.function).text)
        return ScriptExecutable(program)

    def describe(self, program: Program) -> list[tuple[str, str]]:
        return [("Python source", Script(program.function).text)]
