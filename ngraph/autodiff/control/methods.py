"""Iterative methods as single ops, whose derivatives are built only when they are asked for."""

import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from ngraph.autodiff.batching import arranged_like, batched, batched_body, leading
from ngraph.autodiff.control.calls import inline
from ngraph.autodiff.control.linearize import backward_of, cotangent_or_refusal
from ngraph.autodiff.derivatives import fit, push_forward
from ngraph.graph.axes import Axis
from ngraph.graph.bodies import Body, parameter, replay, results, running
from ngraph.graph.context import overriding
from ngraph.graph.op import Kind, Op, Tangents, next_serial
from ngraph.graph.trace import Trace
from ngraph.ops.rules import MissingDerivative
from ngraph.util import trees

# Derivatives by position. One that is left out is zero.
Changes: TypeAlias = Mapping[int, Op]
Gradients: TypeAlias = Mapping[int, Op | MissingDerivative]


class Method(abc.ABC):
    """A pure function of ops with its two derivatives. None of the three sees an axis of `vmap`."""

    @abc.abstractmethod
    def compute(self, inputs: list[Op]) -> list[Op]:
        """The outputs. No derivative looks at how they are made."""

    @abc.abstractmethod
    def jvp(self, inputs: list[Op], outputs: list[Op], tangents: Changes) -> Changes: ...

    @abc.abstractmethod
    def vjp(self, inputs: list[Op], outputs: list[Op], cotangents: Changes) -> Gradients: ...

    def __call__(self, inputs: Sequence[Op]) -> list[Op]:
        own = list(map(parameter, inputs))
        with _symbolically():
            body = Body(own, self.compute(own))
        return results(running(METHOD, inputs, [body], method=self, mapped=()))


@contextmanager
def _symbolically() -> Iterator[None]:
    with overriding(is_jit_disabled=False), Trace():
        yield


def pushed(function: Callable[[list[Op]], list[Op]], xs: list[Op], tangents: Changes) -> Changes:
    """The tangents of `function(xs)`."""
    own = list(map(parameter, xs))
    found = push_forward(function(own), {own[n]: t for n, t in tangents.items()})
    return _at({n: t for n, t in enumerate(found) if t is not None}, own, xs)


def pulled(
    function: Callable[[list[Op]], list[Op]], xs: list[Op], cotangents: Changes
) -> Gradients:
    """The cotangents of `xs`, given those of `function(xs)`."""
    own = list(map(parameter, xs))
    backward = backward_of(function(own), cotangents)
    found = [cotangent_or_refusal(backward, x) for x in own]
    gradients: Gradients = _at({n: g for n, g in enumerate(found) if g is not None}, own, xs)
    return gradients


def _at(found: dict[int, Any], own: list[Op], xs: list[Op]) -> dict[int, Any]:
    places = [n for n, y in found.items() if isinstance(y, Op)]
    ops = replay([found[n] for n in places], dict(zip(own, xs)), own[0].serial)
    return found | dict(zip(places, ops))


def available(gradient: Op | MissingDerivative | None) -> Op | None:
    if isinstance(gradient, MissingDerivative):
        raise gradient
    return gradient


def _mapped(rule: Callable[..., Any], arguments: Any, axes: Sequence[Axis]) -> dict[int, Any]:
    """`rule(*arguments)` for each position of `axes`."""
    if not axes:
        with _symbolically():
            return dict(rule(*arguments))
    axis, start, (leaves, structure) = axes[0], next_serial(), trees.flatten(arguments)
    parts = {x: parameter(x, x.axes - axis) for x in leaves if axis in x.axes}
    found = _mapped(rule, structure.build(parts.get(x, x) for x in leaves), axes[1:])
    places = [n for n, y in found.items() if isinstance(y, Op)]
    wholes = batched([found[n] for n in places], {own: x for x, own in parts.items()}, axis, start)
    return found | {n: leading(y, axis) for n, y in zip(places, wholes)}


def _jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    given = {n: t for n, t in enumerate(tangents) if t is not None}
    arguments = list(op.inputs), results(op), given
    return _mapped(op.params["method"].jvp, arguments, op.params["mapped"])


def _vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    arguments = list(op.inputs), results(op), dict(cotangents)
    found = _mapped(op.params["method"].vjp, arguments, op.params["mapped"])
    return [fit(found.get(n), x) for n, x in enumerate(op.inputs)]


def _batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    body = batched_body(op.params["bodies"][0], [axis in x.axes for x in inputs], axis)
    body.outputs[:] = [leading(y, axis) for y in body.outputs]
    inputs = list(map(arranged_like, inputs, body.parameters))
    return op.rebuilt(inputs, bodies=(body,), mapped=(axis, *op.params["mapped"]))


METHOD = Kind("solver", inline, _jvp, vjp=_vjp, batch=_batch, holds_complex=True)
