"""Calls that stay one op: `cond`, `remat` and `custom_gradient`."""

from collections.abc import Callable, Sequence
from typing import Any

from ngraph.autodiff.control.calls import after, branch, recomputed, with_gradient
from ngraph.autodiff.derivatives import as_seed, zero_derivative
from ngraph.graph.bodies import Body, enclose, made_since, parameter
from ngraph.graph.effects import STDOUT
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.rules import identity
from ngraph.graph.trace import Trace
from ngraph.tracing.agreement import agreeing, as_flag
from ngraph.tracing.grad import wrapping
from ngraph.tracing.running import run
from ngraph.tracing.transformed import transform
from ngraph.tracing.unjitted import known_flag
from ngraph.tracing.values import as_traced, without_effects
from ngraph.util import trees


def _finish(trace: Trace, written: Sequence[Op], shape: trees.Structure, results: list[Op]) -> Any:
    """The last results are the values of the storage that was `written`."""
    assert trace.parent is not None
    for storage, value in zip(reversed(written), reversed(results)):
        trace.parent.write(storage, value)
    return shape.build(results)


def cond(
    pred: Any,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    *operands: Any,
    dyn_vars: Any = None,
) -> Any:
    """`if_true(*operands)` if the scalar `pred` is nonzero, else `if_false(*operands)`.

    Only the chosen function runs, writes storage, or contributes to derivatives.
    """

    def traced(pred: Any, operands: Sequence[Any]) -> Any:
        flag = as_flag(pred, "the predicate of a cond")
        if (holds := known_flag(flag)) is not None:
            result = (if_true if holds else if_false)(*operands)
            return trees.map_leaves(as_traced, without_effects(result))
        with Trace() as first:
            leaves, shape = trees.flatten(without_effects(if_true(*operands)))
            labels = trees.labelled("the result", shape)
            yes = list(map(as_traced, leaves, labels))
        with Trace() as second:
            other = without_effects(if_false(*operands))
            leaves = shape.leaves_of(other, "to match if_true, if_false")
            no = list(map(as_traced, leaves, labels))
        for n, label in enumerate(labels):
            sides = {"if_true": yes[n], "if_false": no[n]}
            yes[n], no[n] = agreeing(f"{label} depends on the branch", sides)
        written = list(first.writes | second.writes)
        outputs = [*yes, *map(first.read, written), *no, *map(second.read, written)]
        both, captured = enclose([flag], outputs, made_since(first.start))
        half = len(outputs) // 2
        bodies = (Body(both.parameters, x) for x in (both.outputs[:half], both.outputs[half:]))
        return _finish(first, written, shape, branch([flag, *captured], *bodies))

    return run(traced, pred, operands)


@transform
def remat(f: Callable[..., Any], *, dyn_vars: Any = None) -> Callable[..., Any]:
    """`f`, run again in the backward pass, so that its intermediates need not be kept."""

    def traced(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with Trace() as trace:
            leaves, shape = trees.flatten(without_effects(f(*args, **kwargs)))
            outputs = [as_traced(y, "the result") for y in leaves]
        outputs += map(trace.read, trace.writes)
        body, captured = enclose([], outputs, made_since(trace.start))
        return _finish(trace, list(trace.writes), shape, recomputed(captured, body))

    return wrapping(f, traced)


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
        leaves, structure = trees.flatten(args)
        leaves = [identity(as_traced(x)) if isinstance(x, Op) else x for x in leaves]
        args, xs = structure.build(leaves), [x for x in leaves if isinstance(x, Op)]
        with Trace() as trace:
            pair = f(*args, **kwargs)
            if not (isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1])):
                problem = "a custom_gradient function must give a pair"
                raise value_error(problem, [], "return the value and a gradient function")
            leaves, shape = trees.flatten(pair[0])
            ys = [as_traced(y, "the value") for y in leaves]
            cotangents = [parameter(zero_derivative(y)) for y in ys]
            with Trace() as backward:
                gradients = _given_gradients(args, pair[1](shape.build(cotangents)))
        if written := [x for x in trace.writes | backward.writes if x is not STDOUT]:
            problem = (
                f"a custom_gradient function cannot write storage, but it writes {written[0].name}"
            )
            raise value_error(problem, written[:1], "write it outside")
        if backward.writes:
            gradients = [after(g, [backward.read(STDOUT)]) for g in gradients]
        ys += map(trace.read, trace.writes)
        both, captured = enclose([*xs, *cotangents], ys + gradients, made_since(trace.start))
        own = both.parameters[len(xs) : len(xs) + len(cotangents)]
        shared = [*both.parameters[: len(xs)], *both.parameters[len(xs) + len(cotangents) :]]
        bodies = Body(shared, both.outputs[: len(ys)]), Body(shared + own, both.outputs[len(ys) :])
        return _finish(trace, list(trace.writes), shape, with_gradient([*xs, *captured], *bodies))

    return wrapping(f, traced)
