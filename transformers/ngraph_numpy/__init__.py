"""The reference back end: one NumPy call for each node of the tensor IR."""

from collections.abc import Callable, Sequence

import numpy as np

from ngraph.ir import Program
from ngraph.transformers import Cell, Transformer
from ngraph.transformers.executable import Executable
from ngraph.transformers.memory import require_memory
from ngraph.transformers.per_length import PerLength
from ngraph.util.dtypes import Array
from ngraph_numpy.interpreter import Interpreter

__all__ = ["NumPyTransformer"]


class NumPyExecutable:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._interpreter = Interpreter(program.function)
        needed, tensors = self._interpreter.peak_memory()
        require_memory(needed, lambda: tensors)

    def bind(self, state: Sequence[Cell]) -> Callable[..., Sequence[Array]]:
        count, written = self._program.result_count, [state[n] for n in self._program.written]

        def run(*arguments: Array) -> Sequence[Array]:
            with np.errstate(all="ignore"):
                outputs = self._interpreter([*arguments, *(cell.array for cell in state)])
            # An output may be a view of an argument, of old state or of another output.
            copies = [np.array(output, order="C") for output in outputs]
            for cell, value in zip(written, copies[count:]):
                cell.array = value
            return copies[:count]

        return run


class NumPyTransformer(Transformer):
    """With `passes=False`, the IR runs as it was lowered."""

    transformer_name = "numpy"
    takes_open_lengths = True

    def __init__(self, passes: bool = True, check_finite: bool = False) -> None:
        super().__init__(check_finite)
        if not passes:
            self.passes = ()

    def compile(self, program: Program) -> Executable:
        return PerLength(program, NumPyExecutable) if program.symbols else NumPyExecutable(program)
