"""Whether a value has changed."""

from typing import Any

import numpy as np

PLAIN = (bool, int, float, complex, str, bytes, range, np.generic, np.dtype)


def is_a(x: Any, kinds: Any) -> bool:
    """Unlike `isinstance`, this asks no proxy for its class."""
    return issubclass(type(x), kinds)


def is_same(a: Any, b: Any) -> bool:
    """Whether a function could not tell them apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if is_a(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if is_a(a, float):
        # This matches NaN, and tells the two zeros apart.
        return bool(a.hex() == b.hex())
    return is_a(a, PLAIN) and bool(a == b)
