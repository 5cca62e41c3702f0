"""Comparing computed values with expected ones."""

from typing import Any

import numpy as np

__all__ = ["assert_allclose"]


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: float = 1e-7,
    atol: float = 0,
    atol_multiplier: float = 1,
    equal_nan: bool = False,
    err_msg: str = "",
    verbose: bool = True,
    transformer_overwrite: bool = True,
) -> None:
    """NumPy's check, with `atol` times `atol_multiplier`.

    `transformer_overwrite` first raises the tolerances to what float32 can meet: `rtol` to at
    least 1e-5 and `atol` to at least 1e-8.
    """
    if transformer_overwrite:
        rtol, atol = max(rtol, 1e-5), max(atol, 1e-8)
    np.testing.assert_allclose(
        actual, desired, rtol, atol * atol_multiplier, equal_nan, err_msg, verbose
    )
