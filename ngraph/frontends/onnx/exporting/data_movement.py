"""The primitives that move elements: views, gathers and scatters."""

import math
from collections.abc import Sequence

from ngraph.frontends.onnx.exporting.builder import Builder, Value
from ngraph.ir import Shape
from ngraph.ir.affine import Affine, Index, row_major_strides
from ngraph.ir.lengths import is_open

BEFORE_THE_START = -(2**63)


def _padded(b: Builder, x: Value, shape: Shape, index: Index, fill: str) -> tuple[Value, Index]:
    ends = [coordinate.bounds(shape) for coordinate in index]
    before = [b.at_least_zero(-low) for low, _ in ends]
    after = [b.at_least_zero(high + 1 - length) for (_, high), length in zip(ends, x.shape)]
    name = b("Pad", x.name, b.integers(before + after), fill)
    moved = tuple(Affine(i.terms, i.offset + margin) for i, margin in zip(index, before))
    return Value(name, tuple(map(sum, zip(before, x.shape, after)))), moved


def address(index: Sequence[Affine], shape: Shape) -> Affine:
    return Affine.combine(zip(index, row_major_strides(shape)))


def view(b: Builder, x: Value, shape: Shape, index: Index, fill: str | None) -> Value:
    """The result has length 1 where the view only repeats."""
    if fill is not None:
        x, index = _padded(b, x, shape, index, fill)
    used = [dim for coordinate in index for dim in coordinate.dims]
    if len(set(used)) < len(used):
        x, index = b.reshape(x, [math.prod(x.shape)]), (address(index, x.shape),)
    labels: list[int] = []
    for axis, coordinate in reversed(list(enumerate(index))):
        terms = sorted(coordinate.terms, key=lambda term: -abs(term[1]))
        dims, step = [dim for dim, _ in terms], terms[-1][1] if terms else 1
        lengths, start = [shape[dim] for dim in dims], coordinate.offset
        count, name = math.prod(lengths), x.name
        is_even = [factor for _, factor in terms] == [step * n for n in row_major_strides(lengths)]
        # Slice takes no step of 0, and counts an end of -1 from the back.
        is_unsure = is_open(step) or (step < 0 and is_open(start, count))
        if is_unsure or not is_even:
            name = b("Gather", name, b.positions(coordinate, dims, shape).name, axis=axis)
        else:
            lengths, end = [count], start + step * count
            if (start, step, count) != (0, 1, x.shape[axis]):
                limits = start, BEFORE_THE_START if step < 0 and end < 0 else end, axis, step
                name = b("Slice", name, *(b.integers([n]) for n in limits))
        x, labels = Value(name, (*x.shape[:axis], *lengths, *x.shape[axis + 1 :])), dims + labels
    if labels != sorted(labels):
        x = b.arrange(b.reshape(x, [shape[dim] for dim in labels]), labels, sorted(labels))
    return b.reshape(x, [length if dim in labels else 1 for dim, length in enumerate(shape)])


def _flat_positions(
    b: Builder, dims: Sequence[int | None], whole: Shape, indices: Value, shape: Shape
) -> Value:
    rest = address([Affine() if dim is None else Affine.of(dim) for dim in dims], whole)
    rows = b("Mul", indices.name, b.integer(row_major_strides(whole)[dims.index(None)]))
    total = b("Add", rows, b.positions(rest, range(len(shape)), shape).name)
    return Value(b("Expand", total, b.integers(shape)), shape)


def gather(b: Builder, x: Value, dims: Sequence[int | None], indices: Value, shape: Shape) -> Value:
    """`indices` are int64."""
    lengths = (1,) * (len(shape) - len(indices.shape)) + indices.shape
    kept = [dim for dim in dims if dim is not None]
    if any(lengths[dim] != 1 for dim in kept):
        positions = _flat_positions(b, dims, x.shape, indices, shape)
        return Value(b("Gather", b.reshape(x, [math.prod(x.shape)]).name, positions.name), shape)
    axis, listed = dims.index(None), [dim for dim in range(len(shape)) if dim not in kept]
    rows = b.reshape(indices, [lengths[dim] for dim in listed])
    found = (*x.shape[:axis], *rows.shape, *x.shape[axis + 1 :])
    taken = Value(b("Gather", x.name, rows.name, axis=axis), found)
    return b.arrange(taken, [*kept[:axis], *listed, *kept[axis:]], range(len(shape)))


def _stored(b: Builder, base: Value, positions: Value, updates: Value, adds: bool) -> Value:
    flat = [b.reshape(x, [math.prod(x.shape)]) for x in (base, positions, updates)]
    name = b("ScatterElements", *(x.name for x in flat), reduction="add" if adds else "none")
    return b.reshape(Value(name, flat[0].shape), base.shape)


def scatter(
    b: Builder, dims: Sequence[int | None], adds: bool, base: Value, indices: Value, updates: Value
) -> Value:
    positions = _flat_positions(b, dims, base.shape, indices, updates.shape)
    return _stored(b, base, positions, updates, adds)


def update_slice(b: Builder, index: Index, base: Value, update: Value) -> Value:
    positions = b.positions(address(index, base.shape), range(len(update.shape)), update.shape)
    return _stored(b, base, b.expand(positions, update.shape), update, adds=False)
