"""Telling SciPy's sparse matrices, without importing SciPy."""

import sys
from types import FrameType
from typing import Any


def is_scipy_sparse(x: Any) -> bool:
    # Whoever has made one has imported the module.
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def is_sparse_product(frame: FrameType) -> bool:
    """Whether `frame` is that of SciPy's `matrix @ x`, asking whether `x` is an array.

    SciPy honours neither `__array_priority__` nor `__array_ufunc__`. It leaves the product to `x`
    only if `x` converts to an array of one object.
    """
    module = frame.f_globals.get("__name__", "")
    return frame.f_code.co_name == "_matmul_dispatch" and module.startswith("scipy.sparse")
