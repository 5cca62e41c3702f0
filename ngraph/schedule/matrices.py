"""Layouts that make a product's factors plain matrices, which a GPU reads in wide accesses."""

from ngraph.ir.lengths import typical
from ngraph.schedule.costs import Costs
from ngraph.schedule.ir import Load, Product, Stage
from ngraph.schedule.target import Target


def large_factors(stage: Stage, target: Target) -> list[Load]:
    """Those of a product of two matrices that takes longer than moving them does."""
    if type(stage.core) is not Product or stage.blockwise:
        return []
    a, b = stage.core.factors
    is_large = typical(stage.points) >= Costs(target).large_product
    return [a, b] if is_large and a.dims - b.dims and b.dims - a.dims else []


def order_of_factor(stage: Stage, factor: Load) -> list[int]:
    """The dims of its buffer: those of the batch, and then its own and the summed, each together.

    A dim that is all its own or all that is summed goes innermost, as an image's channels do. Dims
    that both factors have follow the other's order, if that is fixed.
    """
    assert isinstance(stage.core, Product)
    other = next((x for x in stage.core.factors if x is not factor), factor)
    strides = other.address if other.buffer.layout_owner.order is not None else None

    def role(dim: int) -> str:
        return "summed" if dim >= stage.rank else "batch" if dim in other.dims else "own"

    roles = [{role(dim) for dim in coordinate.dims} for coordinate in factor.index]
    plain = [n for n, own in enumerate(roles) if own in ({"own"}, {"summed"})]
    if not plain:
        return list(range(len(roles)))
    # Windows slide along dims that have both roles, and leave the batch of images outermost.
    inner = max(plain, key=lambda n: (roles.count(roles[n]) == 1, n))

    def place(n: int) -> tuple[int, bool, int]:
        group = 3 if roles[n] == roles[inner] else 2 if len(roles[n]) > 1 else int(n in plain)
        steps = [typical(abs(strides.step(dim))) for dim in factor.index[n].dims] if strides else []
        return group, n == inner, -max(steps, default=0)

    return sorted(range(len(roles)), key=place)
