"""What each public float op computes, in mpmath, or why the sweep leaves it out.

An op goes by its name in any namespace. `name, variant` is one more way to call it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import scipy.special

import ngraph as ng


@dataclass(frozen=True, eq=False)
class Reference:
    # Of 1 or 2 numbers. Or of a row of 3, and then the first element of the op's result.
    exact: Callable
    arity: int
    # (the op, *operands) -> its result. By default the operands are all that it takes.
    call: Callable | None = None
    # The error allowed in float32 and float64, in epsilons.
    error: float = 8
    # Whether the slope may be out of range, if a cotangent brings the gradient back into it.
    is_algebraic: bool = False
    # Where terms cancel: (limits, *point) -> their size in the value, and that in the slopes.
    terms: Callable | None = None
    # (limits, *point) -> whether the op promises nothing there.
    excepts: Callable = lambda limits, *point: False
    # The same, for its slopes alone.
    lacks_slope: Callable = lambda limits, *point: False


REFERENCES = {}


def define(names, exact, arity=1, **settings):
    names = [names] if "," in names else names.split()
    REFERENCES.update(dict.fromkeys(names, Reference(exact, arity, **settings)))


def exp(x):
    """Beyond this limit it is 0 or infinite for all purposes, and mpmath takes long."""
    return mp.exp(x) if abs(x) < 10**4 else mp.inf if x > 0 else mp.mpf(0)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def softplus(x):
    return max(x, 0) + mp.log1p(exp(-abs(x)))


def tanh(x):
    return mp.tanh(max(min(x, 1000), -1000))


def ndtr(x):
    return mp.ncdf(x) if abs(x) < 39 else mp.mpf(x > 0)


def log_ndtr(x):
    if x < -(2**30):
        return -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi))
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-ndtr(-x))


def ndtri(p):
    if not 0 < p < 1:
        return {0: -mp.inf, 1: mp.inf}.get(p, mp.nan)
    if p >= 0.5:
        return -ndtri(1 - p) if p > 0.5 else 0
    x = mp.mpf(scipy.special.ndtri(float(p)))
    for _ in range(mp.mp.prec.bit_length() - 4):
        x -= (mp.ncdf(x) - p) / mp.npdf(x)
    return x


def scaled_bessel(order, x):
    if abs(x) < 2**40:
        return mp.besseli(order, x) * mp.exp(-abs(x))
    series = 1 - (4 * order - 1) / (8 * abs(x))
    return mp.sign(x) ** order * series / mp.sqrt(2 * mp.pi * abs(x))


def gammaln(x):
    return mp.loggamma(x) if x > 0 else mp.log(mp.pi / abs(mp.sinpi(x))) - mp.loggamma(1 - x)


def digamma(x):
    return mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def trigamma(x):
    if x <= 0:
        return (mp.pi / mp.sinpi(x)) ** 2 - trigamma(1 - x)
    return mp.psi(1, x) if x < 2**40 else 1 / x + 1 / (2 * x * x)


def power(x, y):
    if x == 0 or y == 0:
        return 1 if y == 0 else 0 if y > 0 else mp.inf
    if x < 0 and y != mp.floor(y):
        return mp.nan
    return exp(y * mp.log(abs(x))) * (-1 if x < 0 and y % 2 else 1)


def clip(x, low, high):
    return max(min(x, high), low)


def elu(x, alpha=1):
    return x if x > 0 else alpha * mp.expm1(max(x, -(10**5)))


def trunc(x):
    return mp.sign(x) * mp.floor(abs(x))


def times_log(x, y):
    return x * mp.log(y) if x else 0


def is_infinite(limits, x):
    return mp.isinf(x)


def has_dense_jumps(limits, x, y):
    return abs(x) * float(limits.eps) > abs(y)


def subnormal_gate(limits, x):
    return [abs(x) * float(limits.tiny) * (x < 0)] * 2


define("abs absolute fabs", abs)
define("negative", lambda x: -x)
define("positive real conj conjugate", lambda x: x)
define("nan_to_num", lambda x: x, excepts=is_infinite)
define("sign", mp.sign)
define("floor", mp.floor)
define("ceil", mp.ceil)
define("trunc", trunc)
define("round around rint", mp.nint)
define("square", lambda x: x * x)
define("reciprocal", lambda x: 1 / x, is_algebraic=True)
define("sqrt", mp.sqrt, is_algebraic=True)
define("rsqrt", lambda x: 1 / mp.sqrt(x), is_algebraic=True, excepts=lambda _, x: x < 0)
define("cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), is_algebraic=True)
define("exp", exp)
define("exp2", lambda x: exp(x * mp.ln2), lacks_slope=lambda limits, x: x >= limits.maxexp)
define("expm1", lambda x: mp.expm1(x) if abs(x) < 1 else exp(x) - 1)
define("log", mp.log, is_algebraic=True)
define("log2", lambda x: mp.log(x, 2), is_algebraic=True)
define("log10", mp.log10, is_algebraic=True)
define("log1p", mp.log1p)
define(
    "safelog",
    lambda x: max(mp.log(x + mp.exp(-50)), -50),
    excepts=lambda _, x: x < 1e-20,
    terms=lambda _, x: (1e-6, 0),
)
define("sin", mp.sin)
define("cos", mp.cos)
define("tan", mp.tan)
define("sinh", lambda x: mp.sinh(x) if abs(x) < 1 else (exp(x) - exp(-x)) / 2)
define("cosh", lambda x: (exp(x) + exp(-x)) / 2)
define("tanh", tanh)
define("asin arcsin", mp.asin)
define("acos arccos", mp.acos)
define("atan arctan", mp.atan, is_algebraic=True)
define("asinh arcsinh", mp.asinh)
define("acosh arccosh", mp.acosh)
define("atanh arctanh", mp.atanh)
define("deg2rad radians", mp.radians)
define("rad2deg degrees", mp.degrees)
define("sinc", mp.sincpi, error=64, excepts=is_infinite)
define("angle", lambda x: mp.pi * (x < 0))

define("relu", lambda x: max(x, 0))
define("relu6", lambda x: clip(x, 0, 6))
define("hardtanh", lambda x: clip(x, -1, 1))
define("clip", lambda x: clip(x, -1, 2), call=lambda f, x: f(x, -1, 2))
define("leaky_relu", lambda x: max(x, x / 4), call=lambda f, x: f(x, 0.25))
define("prelu", lambda x: max(x, x / 4), call=lambda f, x: f(x, ng.ones(1, x.dtype) / 4))
define("hardsigmoid", lambda x: clip(x + 3, 0, 6) / 6)
define("hardswish", lambda x: x * clip(x + 3, 0, 6) / 6)
define("elu celu", elu)
define("selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772))
define("sigmoid expit", sigmoid)
define("log_sigmoid logsigmoid", lambda x: -softplus(-x))
define("ng.softplus", softplus)
define("F.softplus", lambda x: x if x > 20 else softplus(x))
define("softsign", lambda x: x / (1 + abs(x)), is_algebraic=True)
define("silu", lambda x: x * sigmoid(x), terms=subnormal_gate)
define("mish", lambda x: x * tanh(softplus(x)), terms=subnormal_gate)
# In the lower tails, exp magnifies the rounding of its argument, which reaches the hundreds.
define("gelu", lambda x: x * ndtr(x), error=400)
define(
    "F.gelu, tanh",
    lambda x: x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)),
    call=lambda f, x: f(x, "tanh"),
    error=400,
)

define("erf", lambda x: mp.erf(x) if abs(x) < 30 else mp.sign(x), error=64)
define("erfc", lambda x: mp.erfc(x) if abs(x) < 30 else 1 - mp.sign(x))
define("erfinv", lambda x: mp.erfinv(x) if abs(x) <= 1 else mp.nan)
define("ndtr", ndtr)
define("log_ndtr", log_ndtr)
define("ndtri", ndtri)
define("logit", lambda p: mp.log(p / (1 - p)), is_algebraic=True)
define("i0e", lambda x: scaled_bessel(0, x), error=16)
define("i1e", lambda x: scaled_bessel(1, x), error=16, terms=lambda _, x: (0, 0.1 * (abs(x) < 3)))
define("gammaln", gammaln, error=40)
define("digamma", digamma, error=40)
define("polygamma", trigamma, call=lambda f, x: f(1, x), error=40)

define("add", lambda x, y: x + y, 2)
define("subtract", lambda x, y: x - y, 2)
define("multiply", lambda x, y: x * y, 2)
define("divide true_divide", lambda x, y: x / y, 2, is_algebraic=True)
define("floordivide floor_divide", lambda x, y: mp.floor(x / y), 2, lacks_slope=has_dense_jumps)
define("mod remainder", lambda x, y: x - y * mp.floor(x / y), 2, lacks_slope=has_dense_jumps)
define("fmod", lambda x, y: x - y * trunc(x / y), 2, lacks_slope=has_dense_jumps)
define("pow power", power, 2)
for exponent in (-2, -0.5, 0.125, 3):
    define(
        f"power, {exponent}",
        lambda x, y=exponent: power(x, y),
        call=lambda f, x, y=exponent: f(x, y),
        is_algebraic=True,
        excepts=lambda _, x: x == -mp.inf,
    )
define("maximum fmax", max, 2)
define("minimum fmin", min, 2)
define("copysign", lambda x, y: -abs(x) if y < 0 else abs(x), 2)
define("heaviside", lambda x, y: y if x == 0 else x > 0, 2, excepts=lambda _, x, y: x == 0)
define("hypot", mp.hypot, 2)
define("atan2 arctan2", mp.atan2, 2)
define("logaddexp", lambda x, y: max(x, y) + softplus(-abs(x - y)), 2, error=16)
define("logaddexp2", lambda x, y: max(x, y) + softplus(-abs(x - y) * mp.ln2) / mp.ln2, 2, error=16)
define("xlogy", times_log, 2, excepts=lambda _, x, y: y <= 0)
define("xlog1py", lambda x, y: x * mp.log1p(y), 2, excepts=lambda _, x, y: y <= -1)
define("glu", lambda x, y: x * sigmoid(y), 2, call=lambda f, *xy: f(ng.stack(xy, -1))[:, 0])


def mean(*row):
    return mp.fsum(row) / len(row)


def variance(*row):
    centre = mean(*row)
    return mean(*((x - centre) ** 2 for x in row))


def norm(*row, p=2):
    return mp.fsum(abs(x) ** p for x in row) ** (mp.mpf(1) / p)


def log_softmax(*row):
    shifted = sorted(x - max(row) for x in row)
    return row[0] - max(row) - mp.log1p(mp.fsum(map(exp, shifted[:-1])))


def standardized(*row, eps=1e-5):
    return (row[0] - mean(*row)) / mp.sqrt(variance(*row) + eps)


def of_rows(names, exact, call=lambda f, x: f(x, axis=1), **settings):
    def first(f, *columns):
        result = call(f, ng.stack(columns, 1))
        return result[:, 0] if result.ndim == 2 else result

    define(names, exact, 3, call=first, **settings)


def _norm_terms(eps):
    return lambda _, *row: (0, 1 / mp.sqrt(mean(*(x * x for x in row)) + eps or 1))


def _deviation_terms(limits, *row):
    # A subnormal mean has few digits.
    inverse = 1 / mp.sqrt(variance(*row) + 1e-5)
    return float(limits.tiny) * inverse, inverse


def _is_too_long(limits, *row):
    return norm(*map(mp.mpf, row)) > float(limits.max)


def _samples(f, x):
    return f(x, out_axes=x.axes[:1])


_CENTRED = {"is_algebraic": True, "terms": _deviation_terms}
of_rows("sum nansum", lambda *row: mp.fsum(row))
of_rows("mean nanmean average", mean)
of_rows("average, weighted", mean, lambda f, x: f(x, 1, 4 * ng.ones_like(x)))
of_rows("max amax nanmax", max)
of_rows("min amin nanmin", min)
of_rows("ptp", lambda *row: max(row) - min(row))
of_rows("median", lambda *row: sorted(row)[1], lacks_slope=lambda _, *row: len(set(row)) < 3)
_SPREAD = {"terms": lambda _, *row: (0, mp.sqrt(variance(*row)))}
of_rows("var variance", variance, **_SPREAD)
of_rows("nanvar", variance, lacks_slope=_is_too_long, **_SPREAD)
of_rows("std nanstd", lambda *row: mp.sqrt(variance(*row)), terms=lambda *_: (0, 1))
of_rows("norm vector_norm", norm, is_algebraic=True)
of_rows("matrix_norm", norm, lambda f, x: f(x[:, None]))
of_rows("vector_norm, 3", lambda *row: norm(*row, p=3), lambda f, x: f(x, axis=1, ord=3))
of_rows(
    "vector_norm, 20", lambda *row: norm(*row, p=20), lambda f, x: f(x, axis=1, ord=20), error=20
)
of_rows("L1_norm", lambda *row: norm(*row, p=1), _samples)
of_rows("L2_norm", lambda *row: norm(*row, mp.sqrt(1e-8)), _samples)
of_rows("squared_L2", lambda *row: norm(*row) ** 2, _samples)
of_rows("logsumexp", lambda *row: max(row) - log_softmax(*sorted(row)[::-1]))
of_rows("ng.softmax", lambda *row: exp(log_softmax(*row)))
of_rows("F.softmax", REFERENCES["ng.softmax"].exact, lambda f, x: f(x, 1))
of_rows("ng.log_softmax", log_softmax)
of_rows("F.log_softmax", log_softmax, lambda f, x: f(x, 1))
of_rows(
    "softmax_cross_entropy",
    lambda *row: -log_softmax(*row),
    lambda f, x: f(x, ng.zeros(x.shape[0], "int32")),
)
of_rows("ng.layer_norm", standardized, **_CENTRED)
of_rows("F.layer_norm", standardized, lambda f, x: f(x, [3]), **_CENTRED)
of_rows("group_norm", standardized, lambda f, x: f(x, 1), **_CENTRED)
of_rows("instance_norm", standardized, lambda f, x: f(x[:, None])[:, 0], **_CENTRED)
of_rows("batch_norm", standardized, lambda f, x: f(x.T, None, None, training=True).T, **_CENTRED)
for name, call in [
    ("ng.rms_norm", lambda f, x: f(x)),
    ("F.rms_norm", lambda f, x: f(x, [3], eps=1e-5)),
]:
    of_rows(
        name,
        lambda *row: row[0] / mp.sqrt(norm(*row) ** 2 / 3 + 1e-5),
        call,
        is_algebraic=True,
        terms=_norm_terms(1e-5),
    )
of_rows(
    "normalize",
    lambda *row: row[0] / max(norm(*row), 1e-12),
    lambda f, x: f(x),
    terms=_norm_terms(1e-24),
    excepts=_is_too_long,
)

LEFT_OUT = {
    "It moves or picks elements, and computes none": """
        append array array_split asarray as_op as_ops astype atleast_1d atleast_2d atleast_3d
        axes_with_order broadcast broadcast_arrays broadcast_to cast cast_axes cast_role
        column_stack concat concat_along_axis concatenate copy diag diagflat diagonal dstack
        expand_dims flatten flatten_at flip fliplr flipud from_dlpack hstack imag lookuptable
        map_roles matrix_transpose max_pool merge_axes meshgrid moveaxis pad permute_dims positional
        put ravel rename repeat reshape roll rot90 segment_max segment_min select slice_along_axis
        sort split split_axis squeeze stack stop_gradient swapaxes take take_along_axis tensor
        tensor_slice tile top_k transpose tril triu unflatten unique unique_all unique_counts
        unique_inverse unique_values unstack value_of vstack where
    """,
    "It gives truth values, integers or facts about types": """
        all allclose any argmax argmin argsort argwhere array_equal batch_size bitwise_and
        bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
        broadcast_shapes can_cast count_nonzero digitize equal finfo flatnonzero greater
        greater_equal histogram iinfo indices invert isclose iscomplexobj isdtype isfinite isin
        isinf isnan isneginf isposinf issubdtype left_shift less less_equal logical_and logical_not
        logical_or logical_xor ndim nonzero not_equal one_hot promote_types result_type right_shift
        searchsorted shape signbit size tensor_size tril_indices triu_indices unravel_index
    """,
    "It makes a tensor from no other": """
        arange constant empty empty_like eye full full_like geomspace identity linspace logspace
        ones ones_like persistent_tensor placeholder temporary tri variable zeros zeros_like
    """,
    "It is random": "categorical dropout key normal seed split_key uniform",
    "It is a transform, an effect or a setting": """
        Lop Rop assign autocast callback clear_caches computation cond custom_gradient custom_jvp
        default_transformer deriv disable_jit doall fill fisher_diag fvp gnvp grad hessian hvp
        jacobian jit jvp make_axes make_axis metadata name_scope remat scan sequential set_item
        slice_axis to_networkx vjp vmap while_loop with_op_metadata
    """,
    "It is sums and products in the operands' dtype, whose terms and partial results must fit": """
        attention avg_pool bincount conv convolution convolve corrcoef correlate cov cross ctc
        cumprod cumsum cumulative_prod cumulative_sum deconvolution diff dot einsum gradient inner
        interp kron matmul outer percentile polyval pooling prod quantile scatter_add segment_sum
        tensordot trace trapezoid vander vdot vecdot
    """,
    "Its legacy definition caps the logarithms": """
        cross_entropy_binary cross_entropy_binary_inner cross_entropy_multi
    """,
    "It is `floor_divide` and `remainder`": "divmod",
    "Its result depends on the format, and test_elementwise.py compares its bits": "nextafter",
    "mpmath takes minutes for its slopes here, and test_special.py covers its range": "betaln",
}
