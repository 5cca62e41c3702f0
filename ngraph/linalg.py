"""Linear algebra. A matrix is the last two axes of an op, and any others are batch axes.

Results keep the operand's axis names. A matrix with NaN or an infinity gives NaN. One that is
singular, or not positive definite, raises `LinAlgError`, or with `on_failure="nan"` gives NaN too.
"""

from ngraph.ops.linalg.determinants import det, slogdet
from ngraph.ops.linalg.exponential import expm
from ngraph.ops.linalg.factorizations import cholesky, eigh, qr, svd
from ngraph.ops.linalg.norms import lstsq
from ngraph.ops.linalg.systems import cho_solve, inv, pinv, solve, solve_triangular

__all__ = [
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "expm",
    "inv",
    "lstsq",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
]
