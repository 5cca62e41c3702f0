"""Error messages that say where, what, and how to fix it."""

from collections.abc import Mapping, Sequence

from ngraph.graph.axes import Axes, Axis, IncompatibleAxesError
from ngraph.graph.context import current_source, overriding
from ngraph.graph.op import Op
from ngraph.util.dtypes import is_complex


# An error may be caught, as the one that ends an iteration is. Its text must not fix open lengths.
@overriding(trace=None)
def explain(problem: str, operands: Sequence[Op] | Mapping[str, Op], fix: str) -> str:
    if not isinstance(operands, Mapping):
        roles = {1: ["operand"], 2: ["left", "right"]}.get(len(operands))
        operands = dict(zip(roles or [f"#{n + 1}" for n in range(len(operands))], operands))
    width = max(map(len, operands), default=0)
    lines = [problem, f"  {current_source().quoted()}"]
    for role, op in operands.items():
        made = op.inputs[0] if op.params.get("implicit") else op
        lines.append(f"  {role:{width}}  {op.signature}  made at {made.source}")
    return "\n".join([*lines, f"Fix: {fix}."])


def value_error(problem: str, operands: Sequence[Op] | Mapping[str, Op], fix: str) -> ValueError:
    return ValueError(explain(problem, operands, fix))


def axes_error(
    problem: str, operands: Sequence[Op] | Mapping[str, Op], fix: str
) -> IncompatibleAxesError:
    return IncompatibleAxesError(explain(problem, operands, fix))


def not_real_error(verb: str, operands: Sequence[Op]) -> TypeError:
    problem = f"{verb} does not take complex numbers"
    return TypeError(explain(problem, operands, "take `.real`, `.imag` or `abs()` first"))


def require_real(verb: str, *operands: Op) -> None:
    if any(is_complex(x.dtype) for x in operands):
        raise not_real_error(verb, operands)


def lengths_differ(a: Axes, b: Axes) -> bool:
    """Whether the lengths at some position are both known, and unequal."""
    return any(None not in (m, n) and m != n for m, n in zip(a.lengths, b.lengths))


def agreed(verb: str, axes: Axes, operands: Sequence[Op], ignoring: Axis | None = None) -> Axes:
    """`axes`, once each name is known to have one length there and in all operands.

    An axis without a length gives way to an operand's axis of that name.
    """
    known: dict[str, Axis] = {}
    for axis in [*(axis for x in operands for axis in x.axes), *axes]:
        first = known.setdefault(axis.name, axis)
        if first.length is None:
            if axis.length is not None:
                known[axis.name] = axis
        elif axis.is_flattened and first.is_flattened and axis is not first:
            parts = [Axes(own).full_lengths for own in (first, axis)]
            if axis.length is not None and parts[0] != parts[1] and axis != ignoring:
                problem = f"cannot {verb}: {axis.name} is both {parts[0][0]} and {parts[1][0]} long"
                raise axes_error(problem, operands, "give axes of one name the same length")
        elif axis.length not in (None, first.length) and axis != ignoring:
            raise axes_error(
                f"cannot {verb}: axis {axis.name!r} is both {first.length} and {axis.length} long",
                operands,
                "give both the same length. If they are meant to be different axes, "
                "give one of them another name",
            )
    if all(axis.length is not None for axis in axes):
        return axes
    return Axes([known[axis.name] for axis in axes])


def require_axes(verb: str, x: Op, axes: Axes) -> Axes:
    """`x`'s own axes of these names."""
    missing = axes - x.axes
    if missing:
        raise axes_error(
            f"cannot {verb}: the operand has no axis {', '.join(map(repr, missing.names))}",
            [x],
            f"name axes among {list(x.axes.names)}",
        )
    return Axes([x.axes[x.axes.index(axis)] for axis in axes])


def require_new_axes(verb: str, x: Op, kept: Axes, new: Axes) -> None:
    repeated = new & kept
    if repeated:
        raise axes_error(
            f"cannot {verb}: the result would have axis {repeated[0].name!r} twice",
            [x],
            "give one of the two another name, as with ng.rename",
        )
