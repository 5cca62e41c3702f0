"""Checks of settings. Each takes a name and a value, and gives the value to keep or raises."""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Check: TypeAlias = Callable[[str, Any], Any]


def _number(wanted: str, allowed: Callable[[float], bool], kind: type = float) -> Check:
    def check(name: str, value: Any) -> Any:
        number = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
        is_real = isinstance(number, numbers.Real) and not isinstance(number, bool)
        if not (is_real and allowed(float(number))):
            raise ValueError(f"{name} must be {wanted}, not {value!r}")
        return kind(number)

    return check


finite = _number("a finite number", math.isfinite)
non_negative = _number("a finite number, 0 or more", lambda x: 0 <= x < math.inf)
non_positive = _number("a finite number, 0 or less", lambda x: 0 >= x > -math.inf)
positive = _number("a finite number above 0", lambda x: 0 < x < math.inf)
limit = _number("a number above 0", lambda x: x > 0)
fraction = _number("a number from 0 to 1", lambda x: 0 <= x <= 1)
below_one = _number("a number from 0 to below 1", lambda x: 0 <= x < 1)
integer = _number("a whole number", float.is_integer, int)
count = _number("a whole number, 0 or more", lambda x: x >= 0 and x.is_integer(), int)
positive_count = _number("a whole number, 1 or more", lambda x: x >= 1 and x.is_integer(), int)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            listed = ", ".join(map(repr, choices))
            raise ValueError(f"{name} must be one of {listed}, not {value!r}")
        return value

    return check
