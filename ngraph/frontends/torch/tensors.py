"""PyTorch's tensors as arrays and back, in the same memory."""

from typing import Any, TypeAlias

import numpy as np
import torch

from ngraph.graph.storage import as_dtype
from ngraph.util.dtypes import Array, DType

Tensor: TypeAlias = Any


def torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def to_array(tensor: Tensor) -> Array:
    # NumPy's bfloat16 comes from ml_dtypes, which PyTorch does not know.
    if tensor.dtype == torch.bfloat16:
        return to_array(tensor.detach().view(torch.int16)).view(as_dtype(torch.bfloat16))
    array: Array = tensor.numpy(force=True)
    return array


def named_array(tensor: Tensor, name: str) -> Array:
    try:
        return to_array(tensor)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"{name!r} is no dense tensor of a supported dtype: {error}") from None


def to_tensor(array: Array) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
