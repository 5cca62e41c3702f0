"""Random ops. Each is a pure function of a key, so every back end draws the same bits."""

import math
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.context import building
from ngraph.graph.errors import require_real, value_error
from ngraph.graph.keys import KEY, derived_key, fold_in, key_from, untraced_key
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.origins import as_eager, is_eager
from ngraph.graph.rules import shape_of, spread
from ngraph.graph.storage import constant, op_or_array, operand
from ngraph.ir import Node, build
from ngraph.ops.elementwise.arithmetic import minimum
from ngraph.ops.elementwise.base import cast, zeros
from ngraph.ops.indexing.gather import arange
from ngraph.util import dtypes
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT64, UINT32, DType

__all__ = ["key", "normal", "split_key", "uniform"]


def _require_key(key: Any) -> None:
    if getattr(key, "dtype", None) != KEY or key.ndim:
        raise value_error(
            f"{key!r} is not a random key", [], "make one with ng.key or ng.split_key"
        )


def key_or_fresh(key: Any) -> Op:
    if key is None:
        return untraced_key() if building.trace is None else building.trace.fresh_key()
    _require_key(key)
    return operand(key) if isinstance(key, Op) else constant(key, dtype=KEY)


def key(seed: Any) -> Any:
    """A key that makes a random op pure: a uint64 scalar, as an op if `seed` is one."""
    if not isinstance(seed, Op):
        return np.asarray(key_from(seed[()] if isinstance(seed, np.ndarray) else seed), KEY)
    if seed.axes or not dtypes.is_integer(seed.dtype):
        raise value_error("a seed must be one integer", [seed], "cast it to int64")
    return fold_in(operand(seed), 0)


def split_key(key: Any, n: int | Axis = 2) -> Any:
    """`n` independent keys: an array, or an op if `key` is one or `n` is an axis."""
    _require_key(key)
    if not isinstance(n, Axis) and not (hasattr(n, "__index__") and n >= 0):
        raise value_error(f"cannot make {n!r} keys", [], "give a count from 0 up")
    if isinstance(key, Op) or isinstance(n, Axis):
        return fold_in(key_or_fresh(key), arange(n, INT64))
    return np.array([derived_key(int(key), i) for i in range(n)], KEY)


def _halves(word: Node) -> list[Node]:
    return [build.cast(word, UINT32), build.cast(build.apply("shr", word, 32), UINT32)]


def threefry(key: Node, counter: Node) -> list[Node]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011). Low halves of the words come first."""
    k = _halves(key)
    k.append(build.apply("xor", build.apply("xor", *k), 0x1BD11BDA))
    x, y = (build.apply("add", word, part) for word, part in zip(_halves(counter), k))
    for block in range(1, 6):
        for turn in (13, 15, 26, 6) if block % 2 else (17, 29, 16, 24):
            x = build.apply("add", x, y)
            turned = build.apply(
                "or", build.apply("shl", y, turn), build.apply("shr", y, 32 - turn)
            )
            y = build.apply("xor", turned, x)
        x = build.apply("add", x, k[block % 3])
        y = build.apply("add", y, build.apply("add", k[(block + 1) % 3], block))
    return [x, y]


def _joined(low: Node, high: Node) -> Node:
    return build.apply("or", build.cast(low, KEY), build.apply("shl", build.cast(high, KEY), 32))


def _random_words(op: Op, key: Node, stream: int = 0) -> list[Node]:
    own = op.params["over"]
    lengths = shape_of(op, own)
    counter = build.reshape(build.iota((own.size,), 0, KEY), lengths)
    counter = build.apply("add", counter, stream << 62)
    return threefry(spread(key, op.inputs[0].axes, op), spread(counter, own, op))


def _unit(words: list[Node], dtype: DType) -> Node:
    """Uniform in [0, 1), with as many random bits as the dtype holds."""
    if dtype == FLOAT64:
        return build.apply(
            "mul", build.cast(build.apply("shr", _joined(*words), 11), dtype), 2.0**-53
        )
    top = build.cast(build.apply("shr", words[0], 8), np.dtype(np.int32))
    return build.apply("mul", build.cast(top, dtype), 2.0**-24)


def _lower_normal(op: Op, key: Node) -> Node:
    # The Box-Muller transform.
    words = _random_words(op, key)
    second = _random_words(op, key, 1) if op.dtype == FLOAT64 else words[1:]
    log = build.apply("log", build.apply("sub", 1, _unit(words, op.dtype)))
    radius = build.apply("sqrt", build.apply("mul", log, -2))
    angle = build.apply("mul", _unit(second, op.dtype), 2 * math.pi)
    return build.apply("mul", radius, build.apply("cos", angle))


UNIFORM = Kind("uniform", lambda op, key: _unit(_random_words(op, key), op.dtype), through=NONE)
NORMAL = Kind("normal", _lower_normal, through=NONE)
BITS = Kind("random_bits", lambda op, key: _joined(*_random_words(op, key)), through=NONE)


def draw(kind: Kind, axes: Axes, dtype: DType, key: Any) -> Op:
    return Op(kind, [key_or_fresh(key)], axes, dtype, over=axes)


def is_shape(x: Any) -> bool:
    """Whether the first argument of a draw is a shape or axes, rather than a tensor."""
    is_list_of_axes = isinstance(x, list) and all(isinstance(a, Axis) for a in x)
    return is_list_of_axes or isinstance(x, tuple | Axes | Axis)


def _like(kind: Kind, x: Any, shift: Any, scale: Any, key: Any) -> Op:
    x = zeros(x) if is_shape(x) else op_or_array(x)
    require_real(kind.name, x)
    dtype = x.dtype if dtypes.is_float(x.dtype) else FLOAT32
    drawn = draw(kind, x.axes, dtypes.computed_in(dtype), key)
    if kind is UNIFORM and drawn.dtype != dtype:
        # Rounding to 16 bits must not reach 1.
        drawn = minimum(drawn, 1 - 2.0 ** -dtypes.precision(dtype))
    result = cast(drawn * scale + shift, dtype)
    return as_eager(result) if building.trace is None and is_eager(x) else result


def uniform(x: Any, low: Any = 0.0, high: Any = 1.0, *, key: Any = None) -> Op:
    """Uniform draws from `low` to `high`, over the axes of `x`.

    Axes or a shape may stand for `x`.
    """
    return _like(UNIFORM, x, low, high - low, key)


def normal(x: Any, loc: Any = 0.0, scale: Any = 1.0, *, key: Any = None) -> Op:
    """Normal draws with mean `loc` and standard deviation `scale`, over the axes of `x`.

    Axes or a shape may stand for `x`.
    """
    return _like(NORMAL, x, loc, scale, key)
