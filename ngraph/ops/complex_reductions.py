"""Products and variances of complex numbers, in terms of real ones."""

from ngraph.graph.axes import Axes, length_of
from ngraph.graph.op import Op
from ngraph.graph.rules import filled
from ngraph.ops.alignment import merged_axis
from ngraph.ops.complex_numbers import RULES, parts
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.rearranging import rolled
from ngraph.ops.reductions.basic import PROD, SUM, reduce_over
from ngraph.ops.reductions.running_products import EARLIER_PRODUCTS, running_products
from ngraph.ops.reductions.statistics import SQUARED_DEVIATIONS, squared_deviations
from ngraph.ops.slicing import cut, take_cuts
from ngraph.ops.views import broadcast, regroup
from ngraph.util.dtypes import BOOL, INT64


def _earlier_products(op: Op, x: Op, ends: Op) -> Op:
    """Each round doubles the number of factors, until a product reaches the start of its run."""
    axis, reach = op.params["axis"], 1
    is_done = equal(arange(axis, INT64), 0, dtype=BOOL)
    is_done = is_done | rolled(broadcast(ends, ends.axes | axis), axis, 1)
    products = where(is_done, 1, rolled(x, axis, 1))
    while reach < length_of(axis):
        products = where(is_done, products, products * rolled(products, axis, reach))
        is_done, reach = is_done | rolled(is_done, axis, reach), 2 * reach
    return products


def _prod(op: Op, x: Op) -> Op:
    over = x.axes - op.axes
    if length_of(axis := merged_axis(over)) == 0:
        return 1 + reduce_over(SUM, x, over)
    products = running_products(regroup(x, over, axis), axis, filled(False, Axes(), BOOL))
    return take_cuts(products, [cut(x, axis, -1)])


def _squared_deviations(op: Op, z: Op) -> Op:
    real, imaginary = (squared_deviations(part, z.axes - op.axes) for part in parts(z))
    return real + imaginary


RULES |= {
    EARLIER_PRODUCTS: _earlier_products,
    PROD: _prod,
    SQUARED_DEVIATIONS: _squared_deviations,
}
