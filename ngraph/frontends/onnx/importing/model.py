"""`load`, and the module that it gives."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx

import ngraph.core as ng
from ngraph.frontends.onnx.importing import operators  # noqa: F401  (this fills the table)
from ngraph.frontends.onnx.importing.files import element_type, read_model
from ngraph.frontends.onnx.importing.folding import ConstantFolder
from ngraph.frontends.onnx.importing.interpreter import Interpreter
from ngraph.frontends.onnx.importing.parsing import Parser
from ngraph.frontends.onnx.importing.weights import Uses, untied
from ngraph.graph.op import Op
from ngraph.graph.storage import as_array, positional_constant
from ngraph.util.dtypes import BOOL, Array, DType, convert, is_float


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: DType
    # None if even the rank is open. A string is a length that may vary.
    shape: tuple[int | str, ...] | None

    @classmethod
    def declared(cls, value: onnx.ValueInfoProto) -> Self:
        tensor = value.type.tensor_type
        shape = tuple(
            d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor.shape.dim
        )
        return cls(
            value.name, element_type(tensor.elem_type), shape if tensor.HasField("shape") else None
        )

    @property
    def varies(self) -> bool:
        return self.shape is None or any(isinstance(n, str) for n in self.shape)

    def accept(self, given: Any) -> Op | Array:
        """`given`, if it can stand for this input. An array is converted to the declared dtype."""
        x = given if isinstance(given, Op) else as_array(given, f"the input {self.name!r}")
        shape = x.axes.lengths if isinstance(x, Op) else x.shape
        if self.shape is not None and (
            len(shape) != len(self.shape)
            or any(isinstance(fixed, int) and fixed != n for fixed, n in zip(self.shape, shape))
        ):
            raise ValueError(f"the input {self.name!r} must have shape {self.shape}, not {shape}")
        if isinstance(x, Op):
            if is_float(self.dtype) or self.dtype == BOOL or not is_float(x.dtype):
                return x
        else:
            result = x if x.dtype == self.dtype else convert(x, self.dtype)
            if result is x or is_float(self.dtype) or np.array_equal(result, x):
                return result
        raise ValueError(f"the input {self.name!r} must hold {self.dtype}, not {x.dtype}")


class ImportedModel(ng.Module):
    """An ONNX model. Its storage has the paths that the file names it by."""

    def __init__(self, model: onnx.ModelProto, path: Path | None) -> None:
        parser = Parser(path)
        graph, initializers = parser.model(model), parser.initializers
        if model.producer_name == "pytorch":
            graph, initializers = untied(graph, initializers)
        self.input_names = tuple(graph.inputs)
        self.output_names = tuple(x.name for x in model.graph.output)
        self._inputs = [_Input.declared(x) for x in model.graph.input if x.name in graph.inputs]
        self._graph, self._uses = graph, Uses(graph)
        self._tensors = {name: self._uses.to_op(name, x) for name, x in initializers.items()}
        self._tensors |= {name: positional_constant(x) for name, x in parser.constants.items()}
        # Most scalars are parts of formulas, such as an epsilon.
        if any(not x.ndim for x in self.train_vars().values()):
            self.freeze(lambda _, x: not x.ndim)

    def _attributes(self) -> Mapping[str, Any]:
        return {**self.__dict__.get("_tensors", {}), **self.__dict__}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """The output, or a tuple of several, for inputs by position or by name."""
        given, known = {}, []
        for spec, value in zip(self._inputs, self._bind(args, kwargs)):
            x = spec.accept(value)
            if not isinstance(x, Op) and self._uses.must_know(spec.name, x):
                known.append((spec.name, x.dtype, x.shape, x.tobytes()))
            else:
                given[spec.name] = x
        varies = any(spec.varies for spec in self._inputs)
        return (_open_outputs if varies else _outputs)(self, tuple(known), given)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = self.input_names
        given = dict(zip(names, args))
        problems = [f"got {len(args)} inputs"] if len(args) > len(names) else []
        problems += [f"has no input {name!r}" for name in kwargs if name not in names]
        problems += [f"got {name!r} twice" for name in kwargs if name in given]
        given |= kwargs
        problems += [f"lacks the input {name!r}" for name in names if name not in given]
        if problems:
            raise TypeError(f"the model {problems[0]}; its inputs are {list(names)}")
        return [given[name] for name in names]


def _build(model: ImportedModel, known: Sequence[Any], given: Mapping[str, Op]) -> Any:
    inputs = dict(given)
    for spec in model._inputs:
        # `jit` opens every dim, and this fixes those that the file declares.
        if spec.name in given:
            spec.accept(given[spec.name])
    for name, dtype, shape, data in known:
        inputs[name] = positional_constant(np.frombuffer(data, dtype).reshape(shape))
    tensors = {name: ng.positional(x) for name, x in model._tensors.items()}
    results = Interpreter(tensors, ConstantFolder()).run(
        model._graph, [ng.cast(inputs[spec.name], spec.dtype) for spec in model._inputs]
    )
    return results[0] if len(results) == 1 else tuple(results)


_outputs = ng.jit(_build, static_argnums=1)
_open_outputs = ng.jit(_build, static_argnums=1, dynamic=["given"])


def load(model: str | os.PathLike[str] | onnx.ModelProto) -> ImportedModel:
    """An ONNX file or `ModelProto` as an `ng.Module`, whose weights are variables.

    Call it with inputs by position or by name. It has `input_names` and `output_names`. One
    `NotImplementedError` lists all that is unsupported, and a damaged model is a `ValueError`.
    """
    if not isinstance(model, str | os.PathLike | onnx.ModelProto):
        raise TypeError(f"load takes a path or a ModelProto, not a {type(model).__name__}")
    shown = "the model" if isinstance(model, onnx.ModelProto) else os.fspath(model)
    try:
        if isinstance(model, onnx.ModelProto):
            return ImportedModel(model, None)
        return ImportedModel(read_model(Path(model)), Path(model))
    except NotImplementedError as error:
        raise NotImplementedError(f"cannot load {shown}: {error}") from None
    except ValueError as error:
        raise ValueError(f"cannot load {shown}: {error}") from None
