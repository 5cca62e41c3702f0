"""What each public op makes of integers, or why the sweep of their limits leaves it out.

NumPy gives the dtype of a result, and its value if that is a float. Integers and truth values come
from Python's own arithmetic: from a formula here, or from NumPy's function on arrays of objects.
"""

import inspect
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.special

import ngraph as ng
import ngraph.numpy as xp


@dataclass(frozen=True)
class Case:
    """`call(function, *operands)` must give for our function what it gives for `numpy`."""

    call: Callable
    numpy: Callable | None = None
    # On arrays of Python integers, where NumPy's function would not do.
    exact: Callable | None = None
    # Which of two operands may be a Python integer.
    number_at: tuple[int, ...] = ()

    @property
    def arity(self):
        return len(inspect.signature(self.call).parameters) - 1


def _each(formula):
    return formula and np.frompyfunc(formula, len(inspect.signature(formula).parameters), 1)


def _unary(formula=None, numpy=None):
    return Case(lambda f, a: f(a), numpy, _each(formula))


def _binary(formula=None, numpy=None):
    return Case(lambda f, a, b: f(a, b), numpy, _each(formula), (0, 1))


def _real(formula):
    """A function that NumPy lacks, in the dtype of one that it has."""
    return _unary(numpy=lambda a: formula(a.astype(float)).astype(np.exp(a[:0]).dtype))


def _in_float64(formula):
    return _unary(numpy=lambda a: formula(a.astype(float)))


def _power(a, b):
    """Only the lowest 64 bits count, and a negative power truncates."""
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


def _fmod(a, b):
    return b and (abs(a) % abs(b)) * (-1 if a < 0 else 1)


def _square(a):
    return a.reshape(8, 8)


def _all(names, case):
    return dict.fromkeys(names.split(), case)


_PLAIN, _PAIR = Case(lambda f, a: f(a)), Case(lambda f, a, b: f(a, b))
_MATRIX, _JOINED = Case(lambda f, a: f(_square(a))), Case(lambda f, a, b: f([a, b]))
_ORDER = np.arange(64)[::-1]
_SEGMENTS = np.arange(64) // 16


def _by_segment(reduce):
    return Case(
        lambda f, a: f(a, _SEGMENTS, 4),
        lambda a, ids, n: reduce.reduce(a.reshape(n, -1), 1, a.dtype),
    )


def _clip_in_own_dtype(a, low, high):
    """As the array API has it."""
    result = np.clip(a, low, high)
    return result if result.dtype.kind == "f" else result.astype(a.dtype)


def _put(a, axis, places, values):
    result = a.copy()
    result[places] = values
    return result


CASES = {
    **_all(
        "add subtract multiply equal not_equal less less_equal greater greater_equal maximum "
        "minimum fmax fmin bitwise_and bitwise_or bitwise_xor divide true_divide arctan2 atan2 "
        "copysign heaviside hypot logaddexp logaddexp2 nextafter",
        _binary(),
    ),
    **_all("floor_divide floordivide", _binary(lambda a, b: b and a // b, np.floor_divide)),
    **_all("mod remainder", _binary(lambda a, b: b and a % b)),
    **_all("pow power", _binary(_power)),
    **_all("left_shift bitwise_left_shift", _binary(lambda a, b: a << b if 0 <= b < 64 else 0)),
    **_all(
        "right_shift bitwise_right_shift", _binary(lambda a, b: a >> (b if 0 <= b < 64 else 64))
    ),
    "fmod": _binary(_fmod),
    "divmod": replace(_binary(lambda a, b: b and a // b), call=lambda f, a, b: f(a, b)[0]),
    "logical_and": _binary(lambda a, b: bool(a and b)),
    "logical_or": _binary(lambda a, b: bool(a or b)),
    "logical_xor": _binary(lambda a, b: bool(a) != bool(b)),
    "isclose": _binary(lambda a, b: abs(a - b) <= 1e-8 + 1e-5 * abs(b)),
    "allclose": Case(_PAIR.call, exact=lambda a, b: all(abs(a - b) <= 1e-8 + 1e-5 * abs(b))),
    "where": Case(lambda f, a, b: f(_ORDER % 3 > 0, a, b), number_at=(0, 1)),
    "select": Case(
        lambda f, a, b: f([_ORDER % 3 > 0], [a], b),
        lambda conditions, choices, default: np.where(*conditions, *choices, default),
        number_at=(0, 1),
    ),
    "ng.clip": Case(lambda f, a, b: f(a, b, None), exact=np.maximum, number_at=(1,)),
    "xp.clip": Case(
        lambda f, a, b: f(a, None, b),
        _clip_in_own_dtype,
        lambda a, b: np.maximum(np.minimum(a, b), a.min()),
        number_at=(1,),
    ),
    "ptp": Case(_PLAIN.call, exact=lambda a: max(a) - min(a)),
    **_all("xp.round around", Case(lambda f, a: f(a, -1), exact=_each(lambda a: round(a, -1)))),
    "isin": Case(_PAIR.call, number_at=(0, 1)),
    # The limits are listed in rising order, and the first operand repeats each.
    "searchsorted": Case(_PAIR.call, number_at=(1,)),
    "digitize": Case(
        lambda f, a, b: f(b, a), exact=lambda a, b: np.searchsorted(a, b, "right"), number_at=(1,)
    ),
    **_all("array_equal append dot matmul inner vdot", _PAIR),
    "vecdot": Case(_PAIR.call, exact=np.dot),
    **_all("outer kron convolve", Case(lambda f, a, b: f(a[::8], b[:8]))),
    "correlate": Case(lambda f, a, b: f(a[::8], b[:8])),
    "cross": Case(lambda f, a, b: f(a[::24], b[5:8])),
    "polyval": Case(lambda f, a, b: f(a[::24], b)),
    "tensordot": Case(lambda f, a, b: f(a, b, 1)),
    "einsum": Case(lambda f, a, b: f("i,i->i", a, b)),
    **_all("concat concatenate stack hstack vstack dstack column_stack", _JOINED),
    **_all(
        "abs absolute negative positive sign square bitwise_invert bitwise_not invert acos acosh "
        "arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh cbrt cos cosh deg2rad "
        "degrees exp exp2 expm1 fabs log log10 log1p log2 rad2deg radians rint sin sinh sqrt tan "
        "tanh angle",
        _unary(),
    ),
    **_all("ceil floor trunc ng.round conj conjugate real nan_to_num", _unary(lambda a: a)),
    **_all("isnan isinf isneginf isposinf imag", _unary(lambda a: 0)),
    "isfinite": _unary(lambda a: True),
    "signbit": _unary(lambda a: a < 0),
    "logical_not": _unary(lambda a: not a),
    "relu": _unary(numpy=lambda a: np.maximum(a, 0)),
    "reciprocal": _in_float64(np.reciprocal),
    "erf": _real(np.vectorize(math.erf)),
    "rsqrt": _real(lambda a: 1 / np.sqrt(a)),
    "sigmoid": _real(scipy.special.expit),
    "softplus": _real(lambda a: np.logaddexp(a, 0)),
    "log_sigmoid": _in_float64(scipy.special.log_expit),
    "silu": _in_float64(lambda a: a * scipy.special.expit(a)),
    "gelu": _in_float64(lambda a: a * scipy.special.ndtr(a)),
    "safelog": _in_float64(lambda a: np.maximum(np.log(a + math.exp(-50)), -50)),
    **_all("norm L2_norm", _in_float64(np.linalg.norm)),
    "L1_norm": _in_float64(lambda a: abs(a).sum()),
    "squared_L2": _in_float64(lambda a: a @ a),
    "variance": _in_float64(np.var),
    "logsumexp": _in_float64(scipy.special.logsumexp),
    **_all(
        "all any amax amin max min nanmax nanmin argmax argmin count_nonzero sum nansum cumsum "
        "cumulative_sum diff std var nanstd nanvar sort flip ravel copy array asarray atleast_1d "
        "atleast_2d atleast_3d ones_like zeros_like squeeze diagflat",
        _PLAIN,
    ),
    # Without the least value, whose sum with the greatest is all rounding.
    **_all("mean nanmean average median", Case(lambda f, a: f(a[16:]))),
    "quantile": Case(lambda f, a: f(a, 0.9, method="lower")),
    "percentile": Case(lambda f, a: f(a, 90, method="higher")),
    **_all("prod cumprod cumulative_prod", Case(lambda f, a: f(a[:30:-5]))),
    "vander": Case(lambda f, a: f(a, 3)),
    "argsort": Case(lambda f, a: f(a[::-1]), lambda a: np.argsort(a, stable=True)),
    "top_k": Case(lambda f, a: f(a, 20)[0], lambda a, k: [np.sort(a)[::-1][:k]]),
    **_all("unique unique_values", Case(lambda f, a: f(a, size=8), lambda a, size: np.unique(a))),
    **_all(
        "unique_all unique_counts unique_inverse",
        Case(lambda f, a: f(a, size=8)[0], lambda a, size: [np.unique(a)]),
    ),
    "nonzero": Case(lambda f, a: f(a, size=56)[0], lambda a, size: np.nonzero(a)),
    "flatnonzero": Case(lambda f, a: f(a, size=56), lambda a, size: np.flatnonzero(a)),
    "argwhere": Case(lambda f, a: f(a, size=56), lambda a, size: np.argwhere(a)),
    "segment_sum": _by_segment(np.add),
    "segment_max": _by_segment(np.maximum),
    "segment_min": _by_segment(np.minimum),
    **_all(
        "diag diagonal trace tril triu fliplr flipud rot90 transpose permute_dims matrix_transpose",
        _MATRIX,
    ),
    **_all("swapaxes moveaxis", Case(lambda f, a: f(_square(a), 0, 1))),
    **_all("roll tile repeat", Case(lambda f, a: f(a, 3))),
    **_all("split array_split", Case(lambda f, a: f(a, 2)[1])),
    **_all("reshape broadcast_to", Case(lambda f, a: f(a, (1, 64)))),
    "unstack": Case(lambda f, a: f(_square(a))[7]),
    "expand_dims": Case(lambda f, a: f(a, 0)),
    **_all("broadcast_arrays meshgrid", Case(lambda f, a: f(a, _ORDER[:1])[0])),
    "take_along_axis": Case(lambda f, a: f(a, _ORDER, 0)),
    "xp.take": Case(lambda f, a: f(a, _ORDER)),
    "ng.take": Case(lambda f, a: f(a, 0, _ORDER), lambda a, axis, places: a[places]),
    "put": Case(lambda f, a, b: f(a, 0, _ORDER[:1], _first(b)), _put, number_at=(1,)),
    "ng.pad": Case(lambda f, a: f(a, 1)),
    "xp.pad": Case(
        lambda f, a, b: f(a, 1, constant_values=_first(b)),
        exact=lambda a, b: np.array([_first(b), *a, _first(b)], object),
        number_at=(1,),
    ),
    "full_like": Case(lambda f, a, b: f(a, b), exact=lambda a, b: a * 0 + b, number_at=(1,)),
    "full": Case(lambda f, a, b: f(64, b, a.dtype), exact=lambda a, b: a * 0 + b, number_at=(1,)),
    **_all(
        "cast astype",
        Case(lambda f, a, b: f(b, a.dtype), lambda b, dtype: b.astype(dtype), lambda a, b: b),
    ),
    **_all("as_op positional stop_gradient value_of flatten", _unary(numpy=lambda a: a)),
}


def _first(b):
    return b if np.ndim(b) == 0 else b[0]


# Each operator, and the function that it stands for.
OPERATORS = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply",
    operator.truediv: "divide", operator.floordiv: "floor_divide", operator.mod: "mod",
    divmod: "divmod", operator.pow: "power", operator.matmul: "matmul",
    operator.and_: "bitwise_and", operator.or_: "bitwise_or", operator.xor: "bitwise_xor",
    operator.lshift: "left_shift", operator.rshift: "right_shift", operator.eq: "equal",
    operator.ne: "not_equal", operator.lt: "less", operator.le: "less_equal",
    operator.gt: "greater", operator.ge: "greater_equal", operator.neg: "negative",
    operator.pos: "positive", operator.abs: "absolute", operator.invert: "invert",
}  # fmt: skip

EXEMPT = {
    "makes no op": "autocast clear_caches computation default_transformer disable_jit make_axes "
    "make_axis metadata name_scope slice_axis to_networkx with_op_metadata load save seed "
    "broadcast_shapes can_cast finfo iinfo iscomplexobj isdtype issubdtype ndim promote_types "
    "result_type shape size",
    "transforms functions or graphs, and computes nothing itself": "Lop Rop callback cond "
    "custom_gradient custom_jvp deriv doall fisher_diag fvp gnvp grad hessian hvp jacobian jit jvp "
    "remat scan sequential vjp vmap while_loop as_ops",
    "stores values: see test_python_numbers.py": "assign constant fill persistent_tensor "
    "placeholder set_item temporary tensor variable from_dlpack",
    "draws at random: see test_draws.py": "bernoulli beta categorical dropout exponential gamma "
    "key normal permutation poisson randint split_key truncated_normal uniform",
    "takes integers as lengths or positions, which cannot reach their dtype's limits": "arange "
    "batch_size bincount empty empty_like eye identity indices lookuptable one_hot ones "
    "scatter_add tensor_size tri tril_indices triu_indices unravel_index zeros",
    "only relabels or moves named axes": "axes_with_order broadcast cast_axes cast_role "
    "concat_along_axis flatten_at map_roles merge_axes rename slice_along_axis split_axis "
    "tensor_slice unflatten",
    "is a formula on floats, which are too coarse at the limits for a reference": "attention "
    "avg_pool conv convolution corrcoef cov cross_entropy_binary cross_entropy_binary_inner "
    "cross_entropy_multi ctc deconvolution geomspace gradient histogram interp layer_norm linspace "
    "log_softmax logspace max_pool pooling rms_norm sinc softmax softmax_cross_entropy trapezoid",
}


def public_functions():
    """Each function of the two namespaces, as "ng.add" or "xp.add"."""
    lazy = *ng._FROM_NUMPY, *ng._DRAWS, "load", "save"
    found = {f"ng.{name}": getattr(ng, name) for name in (*dir(ng), *lazy)}
    found |= {f"xp.{name}": getattr(xp, name) for name in dir(xp)}
    return {
        name: f
        for name, f in found.items()
        if name[3] != "_" and callable(f) and not inspect.isclass(f)
    }


def case_of(name):
    case = CASES.get(name) or CASES.get(name[3:])
    return case and replace(case, numpy=case.numpy or getattr(np, name[3:]))
