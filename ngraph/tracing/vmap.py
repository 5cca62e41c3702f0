"""`vmap`: a function of one example, applied to many."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ngraph.autodiff.batching import batched
from ngraph.autodiff.control.calls import apart_in_each_lane
from ngraph.graph.axes import Axis
from ngraph.graph.effects import STDOUT
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.keys import fold_in
from ngraph.graph.op import Op
from ngraph.graph.trace import Trace
from ngraph.ops.indexing.gather import arange
from ngraph.ops.reductions.basic import MAX, reduce_over
from ngraph.ops.sparse import densified
from ngraph.tracing.grad import wrapping
from ngraph.tracing.mapped import Mapped
from ngraph.tracing.transformed import transform
from ngraph.tracing.values import as_traced, without_effects
from ngraph.util import trees
from ngraph.util.dtypes import INT64


def _is_one_choice(part: Any) -> bool:
    return part is None or isinstance(part, Axis | str) or hasattr(part, "__index__")


def _mapped_call(
    f: Callable[..., Any], in_axes: Any, out_axes: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    leaves, structure = trees.flatten(args)
    along = structure.leaves_of(in_axes, "in_axes", _is_one_choice)
    keywords, keyword_structure = trees.flatten(kwargs)
    leaves += keywords
    along += [0 if isinstance(x, Op) and x.axes else None for x in keywords]
    places = [n for n, where in enumerate(along) if where is not None]
    if not places:
        raise value_error("vmap has nothing to map over", [], "give an axis in in_axes")
    ops = [as_traced(leaves[n], "a mapped argument") for n in places]
    mapped = Mapped("vmap", ops, [along[n] for n in places])
    for n, part in zip(places, mapped.parts):
        leaves[n] = part

    with Trace(is_mapped=True) as trace:
        remaining = iter(leaves)
        result = f(*structure.build(remaining), **keyword_structure.build(remaining))
        ys, shape = trees.flatten(densified(without_effects(result)))
        ys = [as_traced(y, "a result of the mapped function") for y in ys]
    if written := [storage for storage in trace.writes if storage is not STDOUT]:
        problem = f"a function under vmap cannot write storage, but it writes {written[0].name}"
        raise value_error(problem, written[:1], "return the values, and write them outside")
    replacements = dict(zip(mapped.parts, mapped.wholes))
    if trace.key is not None:
        replacements[trace.key] = fold_in(trace.key.inputs[0], arange(mapped.axis, INT64))
    ys = apart_in_each_lane(ys, mapped.parts[0], trace.start)
    ys = batched([*ys, *map(trace.read, trace.writes)], replacements, mapped.axis, trace.start)
    if trace.writes:
        assert trace.parent is not None
        trace.parent.write(STDOUT, reduce_over(MAX, ys[-1], ys[-1].axes))

    results = []
    for y, where in zip(ys, shape.leaves_of(out_axes, "out_axes", _is_one_choice)):
        if where is None and mapped.axis in y.axes:
            problem = "out_axes is None for a result that differs from one element to the next"
            raise axes_error(problem, [], "give a position")
        results.append(y if where is None else mapped.restored(y, where))
    return shape.build(results)


@transform
def vmap(
    f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, dyn_vars: Any = None
) -> Callable[..., Any]:
    """`f`, mapped over a position or an axis of each argument. With None an argument is shared.

    `in_axes` and `out_axes` are one choice for all, or trees. Arrays given by keyword are mapped
    over position 0.
    """
    return wrapping(f, partial(_mapped_call, f, in_axes, out_axes))
