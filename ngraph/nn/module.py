"""The base of all layers, with the part of PyTorch's interface that models are written against."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

import ngraph.core as ng
from ngraph.graph.context import building
from ngraph.graph.errors import explain
from ngraph.graph.storage import AssignableTensorOp, as_array, as_dtype, is_state
from ngraph.tracing.module import is_variable, members, set_trainable
from ngraph.util import trees
from ngraph.util.dtypes import FLOAT32, FLOAT64, is_float
from ngraph.util.settable import Settable
from ngraph.util.source import Source, user_line

__all__ = ["Buffer", "Module", "Parameter"]

_SETTINGS = (int, float, str, tuple, type(None))
_DEVICES = ("cpu", "cuda", "mps", "xpu", "meta")


def _first_value(data: Any) -> dict[str, Any]:
    array = as_array(data, "a first value")
    return {"initial_value": array, "dtype": FLOAT32 if array.dtype == FLOAT64 else array.dtype}


def Parameter(data: Any, requires_grad: bool = True) -> AssignableTensorOp:
    """A positional variable that starts as `data`, in its dtype, except float32 for float64."""
    variable = ng.variable(**_first_value(data))
    variable._is_parameter = True
    set_trainable(variable, requires_grad)
    return variable


def Buffer(data: Any) -> AssignableTensorOp:
    """As `Parameter`, for storage that is saved but not trained."""
    return ng.persistent_tensor(**_first_value(data))


def new_weight(shape: Sequence[int], dtype: DTypeLike) -> AssignableTensorOp:
    """A variable of zeros, for a function of `nn.init` to fill."""
    variable = ng.variable(dtype=dtype, initial_value=np.zeros(shape, dtype))
    variable._is_parameter = True
    return variable


def is_training() -> bool:
    """The mode of the module whose method is running."""
    return bool(building.training)


def refuse(layer: str, **unsupported: tuple[Any, Any]) -> None:
    """Each keyword is an argument that was given, and the only value that it may have."""
    for name, (given, allowed) in unsupported.items():
        if given is not allowed and (allowed is None or given != allowed):
            raise NotImplementedError(f"{layer} does not support {name}={given!r}")


def weight_dtype(layer: str, device: Any, dtype: Any) -> np.dtype[Any]:
    """What PyTorch's last two arguments ask for. A transformer decides where storage lives."""
    refuse(layer, device=(None if str(device) == "cpu" else device, None))
    if not is_float(chosen := as_dtype(dtype)):
        raise ValueError(f"the weights of {layer} must be floats, not {chosen}")
    return chosen


class Module(ng.Module, Settable):
    """Subclass this and write `forward`. Calling the module calls that."""

    forward: Callable[..., Any]

    _source: Source
    # Those that were registered as None.
    _unset_buffers: frozenset[str] = frozenset()

    # A program that has put in weights of other shapes has to keep the sizes up to date itself.
    _was_reshaped = False

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module._source = user_line()
        return module

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with ng.name_scope(type(self).__name__):
            return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        # Otherwise the weight would become a constant, which is neither trained nor saved.
        if is_state(vars(self).get(name)) and not (value is None or is_state(value)):
            problem = f"this would replace the storage in {name!r} by something that is not storage"
            raise TypeError(explain(problem, [], f"set `{name}.value`, or give an nn.Parameter"))
        if any(_is_pytorchs(x) for x in trees.flatten(value)[0]):
            problem = (
                f"{name!r} would hold PyTorch's weights, which are neither trained nor saved here"
            )
            raise TypeError(explain(problem, [], "use ngraph's nn.Parameter and layers"))
        if name in self._unset_buffers and not (value is None or is_state(value)):
            value = Buffer(value)
        if self._fixed and (old := _shapes(vars(self).get(name))) and old != _shapes(value):
            self._was_reshaped = True
        super().__setattr__(name, value)

    def _is_fixed(self, name: str) -> bool:
        return not self._was_reshaped

    def _advice(self, name: str) -> str:
        return f"make a new {type(self).__name__}, or first replace its weights or its parts"

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Keep a `Buffer` in the attribute `name`, and in `state_dict` if `persistent`."""
        setattr(self, name, None if tensor is None else Buffer(tensor))
        self._unset_buffers |= {name} if tensor is None else set()
        self._unsaved = self._unsaved - {name} if persistent else self._unsaved | {name}

    def register_parameter(self, name: str, param: AssignableTensorOp | None) -> None:
        """Set the attribute `name`."""
        if not (param is None or is_state(param)):
            raise TypeError(f"the parameter {name!r} must be an nn.Parameter or None")
        setattr(self, name, param)

    def add_module(self, name: str, module: ng.Module | None) -> None:
        """Set the attribute `name`."""
        setattr(self, name, module)

    def get_submodule(self, target: str) -> ng.Module:
        """The module with this dotted name."""
        children = dict(self.named_children())
        for name, child in children.items():
            if target == name:
                return child
            if target.startswith(f"{name}.") and isinstance(child, Module):
                return child.get_submodule(target.removeprefix(f"{name}."))
        if target:
            raise AttributeError(f"{type(self).__name__} has no {target!r}, only {list(children)}")
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in all modules within. Returns this module."""
        return super().train(mode)

    def named_parameters(self) -> Iterator[tuple[str, AssignableTensorOp]]:
        """The variables, frozen ones too, by their dotted names. What is shared appears once."""
        return ((path.replace("/", "."), x) for path, x in self.vars().items() if is_variable(x))

    def parameters(self) -> list[AssignableTensorOp]:
        """The variables, frozen ones too. To train, take `train_vars()`."""
        return [x for _, x in self.named_parameters()]

    def named_buffers(self) -> Iterator[tuple[str, AssignableTensorOp]]:
        """The storage that is not a variable, by its dotted names."""
        found = self.vars().items()
        return ((path.replace("/", "."), x) for path, x in found if not is_variable(x))

    def buffers(self) -> list[AssignableTensorOp]:
        """The storage that is not a variable."""
        return [x for _, x in self.named_buffers()]

    def named_children(self) -> Iterator[tuple[str, ng.Module]]:
        """The modules that this one holds itself, with their names."""
        return ((name, x) for name, x in self._direct_members() if isinstance(x, ng.Module))

    def children(self) -> Iterator[ng.Module]:
        """The modules that this one holds itself."""
        return (x for _, x in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, ng.Module]]:
        """This module and all within it, by their dotted names."""
        found = members("", self, {})
        return iter([(path.replace("/", "."), x) for path, x in found if isinstance(x, ng.Module)])

    def modules(self) -> Iterator[ng.Module]:
        """This module and all within it."""
        return iter(self._modules())

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on each module, after those within it. Returns this module."""
        seen: set[int] = set()

        def visit(module: ng.Module) -> None:
            seen.add(id(module))
            for _, child in module._direct_members():
                if isinstance(child, ng.Module) and id(child) not in seen:
                    visit(child)
            fn(module)

        visit(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """`unfreeze()`, or with False `freeze()`."""
        for variable in self.parameters():
            set_trainable(variable, requires_grad)
        return self

    def to(self, device: Any = None, dtype: Any = None) -> Self:
        """`astype`, with the dtype in either place. The only device that it takes is "cpu"."""
        if dtype is None and not str(device).startswith(_DEVICES):
            device, dtype = None, device
        chosen = weight_dtype(type(self).__name__, device, dtype)
        return self if dtype is None else self.astype(chosen)

    def freeze(self, selector: Any = "*") -> Self:
        """As for any module. A glob may also have dots, as the names of `named_parameters` do."""
        return super().freeze(_with_slashes(selector))

    def unfreeze(self, selector: Any = "*") -> Self:
        """Undo `freeze`."""
        return super().unfreeze(_with_slashes(selector))

    def extra_repr(self) -> str:
        """What `repr` shows: by default, the settings that differ from their defaults."""
        shown = []
        for name, given in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, given.default)
            if isinstance(value, ng.Op | None) and isinstance(given.default, bool):
                # A flag such as `bias` is kept as the variable that it asks for.
                value = value is not None
            is_plain = isinstance(value, _SETTINGS)
            if is_plain and value != given.default and not _repeats(value, given.default):
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    def _shown_settings(self) -> str:
        return self.extra_repr() or ("" if _is_ours(type(self)) else super()._shown_settings())


def _shapes(value: Any) -> list[tuple[int, ...]]:
    return [x.axes.lengths for _, x in members("", value, {}) if isinstance(x, ng.Op)]


def _with_slashes(selector: Any) -> Any:
    return selector.replace(".", "/") if isinstance(selector, str) else selector


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


def _is_pytorchs(x: Any) -> bool:
    homes = ("torch.nn.parameter", "torch.nn.modules.module")
    return any(base.__module__ in homes for base in type(x).__mro__)


def _repeats(value: Any, default: Any) -> bool:
    return isinstance(value, tuple) and all(item == default for item in value)
