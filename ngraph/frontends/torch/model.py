"""`load`, and the module that it gives."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

import ngraph.core as ng
from ngraph import nn
from ngraph.frontends.torch.arguments import Layout, chosen_dims
from ngraph.frontends.torch.exporting.original import Original, Slot, slots_of
from ngraph.frontends.torch.exporting.program import ExportError, Program
from ngraph.frontends.torch.tensors import Tensor, named_array, to_tensor
from ngraph.graph.context import building
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.graph.storage import AssignableTensorOp, as_dtype
from ngraph.graph.trace import Trace
from ngraph.graph.traced_lengths import settled
from ngraph.ir.lengths import is_open
from ngraph.tracing.module import set_trainable
from ngraph.tracing.values import standing_for
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT64, DType, is_float, is_integer
from ngraph.util.source import warn

_MOST_PROGRAMS = 64


def _storage_for(tensor: Tensor, path: str, is_parameter: bool) -> AssignableTensorOp:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        fix = "load its weights, or call a lazy module once"
        raise ValueError(explain(f"{path!r} has no values yet", [], fix))
    array = named_array(tensor, path)
    make = ng.variable if is_parameter else ng.persistent_tensor
    storage = make(dtype=array.dtype, initial_value=array, name=path)
    if is_parameter:
        storage._is_parameter = True
        set_trainable(storage, tensor.requires_grad)
    return storage


class _Shared:
    """What the modules of one `load` have in common."""

    def __init__(self, original: Original) -> None:
        self.original = original
        # In the order of `original.paths`.
        self.modules: list[ImportedModule] = []
        self.dynamic: bool | dict[str, Sequence[int] | None] = False
        # Of the example's tensors, by their paths.
        self.dtypes: dict[str, DType] = {}
        self.programs: deque[tuple[Any, Program]] = deque(maxlen=_MOST_PROGRAMS)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"programs": deque(maxlen=_MOST_PROGRAMS)}

    def storage(self) -> dict[Slot, Any]:
        by_original = dict(zip(self.original.paths, self.modules))
        return {x: by_original[x.module]._members[x.name] for x in self.original.tensors}

    def modes(self) -> tuple[bool, ...]:
        return tuple(x.training and building.training is not None for x in self.modules)


class ImportedModule(nn.Module):
    """What `load` gives. It has the original's submodules and tensors, under the same names."""

    def __init__(self, shared: _Shared, position: int) -> None:
        self._shared, self._position = shared, position
        self._members: dict[str, Any] = {}

    @property
    def _original(self) -> Any:
        return [*self._shared.original.paths][self._position]

    def _attributes(self) -> Mapping[str, Any]:
        return self._members

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_members", ()):
            raise AttributeError(f"an imported module has no submodule or tensor {name!r}")
        return self._members[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "training" and (
            not name.startswith("_") or name in vars(self).get("_members", ())
        ):
            problem = f"cannot set {name!r}: an imported module computes what it was loaded with"
            fix = "change PyTorch's module and load it again, or set a tensor's `value`"
            raise AttributeError(explain(problem, [], fix))
        super().__setattr__(name, value)

    def __getitem__(self, key: int | str) -> Any:
        return self._members[key] if isinstance(key, str) else [*self.children()][key]

    def __iter__(self) -> Iterator[ng.Module]:
        return self.children()

    def _shown_settings(self) -> str:
        return type(self._original).__name__

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes arrays, tensors or ops as the original does. Outside a trace it gives arrays."""
        layout = Layout(self._original.forward, args, kwargs)
        compiled = _open_results if self._shared.dynamic else _results
        return compiled(self, layout, layout.take_tensors())

    def _dtype_for(self, path: str, given: DType) -> DType:
        """NumPy's default dtypes are not PyTorch's, so the example and the weights decide."""
        wanted = self._shared.dtypes.get(path) if not self._position else None
        if is_float(given):
            weights = {x.dtype for x in self._shared.storage().values() if is_float(x.dtype)}
            if wanted is not None and is_float(wanted):
                return wanted
            return FLOAT32 if given == FLOAT64 and weights and FLOAT64 not in weights else given
        return INT64 if is_integer(given) and wanted == INT64 else given

    def _open_dims(self, path: str, x: Op) -> Sequence[int]:
        dynamic = self._shared.dynamic
        if dynamic is False or self._position:
            return [n for n, length in enumerate(x.shape) if is_open(settled(length))]
        name = path.partition("/")[0]
        dims = None if dynamic is True else dynamic.get(name, ())
        if dims is not None and any(not -x.ndim <= n < x.ndim for n in dims):
            raise ValueError(f"`dynamic` has the dims {dims} for {path!r}, which has {x.ndim}")
        return range(x.ndim) if dims is None else [n % x.ndim for n in dims]

    def _program(self, layout: Layout, inputs: Sequence[Op]) -> Program:
        shared, open_dims = self._shared, list(map(self._open_dims, layout.paths, inputs))
        storage, modes = shared.storage(), shared.modes()
        kinds = [(x.ndim, x.dtype, tuple(dims)) for x, dims in zip(inputs, open_dims)]
        key = self._position, layout, modes, kinds, [x.dtype for x in storage.values()]
        for own, program in list(shared.programs):
            if own == key and program.fits(inputs) and program.admits(inputs):
                return program
        call = functools.partial(layout.call, self._original)
        export = functools.partial(Program, shared.original, storage, modes, call, inputs)
        try:
            program = export(open_dims)
        except ExportError as error:
            if not any(open_dims):
                raise
            # If this fails too, its reason has numbers in place of symbols.
            program = export([()] * len(inputs))
            name = type(self._original).__name__
            warn(f"{name} is exported for each shape, as it fails on open lengths: {error.reason}")
        # This leaves the guards.
        if not program.admits(inputs):
            raise AssertionError("an exported graph does not hold for its own example")
        shared.programs.append((key, program))
        return program

    def _run(self, layout: Layout, tensors: Sequence[Op]) -> Any:
        inputs = [
            ng.cast(ng.positional(x), self._dtype_for(path, x.dtype))
            for path, x in zip(layout.paths, tensors)
        ]
        return self._program(layout, inputs).run(self._shared.storage(), inputs)

    def train(self, mode: bool = True) -> Self:
        """Sets the modes that the original's `train` would, which may keep some layers in eval."""
        shared = self._shared
        with shared.original.borrowed({}, [x.training for x in shared.modules]):
            self._original.train(bool(mode))
            modes = [x.training for x in shared.original.paths]
        for module, own in zip(shared.modules, modes):
            module.training = own
        return self

    def vars(self) -> dict[str, AssignableTensorOp]:
        """All storage by PyTorch's names, such as `layers.0.weight`. What is tied appears once."""
        return {path.replace("/", "."): x for path, x in super().vars().items()}

    def _globbed_vars(self) -> dict[str, AssignableTensorOp]:
        return super().vars()

    def astype(self, dtype: Any) -> Self:
        """Cast all float storage, and from now on the float arguments. Returns this module."""
        super().astype(dtype)
        dtypes = self._shared.dtypes if not self._position else {}
        dtypes |= {path: as_dtype(dtype) for path, old in dtypes.items() if is_float(old)}
        return self

    def state_dict(self) -> dict[str, Any]:
        """What the original's `state_dict` would give with these values: PyTorch's tensors."""
        storage = self._shared.storage()
        tensors = {x: to_tensor(np.asarray(x.value)) for x in set(storage.values())}
        values = {slot: tensors[x] for slot, x in storage.items()}
        with self._shared.original.borrowed(values, self._shared.modes()):
            state: dict[str, Any] = self._original.state_dict()
        return state

    def copy_to(self, module: Any = None) -> Any:
        """Copy weights and buffers into the original, or a module like it. Returns that module."""
        module = self._original if module is None else module
        module.load_state_dict(self.state_dict())
        return module


def _build(module: ImportedModule, layout: Layout, tensors: Sequence[Op]) -> Any:
    return module._run(layout, tensors)


_results = ng.jit(_build, static_argnums=1)
_open_results = ng.jit(_build, static_argnums=1, dynamic=["tensors"])


def _mirrored(original: Original) -> _Shared:
    shared = _Shared(original)
    mirrors = {module: ImportedModule(shared, n) for n, module in enumerate(original.paths)}
    shared.modules += mirrors.values()
    storage: dict[int, AssignableTensorOp] = {}
    # A tensor that is a parameter anywhere is trained.
    for slot in sorted(original.tensors, key=lambda slot: slot.table != "_parameters"):
        if id(tensor := slot.get()) not in storage:
            path = original.path(slot.module, slot.name)
            storage[id(tensor)] = _storage_for(tensor, path, slot.table == "_parameters")
    for module, mirror in mirrors.items():
        slots = list(slots_of(module))
        mirror._members |= {slot.name: storage[id(slot.get())] for slot in slots}
        mirror._members |= {
            name: mirrors[x] for name, x in module._modules.items() if x is not None
        }
        attributes = {slot.name for slot in slots if slot.table == "__dict__"}
        mirror._unsaved = frozenset(attributes | module._non_persistent_buffers_set)
        mirror.training = module.training
    return shared


def load(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Any = None,
) -> ImportedModule:
    """A `torch.nn.Module` as an `ng.Module`, with copies of its weights. It is left unchanged.

    `args` and `kwargs` are those of an example call. `dynamic` opens lengths: all of them if it is
    True, those of the arguments that it lists, or the dims that a dict gives for each argument.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"load takes a torch.nn.Module, not a {type(module).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(explain(f"`args` is a {type(args).__name__}", [], "give a tuple: (x,)"))
    layout = Layout(module.forward, args, kwargs or {})
    shared = _mirrored(Original(module))
    root, examples = shared.modules[0], layout.take_tensors()
    shared.dynamic = chosen_dims(dynamic, layout)
    shared.dtypes = {
        path: root._dtype_for(path, x.dtype) for path, x in zip(layout.paths, examples)
    }
    # This finds arguments that an operator's translation does not take.
    with Trace():
        root._run(layout, [standing_for(x) for x in examples])
    return root
