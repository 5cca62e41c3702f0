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
from ngraph.graph.context import building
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
    def declared(cls, value: onnx.ValueInfoProto, default: Array | None) -> Self:
        tensor = value.type.tensor_type
        shape = tuple(
            d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor.shape.dim
        )
        dtype = element_type(tensor.elem_type) if default is None else default.dtype
        return cls(value.name, dtype, shape if tensor.HasField("shape") else None)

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
        self._originals: dict[str, str] = {}
        if model.producer_name == "pytorch":
            graph, self._originals = untied(graph, initializers)
            initializers |= {copy: initializers[name] for copy, name in self._originals.items()}
        self.input_names = tuple(graph.inputs)
        self.output_names = tuple(x.name for x in model.graph.output)
        self._inputs = {
            x.name: _Input.declared(x, initializers.get(x.name)) for x in model.graph.input
        }
        # Whether a call has needed the inputs of conditions to be known.
        self._fixes_branches = False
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
        inputs = {
            name: self._inputs[name].accept(x) for name, x in self._bind(args, kwargs).items()
        }
        # In a trace, an array is a constant anyway.
        if self._fixes_branches or building.trace is not None:
            return self._run(inputs, self._known(inputs, fixes_branches=True))
        known = self._known(inputs, fixes_branches=False)
        try:
            return self._run(inputs, known)
        except (ValueError, NotImplementedError):
            if known == (more := self._known(inputs, fixes_branches=True)):
                raise
        # Only the chosen branches need fit then, but each new value compiles again.
        outputs = self._run(inputs, more)
        self._fixes_branches = True
        return outputs

    def _known(self, inputs: Mapping[str, Any], fixes_branches: bool) -> list[str]:
        """The inputs whose values are compiled in."""
        arrays = {name: x for name, x in inputs.items() if not isinstance(x, Op)}
        return [name for name, x in arrays.items() if self._uses.must_know(name, x, fixes_branches)]

    def _run(self, inputs: Mapping[str, Any], known: Sequence[str]) -> Any:
        fixed = tuple((name, inputs[name].shape, inputs[name].tobytes()) for name in known)
        given = {name: x for name, x in inputs.items() if name not in known}
        varies = any(self._inputs[name].varies for name in inputs)
        return (_open_outputs if varies else _outputs)(self, fixed, given)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments beyond the required ones make all follow the order of the file."""
        required, names = self.input_names, self._inputs
        given = dict(zip(names if len(args) > len(required) else required, args))
        problems = [f"got {len(args)} inputs"] if len(args) > len(names) else []
        problems += [f"has no input {name!r}" for name in kwargs if name not in names]
        problems += [f"got {name!r} twice" for name in kwargs if name in given]
        given |= kwargs
        problems += [f"lacks the input {name!r}" for name in required if name not in given]
        if problems:
            raise TypeError(f"the model {problems[0]}; its inputs are {list(required)}")
        return {name: given[name] for name in names if name in given}


def _build(model: ImportedModel, known: Sequence[Any], given: Mapping[str, Op]) -> Any:
    inputs = {}
    for name, x in given.items():
        # `jit` opens every dim, and this fixes those that the file declares.
        inputs[name] = ng.cast(model._inputs[name].accept(x), model._inputs[name].dtype)
    for name, shape, data in known:
        array = np.frombuffer(data, model._inputs[name].dtype)
        inputs[name] = positional_constant(array.reshape(shape))
    inputs |= {copy: inputs[name] for copy, name in model._originals.items() if name in inputs}
    results = Interpreter(model._tensors | inputs, ConstantFolder()).run(
        model._graph, [inputs[name] for name in model.input_names]
    )
    return results[0] if len(results) == 1 else tuple(results)


_outputs = ng.jit(_build, static_argnums=1)
_open_outputs = ng.jit(_build, static_argnums=1, dynamic=["given"])


def load(model: str | os.PathLike[str] | onnx.ModelProto) -> ImportedModel:
    """An ONNX file or `ModelProto` as an `ng.Module`, whose weights are variables.

    Call it with inputs by position or by name. It has `output_names`, and the `input_names` that
    have no default. One `NotImplementedError` lists all that is unsupported, and a damaged model
    is a `ValueError`.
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
