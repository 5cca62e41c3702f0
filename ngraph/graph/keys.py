"""Random keys: where each call gets fresh ones, and how one key gives others."""

import threading
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.rules import filled, spread
from ngraph.ir import Node, build
from ngraph.util.dtypes import Array

__all__ = ["seed"]

KEY = np.dtype(np.uint64)


# SplitMix64: the step between states, and the rounds of its output function.
_GOLDEN = 0x9E3779B97F4A7C15


_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _scramble(state: int) -> int:
    """A bijection of 64-bit words."""
    state %= 2**64
    for shift, multiplier in _ROUNDS:
        state = (state ^ state >> shift) * multiplier % 2**64
    return state


def _lower_fold_in(op: Op, *nodes: Node) -> Node:
    key, number = (spread(build.cast(x, KEY), y.axes, op) for x, y in zip(nodes, op.inputs))
    state = build.apply("add", key, build.apply("mul", build.apply("add", number, 1), _GOLDEN))
    for shift, multiplier in _ROUNDS:
        mixed = build.apply("xor", state, build.apply("shr", state, shift))
        state = build.apply("mul", mixed, multiplier)
    return state


FOLD_IN = Kind("split_key", _lower_fold_in, through=NONE)


def fold_in(key: Op, number: Op | int) -> Op:
    """An independent key for each `number`."""
    number = number if isinstance(number, Op) else filled(number, Axes(), KEY)
    return Op(FOLD_IN, [key, number], key.axes | number.axes, KEY)


def key_from(seed: Any) -> int:
    if not isinstance(seed, int | np.integer):
        raise ValueError(f"a seed must be an integer, not {seed!r}")
    return _scramble(int(seed) + _GOLDEN)


class KeyStream:
    """Where each call gets the keys of its random ops."""

    def __init__(self) -> None:
        # None until `seed` is called; keys then come from np.random.
        self.state: int | None = None
        # Each process of a job draws other keys from the same state.
        self.rank = 0
        self._lock = threading.Lock()
        # The state that `aside` last saw, and how many keys it has given for that one.
        self._aside: tuple[int | None, int] = (None, 0)

    def restart(self, state: int | None) -> None:
        self.state, self._aside = state, (None, 0)

    def aside(self) -> int | None:
        """If seeded, a key for an op that may be looked at. Calls draw what they would anyway."""
        with self._lock:
            if self.state is None:
                return None
            count = self._aside[1] + 1 if self._aside[0] == self.state else 1
            self._aside = self.state, count
            return _scramble(derived_key(_scramble(~self.state), count) + self.rank)

    def draw(self) -> Array:
        with self._lock:
            if self.state is None:
                drawn = int(np.random.randint(0, 2**64, dtype=np.uint64))
            else:
                self.state = (self.state + _GOLDEN) % 2**64
                drawn = _scramble(self.state)
        return np.asarray(_scramble(drawn + self.rank) if self.rank else drawn, KEY)

    def take_back(self, count: int) -> None:
        """Undo so many draws, unless they came from `np.random`."""
        with self._lock:
            if self.state is not None:
                self.state = (self.state - count * _GOLDEN) % 2**64


keys = KeyStream()


def seed(n: int | None) -> None:
    """Fix all later draws, in compiled computations too. With None, keys come from `np.random`."""
    keys.restart(None if n is None else key_from(n))


# Lowering makes each of these a hidden argument, which `keys` fills on every call. One whose draw
# has been looked at keeps that key.
FRESH_KEY = Kind("fresh_key", lambda op: build.constant(op.params["seen"]), through=NONE)


def is_fresh(op: Op) -> bool:
    return op.kind is FRESH_KEY and "seen" not in op.params


def seen_key(op: Op) -> Array:
    """The key for a look at a draw, which is its key from then on."""
    if is_fresh(op):
        key = (
            np.random.randint(0, 2**64, dtype=KEY)
            if op.params["value"] is None
            else op.params["value"]
        )
        op.params.setdefault("seen", np.asarray(key, KEY))
    seen: Array = op.params["seen"]
    return seen


def untraced_key() -> Op:
    return Op(FRESH_KEY, (), Axes(), KEY, value=keys.aside())


def derived_key(key: int, number: int) -> int:
    """`fold_in` of known values."""
    return _scramble(key + _GOLDEN * (number + 1))
