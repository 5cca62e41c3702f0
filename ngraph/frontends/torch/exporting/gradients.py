"""An exported graph is made for inference. This puts in what decides its gradients."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import torch.utils.checkpoint
from torch.autograd.function import FunctionCtx, _SingleLevelFunction

from ngraph.frontends.torch.exporting import markers
from ngraph.frontends.torch.tensors import Tensor

aten = torch.ops.aten
# An attribute of the tensors that stand for buffers.
IS_BUFFER = "ngraph_is_buffer"
# Dynamo traces the bodies of loops and branches, and these are what it leaves there.
_IN_A_BODY = "`no_grad` and `autograd.Function` are not supported in a loop or a branch"
_UNSEEN = ("_set_grad_enabled", "wrap_with_set_grad_enabled", "autograd_function_apply")


def needs_gradient(x: Any) -> bool:
    """Whether it might, as `ng.grad` may be asked for the gradient by any argument.

    Arguments do not say `requires_grad`, or autograd would refuse what it allows with plain data.
    """
    with torch._C.DisableTorchFunction():
        is_inexact = torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())
        return is_inexact and not getattr(x, IS_BUFFER, False)


class _Context(FunctionCtx):  # type: ignore[misc]
    to_save: tuple[Tensor, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(map(needs_gradient, args))

    @property
    def saved_tensors(self) -> tuple[Tensor, ...]:
        return tuple(self.to_save)


def _apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Traces the backward pass of an `autograd.Function` right after its forward pass."""
    if function is torch.utils.checkpoint.CheckpointFunction:
        return args[0](*args[2:])
    if function.__module__.startswith(("torch._library", "torch._higher", "torch._functorch")):
        # A custom operator, such as a marker, stays whole in the graph, as do loops and branches.
        return super(_SingleLevelFunction, function).apply(*args, **kwargs)
    context = _Context(args)
    with torch.no_grad():
        if function.setup_context is _SingleLevelFunction.setup_context:
            result = function.forward(context, *args, **kwargs)
        else:
            result = function.forward(*args, **kwargs)
            function.setup_context(context, args, result)
    has_vjp = function.vjp is not _SingleLevelFunction.vjp
    has_rule = has_vjp or function.backward is not _SingleLevelFunction.backward
    is_needed = any(context.needs_input_grad) and (
        has_rule or any(torch.is_tensor(x) and x.requires_grad for x in args)
    )
    if not (is_needed and torch.is_grad_enabled()):
        return result
    outputs = list(result) if isinstance(result, tuple) else [result]
    places = [
        n
        for n, y in enumerate(outputs)
        if torch.is_tensor(y)
        and (y.is_floating_point() or y.is_complex())
        and not any(y is x for x in context.non_differentiable)
    ]
    if not places:
        return result
    given = [torch.zeros_like(y) if torch.is_tensor(y) else None for y in outputs]
    cotangents = [markers.cotangent(outputs[n].detach()) for n in places]
    for n, own in zip(places, cotangents):
        given[n] = own.clone()
    found = (function.vjp if has_vjp else function.backward)(context, *given)
    pairs = [
        (x, gradient.sum_to_size(x.shape).to(x.dtype))
        for x, gradient in zip(args, found if isinstance(found, tuple) else [found])
        if needs_gradient(x) and gradient is not None
    ]
    values = [outputs[n].detach() for n in places]
    if pairs:
        values = markers.with_gradients(values, cotangents, *map(list, zip(*pairs)))
    for n, value in zip(places, values):
        outputs[n] = value
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


@contextlib.contextmanager
def custom_functions_traced() -> Iterator[None]:
    # The base class is patched, as models keep `Function.apply` under names of their own.
    with mock.patch.object(_SingleLevelFunction, "apply", classmethod(_apply)):
        yield


def _aliased(node: Any) -> Any:
    """The node whose memory `node` may share, if any."""
    if node.target is operator.getitem:
        return node.args[0]
    schema = getattr(node.target, "_schema", None)
    return node.args[0] if schema and schema.returns and schema.returns[0].alias_info else None


def _written(node: Any) -> Iterator[Any]:
    schema = getattr(node.target, "_schema", None)
    for n, parameter in enumerate(schema.arguments if schema else ()):
        if parameter.is_write:
            given = node.args[n] if n < len(node.args) else node.kwargs.get(parameter.name)
            yield from given if isinstance(given, list | tuple) else [given]


def keep_gradients(module: Any) -> None:
    """Prepares an exported graph for its decomposition, which would lose what this is about."""
    for part in module.modules():
        if isinstance(part, torch.fx.GraphModule):
            if any(getattr(x.target, "__name__", "") in _UNSEEN for x in part.graph.nodes):
                raise NotImplementedError(_IN_A_BODY)
            _keep_gradients_past_writes(part)


def _keep_gradients_past_writes(module: Any) -> None:
    """A write to `x.detach()`, or under `no_grad`, changes `x` but not its gradient."""
    graph = module.graph
    for node in list(graph.nodes):
        for target in _written(node):
            base = None
            while target is not None:
                base = target.args[0] if target.target is aten.detach.default else base
                target = _aliased(target)
            if base is None:
                continue
            with graph.inserting_before(node):
                old = graph.call_function(aten.clone.default, (base,))
            with graph.inserting_before(node.next):
                new = graph.call_function(markers.straight_through, (base, old))
                write = graph.call_function(aten.copy_.default, (base, new))
            for added in (old, new, write):
                added.meta = node.meta | {"val": base.meta["val"]}
    module.recompile()
