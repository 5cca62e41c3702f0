"""A PyTorch module as it was when it was loaded."""

import contextlib
import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from ngraph.frontends.torch.tensors import Tensor
from ngraph.graph.errors import explain

# `torch.export` changes settings of the whole process, and modules may be shared.
_LOCK = threading.RLock()
_PLAIN = (bool, int, float, str, type(None))
# PyTorch's own. A recurrent layer fills the last from its attributes in each call.
_TABLES = ("_parameters", "_buffers", "_flat_weights")


class Slot(NamedTuple):
    """Where a module keeps a tensor. `table` is "_parameters", "_buffers" or "__dict__"."""

    module: Any
    table: str
    name: str

    def get(self) -> Any:
        return getattr(self.module, self.table).get(self.name)

    def set(self, tensor: Tensor) -> None:
        getattr(self.module, self.table)[self.name] = tensor


def slots_of(module: Any) -> Iterator[Slot]:
    for table in ("_parameters", "_buffers", "__dict__"):
        found = getattr(module, table).items()
        yield from (Slot(module, table, name) for name, x in found if torch.is_tensor(x))


def _copied(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: copy.copy(x) if isinstance(x, dict | list | set) else x
        for name, x in attributes.items()
    }


class Original:
    """The module itself runs, as its closures and hooks would not follow a deep copy."""

    def __init__(self, root: Any) -> None:
        self.root = root
        # Each module once, with its path.
        self.paths: dict[Any, str] = {module: path for path, module in root.named_modules()}
        for module in self.paths:
            if isinstance(module, torch.jit.ScriptModule):
                problem = f"{self.label(module)} is TorchScript, which torch.export does not take"
                raise TypeError(explain(problem, [], "load the module that it was made from"))
        self._attributes = {module: _copied(vars(module)) for module in self.paths}
        self.tensors = {slot: slot.get() for module in self.paths for slot in slots_of(module)}

    def __deepcopy__(self, memo: object) -> "Original":
        return self

    def label(self, module: Any) -> str:
        path, kind = self.paths[module], type(module).__name__
        return f"{path} ({kind})" if path else kind

    def path(self, module: Any, name: str) -> str:
        return f"{self.paths[module]}.{name}".removeprefix(".")

    @contextlib.contextmanager
    def borrowed(self, tensors: Mapping[Slot, Tensor], modes: Sequence[bool]) -> Iterator[None]:
        """The modules as they were loaded, but for these. Whatever is done to them is undone."""
        with _LOCK:
            before = {module: vars(module) for module in self.paths}
            try:
                for (module, attributes), mode in zip(self._attributes.items(), modes, strict=True):
                    object.__setattr__(module, "__dict__", _copied(attributes) | {"training": mode})
                for slot, tensor in tensors.items():
                    slot.set(tensor)
                yield
            finally:
                for module, attributes in before.items():
                    object.__setattr__(module, "__dict__", attributes)

    def changed_settings(self) -> list[str]:
        """While it is borrowed: the attributes that were numbers or None, and no longer are so."""
        return [
            self.path(module, name)
            for module, attributes in self._attributes.items()
            for name, old in attributes.items()
            if name != "training"
            and type(old) in _PLAIN
            and (new := vars(module).get(name)) is not old
            and (type(new) is not type(old) or new != old)
        ]

    def stored_tensors(self) -> list[str]:
        """While it is borrowed: the attributes, other than slots, that have been given tensors."""
        olds = tree_leaves([*self._attributes.values()])
        known = {id(x) for x in (*olds, *(slot.get() for slot in self.tensors))}
        return [
            self.path(module, name)
            for module in self.paths
            for name, value in (vars(module) | module._buffers | module._parameters).items()
            if name not in _TABLES
            and any(torch.is_tensor(x) and id(x) not in known for x in tree_leaves(value))
        ]

    def has_gradient_hooks(self) -> bool:
        return any(x._backward_hooks or x._backward_pre_hooks for x in self.paths) or any(
            x._backward_hooks or x._post_accumulate_grad_hooks for x in self.tensors.values()
        )
