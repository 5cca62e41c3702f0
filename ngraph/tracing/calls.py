"""Calls that stay one op: `cond` and `remat`."""

from collections.abc import Callable, Sequence
from typing import Any

from ngraph.autodiff.control.calls import branch, recomputed
from ngraph.graph.bodies import Body, enclose, made_since
from ngraph.graph.op import Op
from ngraph.graph.trace import Trace
from ngraph.tracing.agreement import agreeing, as_flag
from ngraph.tracing.grad import wrapping
from ngraph.tracing.running import run
from ngraph.tracing.transformed import transform
from ngraph.tracing.unjitted import known_flag
from ngraph.tracing.values import as_traced, without_effects
from ngraph.util import trees


def finish(trace: Trace, written: Sequence[Op], shape: trees.Structure, results: list[Op]) -> Any:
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
        return finish(first, written, shape, branch([flag, *captured], *bodies))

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
        return finish(trace, list(trace.writes), shape, recomputed(captured, body))

    return wrapping(f, traced)
