"""NumPy's masked arrays, whose mask `np.asarray` drops."""

import sys
from typing import Any

from ngraph.util.source import warn


def _hides_elements(value: Any, ma: Any) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, ma.MaskedArray) and bool(ma.is_masked(value))
    # Looking at the types first keeps a long list of numbers quick.
    may_hide = any(issubclass(t, list | tuple | ma.MaskedArray) for t in set(map(type, value)))
    return may_hide and any(_hides_elements(item, ma) for item in value)


def warn_if_masked(value: Any, role: str) -> None:
    """`value` may be an array or nested lists. `role` says what it is."""
    # NumPy loads that module on first use, and until then there are no such arrays.
    if (ma := sys.modules.get("numpy.ma")) is not None and _hides_elements(value, ma):
        warn(
            f"{role} is a masked array, and its mask is ignored: the hidden elements count too\n"
            "Fix: give `array.filled(value)`, or give `array.data` and `array.mask` apart, "
            "and select with ng.where."
        )
