"""Special functions, with the names and the special values of `scipy.special`."""

from ngraph.ops.elementwise.functions import erf
from ngraph.ops.special.bessel import i0e, i1e
from ngraph.ops.special.beta import betaln
from ngraph.ops.special.gamma import digamma, gammaln, polygamma
from ngraph.ops.special.logarithms import expit, logit, xlog1py, xlogy
from ngraph.ops.special.normal import erfc, erfinv, log_ndtr, ndtr, ndtri

__all__ = [
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "i0e",
    "i1e",
    "log_ndtr",
    "logit",
    "ndtr",
    "ndtri",
    "polygamma",
    "xlog1py",
    "xlogy",
]
