"""A computation as ONNX nodes."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

from ngraph.frontends.onnx.exporting.builder import Builder, compute_dtype
from ngraph.frontends.onnx.exporting.lengths import ExportGuards
from ngraph.frontends.onnx.exporting.precision import asks_for_doubles, in_single_precision
from ngraph.frontends.onnx.exporting.writer import Writer, cast_before_views
from ngraph.graph.computation import ComputationOp
from ngraph.graph.errors import require_real, value_error
from ngraph.graph.keys import FRESH_KEY
from ngraph.graph.lowering import lower
from ngraph.graph.op import Op, ancestors
from ngraph.ir import Function
from ngraph.ir.passes import STANDARD_PASSES, run_passes
from ngraph.util.dtypes import BOOL, INT64

_FOR_INFERENCE = "export the model in its inference mode, as after `model.eval()`"


def given_name(x: Op) -> str | None:
    return None if x.unscoped_name.startswith(x.kind.name) else x.name


@dataclass
class LoweredModel:
    """`function` takes the inputs, and then the weights."""

    function: Function
    inputs: Mapping[str, Op]
    weights: dict[str, Op]
    outputs: Mapping[str, Op]
    guards: ExportGuards | None


def lower_model(
    outputs: Mapping[str, Op],
    inputs: Mapping[str, Op],
    paths: Mapping[Op, str],
    guards: ExportGuards | None,
) -> LoweredModel:
    """`paths` has names for storage."""
    computation = ComputationOp(list(outputs.values()), *inputs.values())
    ops = ancestors(computation.inputs)
    # Between these, complex numbers are pairs of reals, which ONNX can compute with.
    for op in [*inputs.values(), *outputs.values(), *(x for x in ops if x.is_persistent)]:
        require_real("an input, output or weight of an ONNX model", op)
    if draws := [op for op in ops if op.kind is FRESH_KEY]:
        raise value_error("cannot export a random op", draws[:1], _FOR_INFERENCE)
    lowered = lower(computation, guards)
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
    if not asks_for_doubles(ops):
        function = in_single_precision(function)
    return LoweredModel(function, inputs, weights, outputs, guards)


def _read_lengths(b: Builder, inputs: Mapping[str, Op], guards: ExportGuards) -> None:
    for axis in guards.names:
        name = next(name for name, x in inputs.items() if axis in x.axes.names)
        dim = b.constant(inputs[name].axes.names.index(axis))
        b.symbols.append(b.ahead("Gather", b.ahead("Shape", name), dim))
    for terms in guards.derived:
        b.symbols.append(b.polynomial(terms))


def _checked_zero(b: Builder, guards: ExportGuards) -> str:
    """0, from nodes that fail for lengths that break a requirement. ONNX has no assertion."""
    zero = b.constant(0)
    for n, (terms, test) in enumerate(guards.requirements):
        compared = b.polynomial(terms), b.constant(0)
        broken = b("Less", *compared) if test is operator.ge else b("Equal", *compared)
        broken = b("Not", broken) if test is operator.eq else broken
        zero = b("Gather", b("Unsqueeze", zero, b.constant([0])), b.cast(broken, BOOL, INT64))
        b.nodes[-1].name = f"check {n}: the model needs {guards.spelt_out(terms, test)}"
    return zero


def write_model(model: LoweredModel) -> Builder:
    inputs, guards, zero = [*model.inputs, *model.weights], model.guards, None
    b = Builder([*inputs, *model.outputs])
    if guards:
        _read_lengths(b, model.inputs, guards)
        if guards.requirements:
            b.read_lengths_after(zero := _checked_zero(b.ahead, guards))
    function = model.function
    wide = [
        b.cast(name, x.dtype, compute_dtype(x.dtype)) for name, x in zip(inputs, function.inputs)
    ]
    writer = Writer(b, cast_before_views(function), wide, set(wide[len(model.inputs) :]))
    for name, (value, dtype) in zip(model.outputs, writer.outputs):
        if zero:
            # A runtime may drop what no output needs.
            value = b("Reshape", value, b("Add", b("Shape", value), zero), allowzero=1)
        b.rename(b("Identity", b.cast(value, compute_dtype(dtype), dtype)), name)
    return b
