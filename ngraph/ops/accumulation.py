"""Running totals by any associative function."""

from collections.abc import Callable

from ngraph.graph.op import Op
from ngraph.ops.numpy_style import concatenate
from ngraph.ops.rearranging import part


def running(associative: Callable[[Op, Op], Op], x: Op, dim: int) -> Op:
    """`associative` of the elements of a positional op up to each position (Hillis and Steele).

    Each round doubles the reach, so one trace serves the open lengths between two powers of 2.
    """
    reach = 1
    while reach < x.shape[dim]:
        first, earlier, later = (
            part(x, x.axes[dim], item) for item in (slice(reach), slice(-reach), slice(reach, None))
        )
        x, reach = concatenate([first, associative(earlier, later)], dim), 2 * reach
    return x
