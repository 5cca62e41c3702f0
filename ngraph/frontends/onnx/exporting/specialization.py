"""A computation as ONNX nodes, for one choice of lengths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ngraph.frontends.onnx.exporting.builder import Builder, compute_dtype
from ngraph.frontends.onnx.exporting.writer import Writer, cast_before_views
from ngraph.graph.computation import ComputationOp
from ngraph.graph.errors import value_error
from ngraph.graph.keys import FRESH_KEY
from ngraph.graph.lowering import lower
from ngraph.graph.op import Op, ancestors
from ngraph.ir import Function, Shape
from ngraph.ir.passes import STANDARD_PASSES, run_passes

_FOR_INFERENCE = "export the model in its inference mode, as after `model.eval()`"


def write_function(
    function: Function, inputs: Sequence[str], outputs: Sequence[str], weights: int
) -> Builder:
    """The last `weights` of the inputs are known in advance."""
    b = Builder([*inputs, *outputs])
    wide = [
        b.cast(name, x.dtype, compute_dtype(x.dtype)) for name, x in zip(inputs, function.inputs)
    ]
    writer = Writer(b, cast_before_views(function), wide, set(wide[len(wide) - weights :]))
    for name, (value, dtype) in zip(outputs, writer.outputs):
        b.rename(b("Identity", b.cast(value, compute_dtype(dtype), dtype)), name)
    return b


def given_name(x: Op) -> str | None:
    return None if x.unscoped_name.startswith(x.kind.name) else x.name


@dataclass
class Variant:
    """A model, specialized for one choice of lengths."""

    builder: Builder
    weights: dict[str, Op]
    outputs: dict[str, Op]
    shapes: list[Shape]
    # All that must not depend on the lengths.
    structure: Any
    # The lengths of all its tensors.
    lengths: set[int]


def specialize(
    outputs: Mapping[str, Op], inputs: Mapping[str, Op], paths: Mapping[Op, str]
) -> Variant:
    """`paths` has names for storage."""
    computation = ComputationOp(list(outputs.values()), *inputs.values())
    if draws := [op for op in ancestors(computation.inputs) if op.kind is FRESH_KEY]:
        raise value_error("cannot export a random op", draws[:1], _FOR_INFERENCE)
    lowered = lower(computation)
    program = run_passes(lowered.program, STANDARD_PASSES)
    if changed := [lowered.state[n] for n in program.written]:
        problem = f"cannot export a model that writes to {changed[0].name}"
        fix = f"{_FOR_INFERENCE}, and give recurrent layers `reset_cells=True`"
        raise value_error(problem, changed[:1], fix)
    weights: dict[str, Op] = {}
    for storage in lowered.state:
        name = paths.get(storage) or given_name(storage) or f"weight_{len(weights)}"
        while name in inputs or name in outputs or name in weights:
            name += "_"
        weights[name] = storage
    function = Function(program.function.inputs, program.results)
    b = write_function(function, [*inputs, *weights], list(outputs), len(weights))
    structure = (
        [node.SerializeToString() for node in b.nodes],
        [(x.shape, x.dtype) for x in b.constants.values()],
        [x.shape for x in program.state],
    )
    lengths = {length for x in function.nodes for length in x.shape}
    return Variant(
        b, weights, dict(outputs), [x.shape for x in program.results], structure, lengths
    )
