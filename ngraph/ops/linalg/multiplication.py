"""The products that users call: `dot` by name, and NumPy's `matmul` and `einsum`."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named
from ngraph.ops import promotion
from ngraph.ops.alignment import aligned, common_axes, positional_operand
from ngraph.ops.autocast import factor_dtype
from ngraph.ops.elementwise.base import cast, operands_of, refuse_mixing, taking_numbers, typed
from ngraph.ops.indexing.gather import arange, gathered
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.linalg.sparse_matrix import is_sparse_matrix, sparse_product
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.views import broadcast, find_axes, positional
from ngraph.util.dtypes import BOOL, INT64

__all__ = ["dot", "einsum", "matmul"]


@taking_numbers(2)
def dot(x: Any, y: Any, over: Any = None) -> Op:
    """The sum of products over every shared axis, or only over `over`.

    The result has the rest of `x`'s axes, then the rest of `y`'s. On positional ops, NumPy's `dot`.
    One operand may be a SciPy sparse matrix or a `SparseMatrix`.
    """
    if is_sparse_matrix(x) or is_sparse_matrix(y):
        return sparse_product("dot", x, y, over)
    operands = operands_of("dot", x, y)
    dtype = promotion.promote(operands, "numpy")
    x, y = (typed(side, dtype) for side in operands)
    refuse_mixing("dot", [x, y])
    if over is None and x.axes and y.axes and x.is_positional:
        summed = _inner_axis("dot", x, y)
        rows, columns = Axes(map(InternalAxis, x.axes[:-1])), list(map(InternalAxis, y.axes))
        columns[-min(y.ndim, 2)] = summed
        sides = [aligned("dot", x, rows + summed), aligned("dot", y, Axes(columns))]
        return summed_product(sides, rows + (Axes(columns) - summed), [x, y])
    summed_axes = (
        x.axes & y.axes if over is None else find_axes("dot", y, find_axes("dot", x, over))
    )
    axes = (x.axes | y.axes) - summed_axes
    return contract(x, y, axes, factors=factor_dtype(axes))


def _inner_axis(verb: str, x: Op, y: Op) -> InternalAxis:
    if not (x.ndim and y.ndim) or x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise axes_error(
            f"cannot {verb} the shapes {x.axes.lengths} and {y.axes.lengths}",
            [x, y],
            "make the left one's last length the right one's second last, as with `.T`",
        )
    return InternalAxis(x.axes[-1])


def summed_product(factors: Sequence[Op], axes: Axes, given: Sequence[Op]) -> Op:
    """The product of `factors`, summed down to `axes`, in the dtype that NumPy gives `given`."""
    dtype = promotion.promote(given, "numpy")
    pending = [cast(x, INT64 if dtype == BOOL else dtype) for x in factors]

    def kept(*positions: int) -> Axes:
        """The axes of these factors that the result or another factor has too."""
        own, needed = Axes(), axes
        for n, x in enumerate(pending):
            own, needed = (own | x.axes, needed) if n in positions else (own, needed | x.axes)
        return own & needed

    pending = [reduce_over(SUM, x, x.axes - kept(n)) for n, x in enumerate(pending)]
    while len(pending) > 1:
        a, b = min(combinations(range(len(pending)), 2), key=lambda pair: kept(*pair).size)
        pending[a] = contract(pending[a], pending[b], kept(a, b), factors=factor_dtype(axes))
        del pending[b]
    return positional(cast(broadcast(pending[0], axes), dtype))


def matmul(x: Any, y: Any) -> Op:
    """NumPy's `x @ y`. On named ops, `dot`. One operand may be sparse, as there."""
    if is_sparse_matrix(x) or is_sparse_matrix(y):
        return sparse_product("matmul", x, y)
    if all(isinstance(side, Op) and has_named(side.axes) for side in (x, y)):
        return dot(x, y)
    x, y = positional_operand("matmul", x), positional_operand("matmul", y)
    summed, batch = _inner_axis("matmul", x, y), common_axes("matmul", [x, y], ignoring=2)
    rows = Axes(map(InternalAxis, x.axes[-2:-1]))
    columns = Axes(map(InternalAxis, y.axes[1:][-1:]))
    sides = (
        aligned("matmul", x, batch + rows + summed),
        aligned("matmul", y, batch + summed + columns),
    )
    return summed_product(sides, batch + rows + columns, [x, y])


_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def _labels(term: str, dots: int) -> list[str]:
    """The letters, with the axes under an ellipsis numbered from the right."""
    before, found, after = term.partition("...")
    return [*before, *(str(n) for n in range(dots, 0, -1) if found), *after]


def einsum(subscripts: str, *operands: Any) -> Op:
    """NumPy's function. Several operands are multiplied in the order that keeps results small."""
    ops = [positional_operand("einsum", x) for x in operands]

    def refuse(problem: str) -> ValueError:
        fix = 'give a letter for each axis, as in "ij,jk->ik"'
        return axes_error(f"cannot take einsum({subscripts!r}): {problem}", ops, fix)

    text = str(subscripts).replace(" ", "")
    left, arrow, right = text.partition("->")
    is_formula = re.fullmatch(rf"{_TERM}(,{_TERM})*(->{_TERM})?", text)
    if not is_formula or left.count(",") + 1 != len(ops):
        raise refuse(f"that is no formula for {len(ops)} operands")
    labels = [_labels(t, x.ndim - len(t) + 3) for t, x in zip(left.split(","), ops)]
    lengths: dict[str, int] = {}
    for own, x in zip(labels, ops):
        if len(own) != x.ndim:
            raise refuse(f"an operand has {x.ndim} axes")
        for label, length in zip(own, x.axes.lengths):
            known = lengths.get(label, 1)
            # A length of 1 stretches across operands, but not along a diagonal.
            if (first := x.axes.lengths[own.index(label)]) != length:
                raise refuse(f"{label!r} is both {first} and {length} long")
            if length not in (1, known) and known != 1:
                raise refuse(f"{label!r} is both {known} and {length} long")
            lengths[label] = known if length == 1 else length
    dots = sum(label.isdigit() for label in lengths)
    once = sorted(label for label, n in Counter(left).items() if n == 1 and label.isalpha())
    result = _labels(right if arrow else "..." + "".join(once), dots)
    if len(set(result)) < len(result) or not set(result) <= set(lengths):
        raise refuse("a letter of the result is repeated or new")
    if dots and "1" not in result:
        raise refuse("the result lacks the ellipsis")
    axes = {label: InternalAxis(length) for label, length in lengths.items()}
    factors = [_on_diagonals(x, [axes[label] for label in own]) for x, own in zip(ops, labels)]
    return summed_product(factors, Axes(axes[label] for label in result), ops)


def _on_diagonals(x: Op, axes: Sequence[Axis]) -> Op:
    """`x` on `axes`, of which some may be the same."""
    distinct = [InternalAxis(a) if a in axes[:n] else a for n, a in enumerate(axes)]
    x = aligned("einsum", x, Axes(distinct))
    for axis, own in zip(axes, distinct):
        if own != axis and own in x.axes:
            x = gathered(x, own, arange(axis, INT64))
    return x
