"""Parts of `torch.nn` that export refuses, in forms that it takes."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch.nn.modules import transformer
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.hooks import BackwardHook

from ngraph.frontends.torch.tensors import Tensor

_plain_batch_norm = _BatchNorm.forward


def _is_said_to_be_causal(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
    """PyTorch's reads the mask, only to choose a kernel. Applying the mask gives the same."""
    return is_causal is True


def _batch_norm(layer: Any, input: Tensor) -> Tensor:
    """Without a momentum, PyTorch's turns the count of batches into a Python number."""
    if layer.momentum is not None or not (layer.training and layer.track_running_stats):
        return _plain_batch_norm(layer, input)
    statistics = layer.running_mean, layer.running_var
    olds = [x.clone() for x in statistics]
    with mock.patch.object(layer, "momentum", 1.0):
        result = _plain_batch_norm(layer, input)
    for x, old in zip(statistics, olds):
        x.copy_(old + (x - old) / layer.num_batches_tracked)
    return result


def _unhooked(hook: Any, tensors: Any) -> Any:
    return tensors


@contextlib.contextmanager
def layers_exportable() -> Iterator[None]:
    with (
        mock.patch.object(transformer, "_detect_is_causal_mask", _is_said_to_be_causal),
        mock.patch.object(_BatchNorm, "forward", _batch_norm),
        mock.patch.multiple(BackwardHook, setup_input_hook=_unhooked, setup_output_hook=_unhooked),
    ):
        yield
