"""The back end "ngraph" of `torch.compile`. PyTorch differentiates, and each pass is one call."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx.experimental.symbolic_shapes import optimization_hint

import ngraph.core as ng
from ngraph.frontends.torch.decompositions import for_autograd
from ngraph.frontends.torch.interpreter import calls_in, interpret, require_support
from ngraph.frontends.torch.tensors import Tensor, to_array, to_tensor
from ngraph.graph.keys import KEY
from ngraph.graph.op import Op
from ngraph.graph.trace import Trace
from ngraph.util.dtypes import Array
from ngraph.util.source import warn


def _memory_order(traced: Any) -> list[int]:
    """The dims of a traced tensor from the outermost, so that this permutation is row-major."""
    if not torch.is_tensor(traced):
        return []
    strides = [optimization_hint(n) for n in traced.stride()]
    # A dim of length 1 or of stride 0 could stand anywhere, so it keeps its place.
    dims = [n for n in range(traced.ndim) if strides[n] and optimization_hint(traced.shape[n]) > 1]
    moved = dict(zip(dims, sorted(dims, key=lambda n: -strides[n])))
    return [moved.get(n, n) for n in range(traced.ndim)]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _is_draw(node: Any) -> bool:
    # The CPU's fused attention has the tag, but no dropout.
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_tagged and "flash_attention_for_cpu" not in str(node.target)


def _partition(joint: Any, *args: Any, **kwargs: Any) -> Any:
    """Draws inside an activation checkpoint are saved, rather than made again."""
    for node in filter(_is_draw, joint.graph.nodes):
        for own in (node, *(x for x in node.users if x.target is operator.getitem)):
            own.meta.pop("recompute", None)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


class _Pass:
    """A forward or a backward graph. Tensors cross in the order of their memory, uncopied."""

    def __init__(self, module: Any, examples: Sequence[Any]) -> None:
        require_support(module)
        self._module = module
        # AOTAutograd then gives a list of arguments, and keeps no other reference to them.
        self._boxed_call = True
        inputs = module.graph.find_nodes(op="placeholder")
        outputs = module.graph.output_node().args[0]
        self._input_orders = [_memory_order(x.meta.get("val")) for x in inputs]
        self._output_orders = [_memory_order(getattr(x, "meta", {}).get("val")) for x in outputs]
        # What is saved for the backward pass is often an argument.
        positions = {node: n for n, node in enumerate(inputs)}
        self._passed = {n: positions[x] for n, x in enumerate(outputs) if x in positions}
        self._is_tensor = [torch.is_tensor(x.meta.get("val")) for x in inputs]
        self._is_open = any(isinstance(x.meta.get("val"), torch.SymInt) for x in inputs)
        self._traced_shapes = [getattr(x.meta.get("val"), "shape", ()) for x in inputs]
        self._draws = any(map(_is_draw, calls_in(module)))
        self._compiled = ng.jit(self._trace, dynamic=["arguments"] if self._is_open else False)

    def _trace(self, arguments: Sequence[Any], key: Op | None) -> list[Any]:
        inputs = [
            x.transpose(_inverse(order)) if order else x
            for x, order in zip(arguments, self._input_orders)
        ]
        for x, shape in zip(inputs, self._traced_shapes):
            # `jit` opens every dim, and this fixes those that PyTorch has.
            for length, traced in zip(getattr(x, "shape", ()), shape):
                if isinstance(traced, int):
                    int(length)
        with Trace() as trace:
            trace.key = key
            results = interpret(self._module, inputs)
        return [
            None if n in self._passed else y.transpose(order) if order and isinstance(y, Op) else y
            for n, (y, order) in enumerate(zip(results, self._output_orders))
        ]

    def __call__(self, arguments: list[Any]) -> list[Any]:
        arrays = [
            # None stands for the empty tensor that keeps a check in the graph.
            to_array(torch.empty(0) if x is None else x).transpose(order) if is_tensor else x
            for x, order, is_tensor in zip(arguments, self._input_orders, self._is_tensor)
        ]
        # `torch.utils.checkpoint` rewinds PyTorch's generator, and expects the same draws again.
        key = to_array(torch.randint(2**63 - 1, ())).astype(KEY) if self._draws else None
        results = list(map(_restored, self._compiled(arrays, key), self._output_orders))
        for n, position in self._passed.items():
            results[n] = arguments[position]
        arguments.clear()
        return results


def _restored(y: Array | Any, order: Sequence[int]) -> Tensor:
    return to_tensor(y.transpose(_inverse(order))) if hasattr(y, "transpose") else y


def compile_graph(module: Any, examples: Sequence[Any], **settings: Any) -> Callable[..., Any]:
    if settings:
        warn(f'the back end "ngraph" has no modes or options, and ignores {settings}')
    if others := {x.device for x in examples if torch.is_tensor(x) and x.device.type != "cpu"}:
        raise NotImplementedError(f'the back end "ngraph" takes tensors on the CPU, not {others}')
    compiler = aot_autograd(
        fw_compiler=_Pass,
        bw_compiler=_Pass,
        decompositions=for_autograd(),
        partition_fn=_partition,
    )
    compiled: Callable[..., Any] = compiler(module, examples)
    return compiled
