"""Functions with derivatives of their own, and solutions with implicit ones."""

from collections.abc import Callable, Sequence
from typing import Any

from ngraph.autodiff.control import implicit
from ngraph.autodiff.control.calls import after, with_gradient
from ngraph.autodiff.derivatives import as_seed, zero_derivative
from ngraph.graph.bodies import Body, enclose, made_since, parameter
from ngraph.graph.context import overriding
from ngraph.graph.effects import STDOUT
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.rules import identity
from ngraph.graph.trace import Trace
from ngraph.tracing.calls import finish
from ngraph.tracing.grad import wrapping
from ngraph.tracing.transformed import transform
from ngraph.tracing.values import as_traced
from ngraph.util import trees
from ngraph.util.walk import postorder


def _fresh(args: Sequence[Any]) -> tuple[Any, list[Op]]:
    """The arguments with new ops, and those ops."""
    leaves, structure = trees.flatten(args)
    leaves = [identity(as_traced(x)) if isinstance(x, Op) else x for x in leaves]
    return structure.build(leaves), [x for x in leaves if isinstance(x, Op)]


def _value_and_rule(name: str, pair: Any) -> tuple[list[Op], trees.Structure, Callable[..., Any]]:
    if not (isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1])):
        rule = "a gradient" if name == "custom_gradient" else "a tangent"
        fix = f"return the value and {rule} function"
        raise value_error(f"a {name} function must give a pair", [], fix)
    leaves, shape = trees.flatten(pair[0])
    return [as_traced(y, "the value") for y in leaves], shape, pair[1]


def _refuse_writes(name: str, *traces: Trace) -> None:
    if written := [x for trace in traces for x in trace.writes if x is not STDOUT]:
        problem = f"a {name} function cannot write storage, but it writes {written[0].name}"
        raise value_error(problem, written[:1], "write it outside")


def _given_gradients(args: Sequence[Any], given: Any) -> list[Any]:
    leaves, structure = trees.flatten(tuple(args))
    is_listed = isinstance(given, tuple | list) and len(given) == 1 and len(leaves) == 1
    if len(args) == 1 and not (is_listed and isinstance(args[0], Op)):
        given = (given,)
    found = structure.leaves_of(given, "the gradients of a custom_gradient", lambda g: g is None)
    return [
        zero_derivative(x) if g is None else as_seed(g, x, "a custom gradient")
        for x, g in zip(leaves, found)
        if isinstance(x, Op)
    ]


@transform
def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function with a gradient of its own, for reverse mode only.

    `f(*xs)` gives its value, and a function from the value's cotangent to the gradient of each of
    `xs`. None stands for zeros. Keyword arguments get no gradient.
    """

    def traced(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, xs = _fresh(args)
        with Trace() as trace:
            ys, shape, rule = _value_and_rule("custom_gradient", f(*args, **kwargs))
            cotangents = [parameter(zero_derivative(y)) for y in ys]
            with Trace() as backward:
                gradients = _given_gradients(args, rule(shape.build(cotangents)))
        _refuse_writes("custom_gradient", trace, backward)
        if backward.writes:
            gradients = [after(g, [backward.read(STDOUT)]) for g in gradients]
        ys += map(trace.read, trace.writes)
        both, captured = enclose([*xs, *cotangents], ys + gradients, made_since(trace.start))
        own = both.parameters[len(xs) : len(xs) + len(cotangents)]
        shared = [*both.parameters[: len(xs)], *both.parameters[len(xs) + len(cotangents) :]]
        bodies = Body(shared, both.outputs[: len(ys)]), Body(shared + own, both.outputs[len(ys) :])
        return finish(trace, list(trace.writes), shape, with_gradient([*xs, *captured], *bodies))

    return wrapping(f, traced)


def _require_tangent(change: Op, xs: list[Op], tangents: list[Op], since: int) -> None:
    """Forgetting the tangent is the usual slip, and the two modes would then disagree."""
    used = set(postorder([change], lambda op: op.inputs if op.serial >= since else ()))
    if used.isdisjoint(tangents) and not used.isdisjoint(xs):
        fix = "multiply the slope by the tangent, or give None for zeros"
        raise value_error("the rule of a custom_jvp does not use its tangents", [change], fix)


@transform
def custom_jvp(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function with a derivative of its own, which serves both modes and every order.

    `f(*xs)` gives its value, and a linear function from a tangent for each of `xs` to that of the
    value. None stands for zeros. Keyword arguments get no derivative.
    """

    def traced(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, xs = _fresh(args)
        tangents = [parameter(zero_derivative(x)) for x in xs]
        remaining = iter(tangents)
        given = trees.map_leaves(lambda x: next(remaining) if isinstance(x, Op) else 0, args)
        with Trace() as trace:
            ys, shape, rule = _value_and_rule("custom_jvp", f(*args, **kwargs))
            with Trace() as inner:
                found = shape.leaves_of(rule(*given), "the tangent", lambda t: t is None)
                changes = [
                    zero_derivative(y) if t is None else as_seed(t, y, "a custom tangent")
                    for y, t in zip(ys, found)
                ]
        _refuse_writes("custom_jvp", trace, inner)
        for change in changes:
            _require_tangent(change, xs, tangents, trace.start)
        stays, outputs = made_since(trace.start), [*ys, *map(trace.read, trace.writes)]
        # Where the rule uses a result, it gets the op's own. An argument stays an argument.
        own = [
            y if stays(y) and not any(y is z for z in ys[:n]) else identity(y)
            for n, y in enumerate(ys)
        ]
        captured = enclose([*xs, *tangents], outputs + changes, stays)[1]
        forward, _ = enclose([*xs, *captured], outputs, stays)
        linear, _ = enclose([*xs, *captured, *tangents, *own], changes, stays)
        results = implicit.with_jvp([*xs, *captured], len(xs), forward, linear)
        return finish(trace, list(trace.writes), shape, results)

    return wrapping(f, traced)


# A loop that Python has run would serve only this right side.
@overriding(is_jit_disabled=False)
def linear_solve(
    matvec: Callable[[list[Op]], list[Op]],
    solver: Callable[[list[Op], list[Op]], list[Op]],
    b: Sequence[Op],
    start: Sequence[Op],
) -> list[Op]:
    """`solver(b, start)` in an open trace, with the derivatives of an exact solution.

    It gives the parts of `x`, a bool for its having failed, and anything else. `matvec` applies the
    symmetric matrix to such parts.
    """
    sides, start = list(map(identity, b)), list(map(identity, start))
    with Trace() as trace:
        outputs = solver(sides, start)
    outputs += map(trace.read, trace.writes)
    with Trace():
        product = matvec(sides)
    both, captured = enclose([*sides, *start], outputs + product, made_since(trace.start))
    parts = both.outputs[: len(outputs)], both.outputs[len(outputs) :]
    bodies = (Body(both.parameters, part) for part in parts)
    results = implicit.linear_solve([*sides, *start, *captured], len(b), len(start), *bodies)
    shape = trees.flatten(outputs[: len(outputs) - len(trace.writes)])[1]
    found: list[Op] = finish(trace, list(trace.writes), shape, results)
    return found
