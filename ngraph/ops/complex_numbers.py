"""Complex tensors. An op on them turns into ops on their real and imaginary parts as it is made.

A complex op lowers to a real node with a last dim of 2, so back ends see only reals. Derivatives
are those of the parts: the gradient by `x + iy` is that by `x`, plus `i` times that by `y`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ngraph import ir
from ngraph.graph.errors import explain, not_real_error
from ngraph.graph.op import Kind, Op, next_serial
from ngraph.graph.rules import FILLED, IDENTITY, filled, shape_of, spread
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.ops import promotion
from ngraph.ops.elementwise import arithmetic, base, logic
from ngraph.ops.elementwise.base import cast, combine, operands_of, typed, zeros_like
from ngraph.ops.indexing.gather import SCATTER
from ngraph.ops.linalg.contraction import DOT
from ngraph.ops.rules import linear, multilinear
from ngraph.ops.views import broadcast
from ngraph.util.dtypes import BOOL, complex_of, is_complex, real_of
from ngraph.util.extension import implements


def _lower_pair(op: Op, *nodes: Node) -> Node:
    shape = shape_of(op)
    parts = [spread(node, x.axes, op) for node, x in zip(nodes, op.inputs)]
    dims = range(len(shape))
    return build.concatenate([build.broadcast(x, (*shape, 1), dims) for x in parts], len(shape))


def _lower_part(op: Op, node: Node) -> Node:
    position, last = op.params["position"], len(node.shape) - 1
    # Between two ops the pair is never stored.
    is_fresh = node.primitive == ir.Concatenate(last) and len(node.inputs) == 2
    part = (
        node.inputs[position]
        if is_fresh
        else build.narrow(node, last, range(position, position + 1))
    )
    return spread(build.only(part, range(last)), op.inputs[0].axes, op)


def _part_transpose(op: Op, _: int, cotangent: Op) -> Op:
    parts = [cotangent, zeros_like(cotangent)]
    return pair(*parts[:: -1 if op.params["position"] else 1])


PAIR = Kind(
    "complex", _lower_pair, linear, lambda op, n, cotangent: _part(cotangent, n), holds_complex=True
)
PART = Kind("part", _lower_part, linear, _part_transpose, holds_complex=True)


def pair(real: Any, imaginary: Any) -> Op:
    """`real + 1j * imaginary`, without the NaN that an infinite part would give there."""
    operands = operands_of("complex", real, imaginary)
    dtype = complex_of(promotion.promote(operands, "quotient"))
    op = combine(PAIR, [typed(x, real_of(dtype)) for x in operands], dtype)
    op.is_weak = promotion.is_weak(operands)
    return op


def _part(z: Op, position: int) -> Op:
    if not is_complex(z.dtype):
        return zeros_like(z) if position else z
    op = Op(PART, [z], z.axes, real_of(z.dtype), position=position)
    op.is_weak = z.is_weak
    return op


def real(z: Any) -> Op:
    """The real part."""
    return _part(operand(z), 0)


def imag(z: Any) -> Op:
    """The imaginary part."""
    return _part(operand(z), 1)


def parts(z: Op) -> tuple[Op, Op]:
    return _part(z, 0), _part(z, 1)


def each_part(function: Callable[[Op], Op], z: Op) -> Op:
    """`function` of a real op, or of both parts of a complex one."""
    return pair(*map(function, parts(z))) if is_complex(z.dtype) else function(z)


def conj(z: Any) -> Op:
    """The complex conjugate."""
    z = operand(z)
    return pair(real(z), -imag(z)) if is_complex(z.dtype) else z


def _alike(op: Op, inputs: Sequence[Op]) -> Op:
    """The same op, on real inputs."""
    copy = Op(op.kind, inputs, op.axes, real_of(op.dtype), **op.params)
    copy.is_positional = op.is_positional
    return copy


def _paired(op: Op, real: Op, imaginary: Op) -> Op:
    return Op(PAIR, [real, imaginary], op.axes, op.dtype)


def _by_parts(op: Op, *inputs: Op) -> Op:
    """For a kind that is linear, with real coefficients."""
    own = [[_part(x, n) if is_complex(x.dtype) else x for x in inputs] for n in (0, 1)]
    return _paired(op, *(_alike(op, side) for side in own))


def is_real(z: Op) -> bool:
    """Whether `z` was made without an imaginary part."""
    return not is_complex(z.dtype) or (z.kind is IDENTITY and z.params.get("is_real", False))


def _product(op: Op, x: Op, y: Op) -> Op:
    (a, b), (c, d) = parts(x), parts(y)
    if is_real(x) or is_real(y):
        # That saves half the work, and keeps an infinity from meeting a part that is zero.
        return _paired(op, _alike(op, [a, c]), _alike(op, [a, d] if is_real(x) else [b, c]))
    return _paired(
        op, _alike(op, [a, c]) - _alike(op, [b, d]), _alike(op, [a, d]) + _alike(op, [b, c])
    )


def _cast(op: Op, x: Op) -> Op:
    if is_complex(op.dtype):
        op.params["is_real"] = is_real(x)
        return _paired(op, *(cast(part, real_of(op.dtype)) for part in parts(x)))
    if op.dtype != BOOL:
        problem = f"this takes real numbers: a cast to {op.dtype} would drop the imaginary part"
        raise TypeError(explain(problem, [x], "take `.real`, `.imag` or `abs()` first"))
    return combine(logic.OR, [cast(part, BOOL) for part in parts(x)], BOOL)


def _comparison(joined: Kind) -> Callable[..., Op]:
    def rule(op: Op, x: Op, y: Op) -> Op:
        return combine(joined, [_alike(op, sides) for sides in zip(parts(x), parts(y))], BOOL)

    return rule


def _filled(op: Op) -> Op:
    value = complex(op.params["value"])
    op.params["is_real"] = value.imag == 0
    return _paired(op, *(filled(x, op.axes, real_of(op.dtype)) for x in (value.real, value.imag)))


# (the op as it was asked for, *its inputs) -> an op with that value, made from real ones.
# What `real_function` makes goes by its name. The other `complex_*` modules add to these.
RULES: dict[Kind | str, Callable[..., Op]] = {
    FILLED: _filled,
    base.CAST: _cast,
    base.TRUNCATE: _cast,
    logic.EQUAL: _comparison(logic.AND),
    logic.NOT_EQUAL: _comparison(logic.OR),
    **dict.fromkeys([arithmetic.MULTIPLY, DOT], _product),
    **dict.fromkeys([arithmetic.ADD, arithmetic.SUBTRACT, base.STOP_GRADIENT, SCATTER], _by_parts),
}


@implements(Op)
class _Expansion:
    real, imag = property(real), property(imag)
    conj = conjugate = conj

    def _expand_complex(self: Any) -> None:
        by_derivative: dict[Any, Callable[..., Op]] = {linear: _by_parts, multilinear: _product}
        rule = RULES.get(self.kind) or by_derivative.get(self.kind.jvp) or RULES.get(self.kind.name)
        if rule is None:
            raise not_real_error(self.kind.name, self.inputs)
        made = broadcast(rule(self, *self.inputs), self.axes)
        self.kind, self.inputs, self.serial = IDENTITY, (made,), next_serial()
        self.dtype = made.dtype
