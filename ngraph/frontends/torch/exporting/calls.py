"""Changing a model's calls to PyTorch while it is exported, where the graph would lose by them."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from ngraph.frontends.torch.exporting import markers
from ngraph.frontends.torch.exporting.gradients import needs_gradient
from ngraph.frontends.torch.tensors import Tensor

_RECURRENT = {torch.lstm: "LSTM", torch.gru: "GRU", torch.rnn_tanh: "tanh", torch.rnn_relu: "relu"}
_DETACHING = (torch.Tensor.detach, torch.detach, torch.Tensor.data.__get__)
_LESS = (torch.Tensor.lt, torch.Tensor.__lt__, torch.lt)
_DIFFERENTIATING = (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward)
_OUTSIDE_DOMAIN = "a distribution has a parameter or a value outside its domain"


def _detached(x: Tensor) -> Tensor:
    """Each `detach` in the graph then cuts off a gradient."""
    return x.detach() if needs_gradient(x) else x


def _recurrent(mode: str, x: Tensor, states: Any, weights: Sequence[Tensor], *settings: Any) -> Any:
    has_biases, layers, dropout, is_training, bidirectional, batch_first = settings
    states = list(states) if mode == "LSTM" else [states]
    settings = has_biases, layers, dropout * is_training, bidirectional, batch_first
    return tuple(markers.recurrent(mode, x, states, list(weights), *settings))


class Calls(TorchFunctionMode):  # type: ignore[misc]
    """`stand_ins` are by the id of a real tensor, which a closure or a plain list may hold."""

    def __init__(self, stand_ins: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._stand_ins = stand_ins
        self._last_draw: Tensor = None
        self.has_gradient_hooks = False

    def stand_in(self, x: Tensor) -> Tensor:
        return self._stand_ins.get(id(x), x)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch._C._set_grad_enabled:
            # Export would make a subgraph of this, and then drop its meaning.
            with torch._C.DisableTorchFunction():
                return function(*args)
        args, kwargs = tree_map_only(torch.Tensor, self.stand_in, (args, kwargs or {}))
        if function in _DETACHING:
            return _detached(args[0])
        if function == torch.Tensor.data.__set__:
            _detached(args[0]).copy_(_detached(args[1]))
            return None
        if function is torch.Tensor.register_hook:
            self.has_gradient_hooks = True
            return RemovableHandle(OrderedDict())
        if function in _DIFFERENTIATING:
            raise NotImplementedError("it runs autograd in `forward`; use `ng.grad` around it")
        if function is torch._is_all_true:
            # `torch.distributions` branches on this, only to raise an error.
            torch._assert_async(args[0].all(), _OUTSIDE_DOMAIN)
            return True
        if not torch.is_grad_enabled() and function.__name__ != "__get__":
            args, kwargs = tree_map_only(torch.Tensor, _detached, (args, kwargs))
        if function in _RECURRENT and isinstance(args[3], bool):
            return _recurrent(_RECURRENT[function], *args)
        if function is torch.nn.functional.ctc_loss:
            return markers.ctc_loss(*args[:2], *map(torch.as_tensor, args[2:]), **kwargs)
        if function is torch.nn.functional.max_pool1d:
            # PyTorch's form without indices fixes the length.
            return torch.nn.functional.max_pool1d_with_indices(*args, **kwargs)[0]
        # Layer drop asks `if torch.rand([]) < rate`, which at a rate of 0 does not depend on data.
        is_draw = function in _LESS and args[0] is self._last_draw and not args[0].ndim
        if is_draw and isinstance(args[1], int | float) and args[1] <= 0:
            return False
        result = function(*args, **kwargs)
        if function is torch.rand:
            self._last_draw = result
        return result
