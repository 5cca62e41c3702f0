"""One export of a module: for one set of modes, one kind of arguments, and some shapes."""

import contextlib
import dataclasses
import pickle
import random
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind

from ngraph.frontends.torch.decompositions import for_export
from ngraph.frontends.torch.exporting.calls import Calls
from ngraph.frontends.torch.exporting.gradients import (
    IS_BUFFER,
    custom_functions_traced,
    keep_gradients,
)
from ngraph.frontends.torch.exporting.layers import layers_exportable
from ngraph.frontends.torch.exporting.original import Original, Slot
from ngraph.frontends.torch.interpreter import MODULE, interpret, models_line, require_support
from ngraph.frontends.torch.shapes import Shapes
from ngraph.frontends.torch.tensors import Tensor, to_array, torch_dtype
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.graph.storage import positional_constant
from ngraph.graph.traced_lengths import TracedLength
from ngraph.util import trees
from ngraph.util.collector import collector_paused
from ngraph.util.dtypes import is_inexact
from ngraph.util.source import warn

_PYTORCHS_OWN_WARNINGS = ".*LeafSpec|The .grad attribute|.*should not be instantiated"
_CONTROL_FLOW = (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop)
_NUMBERS = (int, float, bool, torch.SymInt, torch.SymFloat, torch.SymBool)


def _is_cache(x: Any) -> bool:
    """Hugging Face's keys and values for generation, which its models give unless told not to."""
    return any(base.__module__ == "transformers.cache_utils" for base in type(x).__mro__)


def _plain(result: Any) -> Any:
    """`result` as a tree that `jit` can give."""
    if isinstance(result, Mapping):
        return {key: _plain(x) for key, x in result.items() if not _is_cache(x)}
    if dataclasses.is_dataclass(result):
        return _plain({x.name: getattr(result, x.name) for x in dataclasses.fields(result)})
    if isinstance(result, tuple | list):
        parts = map(_plain, result)
        return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
    if _is_cache(result):
        return None
    if not (torch.is_tensor(result) or isinstance(result, (*_NUMBERS, str, type(None)))):
        raise TypeError(f"it gives a {type(result).__name__}, not tensors in tuples and dicts")
    return result


def _example_shape(x: Op) -> list[int]:
    return [n.example if isinstance(n, TracedLength) else n for n in x.shape]


def _example(x: Op, requires_grad: bool) -> Tensor:
    """Export reads no values, and memory that is never written takes no room."""
    shape, requires_grad = _example_shape(x), requires_grad and is_inexact(x.dtype)
    return torch.empty(shape, dtype=torch_dtype(x.dtype), device="cpu", requires_grad=requires_grad)


def _python_draws() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


@contextlib.contextmanager
def _naming_modules(original: Original) -> Iterator[None]:
    """The hooks go when the modules are given back."""
    labels = [original.label(original.root)]

    def enter(module: Any, *_: Any) -> None:
        labels.append(original.label(module))
        torch.fx.traceback.get_current_meta()["custom"] = {MODULE: labels[-1]}

    def leave(*_: Any) -> None:
        labels.pop()
        torch.fx.traceback.get_current_meta()["custom"] = {MODULE: labels[-1]}

    for module in original.paths:
        module.register_forward_pre_hook(enter, prepend=True)
        module.register_forward_hook(leave)
    with torch.fx.traceback.preserve_node_meta(), torch.fx.traceback.annotate({MODULE: labels[0]}):
        yield


@contextlib.contextmanager
def _plain_modes() -> Iterator[None]:
    """A program is kept, so it must not depend on PyTorch's modes around one call."""
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        yield


class ExportError(ValueError):
    """`reason` is PyTorch's, with the model's line."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        fix = (
            "check that the model runs on these arguments. If it branches on their values, use "
            '`torch.cond` or `torch.compile(model, backend="ngraph")`'
        )
        self._message = explain(f"torch.export refuses the model: {reason}", [], fix)

    def __str__(self) -> str:
        return self._message


@contextlib.contextmanager
def _saying_why() -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n\n")[0]
        frames = [(x.filename, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        reason += f"\n  {line.quoted()}" if (line := models_line(frames)) else ""
        raise ExportError(f"{type(error).__name__}: {reason}") from error


class _Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, tensors: list[Tensor]) -> Any:
        return self.function(tensors)


class Program:
    """`call` takes a tensor for each of `inputs`, of which `open_dims` may have any length.

    Weights are arguments of the graph too, so that ties and writes need no special care.
    """

    @collector_paused()
    @_plain_modes()
    def __init__(
        self,
        original: Original,
        storage: Mapping[Slot, Op],
        modes: Sequence[bool],
        call: Callable[[list[Tensor]], Any],
        inputs: Sequence[Op],
        open_dims: Sequence[Sequence[int]],
    ) -> None:
        # One slot for each tensor, however many hold it.
        self._slots = list({x: slot for slot, x in storage.items()}.values())
        trained = {x for slot, x in storage.items() if slot.table == "_parameters"}
        examples = [_example(storage[slot], storage[slot] in trained) for slot in self._slots]
        examples += [_example(x, False) for x in inputs]
        dims = [*(() for _ in self._slots), *open_dims]
        auto = torch.export.Dim.AUTO
        opened = [{n: auto for n in own if x.shape[n] > 1} for x, own in zip(examples, dims)]
        self._lost: list[str] = []

        def forward(tensors: list[Tensor]) -> list[Any]:
            by_storage = {storage[slot]: x for slot, x in zip(self._slots, tensors)}
            stand_ins = {slot: by_storage[x] for slot, x in storage.items()}
            for x, stand_in in by_storage.items():
                setattr(stand_in, IS_BUFFER, x not in trained)
            given = tensors[len(self._slots) :]
            self._shapes = Shapes(n for x in given for n in x.shape)
            # Export would print its whole graph for an error of its own kind.
            with _saying_why(), original.borrowed(stand_ins, modes), layers_exportable():
                return self._traced(original, stand_ins, call, given)

        def export() -> Any:
            shapes = (opened,) if any(opened) else None
            return torch.export.export(_Function(forward), (examples,), dynamic_shapes=shapes)

        with _saying_why(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", _PYTORCHS_OWN_WARNINGS)
            exported = export()
            if any(x.target in _CONTROL_FLOW for x in exported.graph.nodes):
                # In a body, an `autograd.Function` leaves no trace unless its arguments say so.
                examples[len(self._slots) :] = [_example(x, True) for x in inputs]
                self._lost.clear()
                exported = export()
            keep_gradients(exported.graph_module)
            with torch.no_grad():
                exported = exported.run_decompositions(for_export())
        require_support(exported.graph_module)
        self._graph, self._signature = exported.graph_module, exported.graph_signature
        self._constants = exported.constants | exported.state_dict
        for problem in self._lost:
            warn(f"{type(original.root).__name__} {problem}")

    def _traced(
        self,
        original: Original,
        stand_ins: Mapping[Slot, Tensor],
        call: Callable[[list[Tensor]], Any],
        given: list[Tensor],
    ) -> list[Any]:
        """The results that are computed, and then the tensors that replace those of slots."""
        calls = Calls({id(original.tensors[slot]): x for slot, x in stand_ins.items()})
        draws = _python_draws()
        with calls, torch.enable_grad(), custom_functions_traced(), _naming_modules(original):
            # The caller's arrays are not written to.
            result = call([x.clone() for x in given])
        leaves, self._structure = trees.flatten(_plain(result))
        is_fixed = [type(x) in (*_NUMBERS[:3], str) for x in leaves]
        self._fixed = {n: x for n, x in enumerate(leaves) if is_fixed[n]}
        self._count = len(leaves)

        replaced = {slot: slot.get() for slot, x in stand_ins.items() if slot.get() is not x}
        self._replaced = [
            slot
            for slot, x in replaced.items()
            if torch.is_tensor(x) and x.shape == stand_ins[slot].shape
        ]
        lost = [original.path(x.module, x.name) for x in replaced if x not in self._replaced]
        lost += original.changed_settings() + original.stored_tensors()
        if lost := [*dict.fromkeys(lost)]:
            self._lost += [
                f"sets {', '.join(lost[:3])}{' and others' * (len(lost) > 3)} as it runs, but each "
                "call here starts from what was loaded; keep state in a buffer of a fixed shape"
            ]
        if _python_draws() != draws:
            self._lost += [
                "draws from `random` or `np.random`, and each call here repeats that draw"
            ]
        if calls.has_gradient_hooks or original.has_gradient_hooks():
            self._lost += ["has hooks on gradients, which do not run here"]
        computed = [x for x, fixed in zip(leaves, is_fixed) if not fixed]
        return [calls.stand_in(x) for x in (*computed, *map(replaced.get, self._replaced))]

    def fits(self, inputs: Sequence[Op]) -> bool:
        """Whether it `admits` the lengths of this call. That leaves no guard on open ones."""
        return self._shapes.admit([n for x in inputs for n in _example_shape(x)])

    def admits(self, inputs: Sequence[Op]) -> bool:
        return self._shapes.admit([n for x in inputs for n in x.shape])

    def run(self, storage: Mapping[Slot, Op], inputs: Sequence[Op]) -> Any:
        """The results as ops, in an open trace, which also gets the writes to `storage`."""
        targets: list[Any] = [storage[slot] for slot in self._slots]
        given = iter([*(x.value for x in targets), *inputs])
        specs = self._signature.input_specs
        arguments = [
            next(given)
            if spec.kind is InputKind.USER_INPUT
            else positional_constant(np.zeros(0, np.float32))
            if spec.kind is InputKind.TOKEN
            else positional_constant(to_array(self._constants[spec.target]))
            for spec in specs
        ]
        by_name = dict(zip(self._signature.user_inputs, targets))
        results = []
        for spec, value in zip(self._signature.output_specs, interpret(self._graph, arguments)):
            if spec.kind is OutputKind.USER_OUTPUT:
                results.append(value)
            elif spec.kind is OutputKind.USER_INPUT_MUTATION:
                by_name[spec.target].value = value
            elif spec.kind is not OutputKind.TOKEN:
                problem = (
                    "the model writes to a tensor that none of its modules has as an attribute"
                )
                raise NotImplementedError(explain(problem, [], "register it as a buffer"))
        values = iter(results)
        leaves = [self._fixed[n] if n in self._fixed else next(values) for n in range(self._count)]
        for slot, value in zip(self._replaced, values, strict=True):
            target: Any = storage[slot]
            target.value = value.astype(target.dtype)
        return self._structure.build(leaves)
