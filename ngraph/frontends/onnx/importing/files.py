"""Reading a model's file, and the tensors in it or beside it."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from ngraph.util.dtypes import Array, DType, is_supported

# Older versions read the types that NumPy lacks as the integers that hold their bits.
_GIVES_BITS = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16).name != "bfloat16"


def read_model(path: Path) -> onnx.ModelProto:
    """The model, without its external data."""
    try:
        return onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"it is cut short, damaged or not ONNX ({error})") from None


def element_type(code: int) -> DType:
    if not code or code not in onnx.TensorProto.DataType.values():
        raise ValueError(f"{code} is no element type")
    name = onnx.TensorProto.DataType.Name(code).lower()
    if code >= onnx.TensorProto.BFLOAT16 and _GIVES_BITS:
        raise NotImplementedError(f"the type {name}, unless onnx is upgraded to 1.19 or later")
    dtype: DType = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    if not is_supported(dtype):
        raise NotImplementedError(f"the type {name}")
    return dtype


def _beside(model: Path | None, location: str) -> Path:
    """The real path of a data file, which must be in the model's folder."""
    if model is None:
        raise ValueError("its data is in another file, so load the model by its path")
    relative = Path(location)
    real = Path(os.path.realpath(model.parent / relative))
    # A download cache links the model and its data to two files in one other folder.
    is_inside = real.is_relative_to(model.parent.resolve()) or real.parent == model.resolve().parent
    if relative.is_absolute() or ".." in relative.parts or not is_inside:
        raise ValueError(f"its data file {location!r} is outside the model's folder")
    if not real.is_file():
        raise ValueError(f"its data file {location!r} is missing from {model.parent}")
    return real


def read_tensor(tensor: onnx.TensorProto, model: Path | None) -> Array:
    element_type(tensor.data_type)
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"it has the shape {list(tensor.dims)}")
        if not external_data_helper.uses_external_data(tensor):
            return numpy_helper.to_array(tensor)
        own = onnx.TensorProto()
        own.CopyFrom(tensor)
        places = [entry for entry in own.external_data if entry.key == "location"]
        if len(places) != 1:
            raise ValueError("it must name one data file")
        real = _beside(model, places[0].value)
        places[0].value = real.name
        return numpy_helper.to_array(own, str(real.parent))
    except (ValueError, TypeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"cannot read the tensor {tensor.name!r}: {error}") from None


def read_sparse(tensor: onnx.SparseTensorProto, model: Path | None) -> Array:
    values, places = read_tensor(tensor.values, model), read_tensor(tensor.indices, model)
    shape = tuple(tensor.dims)
    dense = np.zeros(shape if places.ndim > 1 else math.prod(shape), values.dtype)
    dense.flat[np.ravel_multi_index(tuple(np.atleast_2d(places.T)), dense.shape)] = values
    return dense.reshape(shape)
