"""`export`."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.frontends.onnx.exporting.builder import Builder, element_type
from ngraph.frontends.onnx.exporting.lengths import for_any_lengths
from ngraph.frontends.onnx.exporting.specialization import Variant, given_name, specialize
from ngraph.graph.errors import value_error
from ngraph.graph.storage import as_array
from ngraph.transformers import Transformer
from ngraph.transformers.default import require_current
from ngraph.util.atomic import replacing
from ngraph.util.dtypes import Array, DType, is_float
from ngraph.util.source import warn

_OPSET, _IR_VERSION = 18, 8
_LARGEST_FILE = 2**31 - 2**20


def _by_name(stem: str, given: Any, names: Sequence[str | None] = ()) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): x for name, x in given.items()}
    items = list(given) if isinstance(given, list | tuple) else [given]
    names = names if len(names) == len(items) else [None] * len(items)
    return {
        name or (f"{stem}_{n}" if len(items) > 1 else stem): x
        for n, (name, x) in enumerate(zip(names, items))
    }


def _named_inputs(model: Any, inputs: Any) -> dict[str, Any]:
    items = _by_name("input", inputs).values()
    names = [given_name(x) if isinstance(x, Op) else None for x in items]
    return _by_name("input", inputs, getattr(model, "input_names", names))


def _called(model: Any, inputs: Any, ops: dict[str, Op]) -> Any:
    if not isinstance(inputs, Mapping) or len(ops) == 1:
        return model(*ops.values())
    try:
        inspect.signature(model).bind(**ops)
    except TypeError as error:
        fix = "name the inputs as its parameters, or give a list"
        raise value_error(f"cannot call the model with {list(ops)}: {error}", [], fix) from None
    return model(**ops)


def _placeholders(given: Mapping[str, Any]) -> dict[str, Op]:
    """An example's first dim is `N`, if it is as long as that of the first."""
    inputs, batch = {}, None
    for name, x in given.items():
        if not isinstance(x, Op):
            example = as_array(x, f"the example for {name}")
            axes = [Axis(length, f"{name}_dim{dim}") for dim, length in enumerate(example.shape)]
            if axes and (batch := batch or axes[0].named("N")).length == axes[0].length:
                axes[0] = batch
            x = ng.placeholder(axes, example.dtype)
        elif not x.is_placeholder:
            raise value_error(f"{name} is no input", [x], "give placeholders or arrays")
        inputs[name] = x
    return inputs


@contextmanager
def _resized(axes: Sequence[Axis], lengths: Mapping[str, int]) -> Iterator[None]:
    before = [(axis, axis.length) for axis in axes if axis.name in lengths]
    try:
        for axis, _ in before:
            axis.length = lengths[axis.name]
        yield
    finally:
        for axis, length in before:
            axis.length = length


def _described(name: str, dtype: DType, dims: Sequence[int | str], x: Op) -> onnx.ValueInfoProto:
    """A dim has either a name or a length in ONNX, so the names of fixed axes go beside it."""
    notes = None if x.is_positional else list(x.axes.names)
    return helper.make_tensor_value_info(name, element_type(dtype), dims, shape_denotation=notes)


def assembled(
    b: Builder,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    weights: Mapping[str, Array],
) -> onnx.ModelProto:
    arrays = {**weights, **b.constants}
    if sum(x.nbytes for x in arrays.values()) > _LARGEST_FILE:
        raise ValueError("the weights exceed the 2 GB of an ONNX file\nFix: export it in parts.")
    tensors = {name: numpy_helper.from_array(x, name) for name, x in arrays.items()}
    # An importer would take float initializers for weights.
    floats = [name for name, x in b.constants.items() if is_float(x.dtype)]
    nodes = [helper.make_node("Constant", [], [name], value=tensors.pop(name)) for name in floats]
    return helper.make_model(
        helper.make_graph(nodes + b.nodes, "model", inputs, outputs, list(tensors.values())),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ngraph",
        producer_version=ng.__version__,
    )


def _output_dims(
    name: str, position: int, variants: Mapping[tuple[int, ...], Variant], free: Sequence[str]
) -> list[int | str]:
    known = dict(zip(zip(*variants), free))
    columns = enumerate(zip(*(each.shapes[position] for each in variants.values())))
    return [
        lengths[0] if len(set(lengths)) == 1 else known.get(lengths, f"{name}_dim{dim}")
        for dim, lengths in columns
    ]


def export(
    model: Any,
    inputs: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    dynamic: Sequence[Axis | str] | None = None,
    transformer: Transformer | None = None,
    metadata: Mapping[str, str] | None = None,
) -> onnx.ModelProto:
    """`model` as ONNX, with the weights that `transformer` holds, and written to `path` if given.

    `model` is ops that depend on the placeholders `inputs`, or a function to call with `inputs`,
    which may then be example arrays. Dicts give names, and several inputs in one go by keyword.
    The axes `dynamic`, by default `N`, and those without a length can have any length in the
    result.
    """
    given = _named_inputs(model, inputs)
    placeholders = _placeholders(given)
    axes = [axis for x in placeholders.values() for axis in x.axes]
    places = {
        axis.name: (name, dim)
        for name, x in placeholders.items()
        for dim, axis in enumerate(x.axes)
    }
    unknown = {axis.name for axis in axes if axis.length is None}
    chosen = [dynamic] if isinstance(dynamic, str | Axis) else dynamic
    named = {"N"} & set(places) if chosen is None else {str(getattr(x, "name", x)) for x in chosen}
    if absent := named - set(places):
        raise ValueError(f"no input has the axis {min(absent)!r}; they have {list(places)}")
    free = sorted(named | unknown)

    def make(lengths: Sequence[int]) -> Variant:
        with _resized(axes, dict(zip(free, lengths))):
            results = model
            if callable(model) and not isinstance(model, Op):
                ops = {
                    name: x if isinstance(given[name], Op) else ng.positional(x)
                    for name, x in placeholders.items()
                }
                results = _called(model, inputs, ops)
            outputs = _by_name("output", results, getattr(model, "output_names", ()))
            for name, x in outputs.items():
                if not (isinstance(x, Op) and x.has_value) or name in placeholders:
                    fix = "give tensor ops, with names that no input has"
                    raise value_error(f"cannot export {x!r} as {name!r}", [], fix)
            stored = model.vars() if isinstance(model, ng.Module) else {}
            return specialize(outputs, placeholders, {x: path for path, x in stored.items()})

    # At the given lengths first, so that an error there is not put down to another length.
    lengths = {axis.name: axis.length or 97 for axis in axes}
    fixed = make([lengths[name] for name in free] if unknown else ())
    variants: dict[tuple[int, ...], Variant] = {(): fixed}
    try:
        if free:
            variants = for_any_lengths(make, [places[name] for name in free], fixed.lengths)
    except (ValueError, IndexError) as error:
        problem = f"the model cannot take any length of {' and '.join(free)}: {error}"
        if chosen is not None or unknown:
            raise ValueError(
                f"{problem}\nFix: give it a length, and leave it out of `dynamic`."
            ) from error
        warn(f"{problem}\nIt is exported for {lengths['N']} alone; `dynamic=()` asks for that.")
        free = []
    first = next(iter(variants.values()))
    if transformer is None:
        require_current(transformer := ng.default_transformer(), first.weights.values())
    values = {name: np.asarray(transformer.get(x)) for name, x in first.weights.items()}
    # Statistics and frozen weights stay so for whoever imports the file.
    for name in [name for name, x in first.weights.items() if not x.is_trainable]:
        first.builder.constants[name] = values.pop(name)
    proto = assembled(
        first.builder,
        [
            _described(name, x.dtype, [a.name if a.name in free else len(a) for a in x.axes], x)
            for name, x in placeholders.items()
        ],
        [
            _described(name, x.dtype, _output_dims(name, n, variants, free), x)
            for n, (name, x) in enumerate(first.outputs.items())
        ],
        values,
    )
    helper.set_model_props(proto, dict(metadata or {}))
    if path is not None:
        with replacing(path) as file:
            file.write(proto.SerializeToString())
    return proto
