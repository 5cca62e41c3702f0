"""`export`."""

import builtins
import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.frontends.onnx.exporting.builder import Builder, element_type
from ngraph.frontends.onnx.exporting.computation import (
    LoweredModel,
    given_name,
    lower_model,
    write_model,
)
from ngraph.frontends.onnx.exporting.lengths import ExportGuards, SingledOut
from ngraph.graph.axes import lengths_bound
from ngraph.graph.errors import value_error
from ngraph.graph.storage import as_array
from ngraph.graph.traced_lengths import traced
from ngraph.ir.lengths import Length, is_open
from ngraph.transformers import Transformer
from ngraph.transformers.default import require_current
from ngraph.util import trees
from ngraph.util.atomic import replacing
from ngraph.util.dtypes import Array, DType, is_float
from ngraph.util.source import warn

_OPSET, _IR_VERSION = 18, 8
_LARGEST_FILE = 2**31 - 2**20
# Where to look for example lengths. A window may need a long axis, and a table a short one.
_EXAMPLE_STARTS = (11, 503, 2, 37)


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


def _open_len(x: Any, plain: Callable[[Any], int] = len) -> int:
    """Python's own `len` has to give a number, which would fix the batch of the whole file."""
    first = x.axes.lengths[:1] if isinstance(x, Op) else ()
    return first[0] if is_open(*first) else plain(x)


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
def _resized(axes: Sequence[Axis], lengths: Mapping[Any, Any]) -> Iterator[None]:
    before = [(axis, axis.length) for axis in axes if axis.name in lengths]
    try:
        for axis, _ in before:
            axis.length = None
        # An input's length is its own, even if its axis was derived from another.
        derived: dict[Any, Any] = {id(axis): (lengths[axis.name], axis) for axis, _ in before}
        with lengths_bound({**lengths, **derived}):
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
        helper.make_graph(
            nodes + b.length_nodes + b.nodes, "model", inputs, outputs, list(tensors.values())
        ),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ngraph",
        producer_version=ng.__version__,
    )


def _output_dims(name: str, shape: Sequence[int], lowered: LoweredModel) -> list[int | str]:
    names = {
        length: axis.name
        for x, node in zip(lowered.inputs.values(), lowered.function.inputs)
        for axis, length in zip(x.axes, node.shape)
    }
    return [
        names.get(n, f"{name}_dim{dim}") if isinstance(n, Length) else n
        for dim, n in enumerate(shape)
    ]


def _primes(least: int, count: int, taken: set[int]) -> list[int]:
    """Such lengths meet no other by chance."""
    primes = (n for n in itertools.count(least) if all(n % k for k in range(2, n)))
    return list(itertools.islice((n for n in primes if n not in taken), count))


def _opened(
    make: Callable[..., LoweredModel], free: Sequence[str], given: list[int], taken: set[int]
) -> LoweredModel:
    """The model with open lengths, from the first example that leaves them open."""
    examples = [_primes(least, len(free), taken) for least in _EXAMPLE_STARTS]
    # A model may take only multiples of some length, as that of the given example is.
    examples[1:1] = [given] if min(given) > 1 else []
    errors: list[Exception] = []
    for example in examples:
        guards = ExportGuards(free, example)
        try:
            lowered = make([traced(guards.start(n), guards) for n in range(len(free))], guards)
            warnings = guards.review(make)
        except (ValueError, IndexError, AssertionError) as error:
            errors.append(error)
            continue
        for message in warnings:
            warn(message)
        return lowered
    cause = next((x for x in errors if isinstance(x, SingledOut)), errors[0])
    problem = f"the model cannot take any length of {' and '.join(free)}: {cause}"
    raise SingledOut(problem) from cause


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
    places = list(dict.fromkeys(axis.name for axis in axes))
    unknown = {axis.name for axis in axes if axis.length is None}
    chosen = [dynamic] if isinstance(dynamic, str | Axis) else dynamic
    named = {"N"} & set(places) if chosen is None else {str(getattr(x, "name", x)) for x in chosen}
    if absent := named - set(places):
        raise ValueError(f"no input has the axis {min(absent)!r}; they have {places}")
    free = sorted(named | unknown)

    def make(lengths: Sequence[int], guards: ExportGuards | None = None) -> LoweredModel:
        with _resized(axes, dict(zip(free, lengths))):
            results = model
            if callable(model) and not isinstance(model, Op):
                ops = {
                    name: x if isinstance(given[name], Op) else ng.positional(x)
                    for name, x in placeholders.items()
                }
                with mock.patch.object(builtins, "len", _open_len):
                    results = _called(model, inputs, ops)
            results = trees.flatten(results)[0] if isinstance(results, list | tuple) else results
            outputs = _by_name("output", results, getattr(model, "output_names", ()))
            for name, x in outputs.items():
                if not (isinstance(x, Op) and x.has_value) or name in placeholders:
                    fix = "give tensor ops, with names that no input has"
                    raise value_error(f"cannot export {x!r} as {name!r}", [], fix)
            stored = model.vars() if isinstance(model, ng.Module) else {}
            paths: dict[Op, str] = {x: path for path, x in stored.items()}
            return lower_model(outputs, placeholders, paths, guards)

    # At the given lengths first, so that an error there is not put down to another length.
    lengths = {axis.name: axis.length or 97 for axis in axes}
    example = [lengths[name] for name in free]
    lowered = make(example if unknown else ())
    try:
        if free:
            taken = {length for x in lowered.function.nodes for length in x.shape}
            lowered = _opened(make, free, example, taken)
    except SingledOut as error:
        if chosen is not None or unknown:
            fix = "give it a length, and leave it out of `dynamic`"
            raise ValueError(f"{error}\nFix: {fix}.") from error.__cause__
        warn(f"{error}\nIt is exported for {lengths['N']} alone; `dynamic=()` asks for that.")
        free = []
    b = write_model(lowered)
    if transformer is None:
        require_current(transformer := ng.default_transformer(), lowered.weights.values())
    values = {name: np.asarray(transformer.get(x)) for name, x in lowered.weights.items()}
    # Statistics and frozen weights stay so for whoever imports the file.
    for name in [name for name, x in lowered.weights.items() if not x.is_trainable]:
        b.constants[name] = values.pop(name)
    proto = assembled(
        b,
        [
            _described(name, x.dtype, [a.name if a.name in free else len(a) for a in x.axes], x)
            for name, x in placeholders.items()
        ],
        [
            _described(name, x.dtype, _output_dims(name, node.shape, lowered), x)
            for (name, x), node in zip(lowered.outputs.items(), lowered.function.outputs)
        ],
        values,
    )
    helper.set_model_props(proto, dict(metadata or {}))
    if path is not None:
        with replacing(path) as file:
            file.write(proto.SerializeToString())
    return proto
