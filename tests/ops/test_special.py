"""`ng.special` against mpmath over each whole domain, and against SciPy at special values."""

import functools

import ml_dtypes
import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import special

FLOATS = [np.float32, np.float64]


def _ndtr(x):
    return mp.ncdf(x) if abs(x) < 1e8 else (x > 0) + mp.npdf(x) / -x * (1 - x**-2)


def _log_ndtr(x):
    return mp.log(_ndtr(x)) if x < 0 else mp.log1p(-_ndtr(-x))


def _ndtri(p):
    if p > 0.5:
        return -_ndtri(1 - p)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), scipy.special.ndtri(float(p)))


def _betaln(a, b):
    with mp.extraprec(max(mp.mag(a), mp.mag(b), 0)):
        return (mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)).real


def _trigamma(x):
    return mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x)


EXACT = {
    "gammaln": lambda x: mp.loggamma(x).real,
    "digamma": mp.digamma,
    "trigamma": _trigamma,
    "betaln": _betaln,
    "erf": mp.erf,
    "erfc": lambda x: 2 * _ndtr(-x * mp.sqrt(2)),
    "erfinv": mp.erfinv,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "ndtri": _ndtri,
    "logit": lambda p: mp.log(p / (1 - p)),
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
}
OURS = {name: getattr(special, name, functools.partial(special.polygamma, 1)) for name in EXACT}

# The function, its domains, and the greatest error in epsilons. That is relative to the result,
# or to the last number if that is larger, as beside zeros that the formula does not factor out.
BOUNDS = [
    ("gammaln", "positive", 6, 0),
    ("gammaln", "negative", 40, 1),
    ("digamma", "positive", 4, 0),
    ("digamma", "negative", 40, 1),
    ("trigamma", "positive", 4, 0),
    ("trigamma", "negative", 6, 0),
    ("betaln", "positive positive", 8, 1),
    ("betaln", "negative positive", 40, 1),
    ("betaln", "negative negative", 40, 1),
    ("erf", "real", 3, 0),
    ("erfc", "real", 5, 0),
    ("erfinv", "signed_unit", 3, 0),
    ("ndtr", "real", 5, 0),
    ("log_ndtr", "real", 5, 0),
    ("ndtri", "unit", 4, 0),
    ("logit", "unit", 2, 0),
    ("expit", "real", 3, 0),
    ("xlogy", "real positive", 3, 0),
    ("xlog1py", "real positive", 3, 0),
    ("i0e", "real", 6, 0),
    ("i1e", "real", 6, 0),
]


def points(domain, dtype, count, rng):
    """Points of all sizes, with many of moderate size and many beside zeros and ends."""
    limits = np.finfo(dtype)

    def sizes(low, high):
        return np.exp(rng.uniform(np.log(float(low)), np.log(float(high)), count))

    signs, small = rng.choice([-1, 1], count), sizes(limits.eps, 0.5)
    if domain.endswith("unit"):
        parts = [sizes(limits.smallest_subnormal, 1), rng.random(count), 1 - small]
        parts.append(0.5 + signs * small)
    elif domain == "negative":
        parts = [sizes(limits.tiny, 1), sizes(1, 0.01 / limits.eps), rng.uniform(0, 8, count)]
        parts.append(rng.integers(1, 9, count) + signs * sizes(8 * limits.eps, 0.5))
    else:
        parts = [sizes(limits.tiny, limits.max), rng.uniform(0, 4, count), sizes(1, 50)]
        parts.append(rng.choice([1, 1.4616321449683623, 2, 2.5], count) + signs * small)
    x = rng.permutation(np.concatenate(parts)).astype(dtype)
    if domain == "negative":
        return -np.where(x % 1 == 0, x + 0.25, x)
    return x * rng.choice([-1, 1], x.size).astype(dtype) if domain in ("real", "signed_unit") else x


@functools.cache
def cases(dtype, count):
    rng, found = np.random.default_rng(0), []
    for name, domains, *_ in BOUNDS:
        args = [points(domain, dtype, count, rng) for domain in domains.split()]
        if name == "betaln":
            args = [x[(args[0] % 1 + args[1] % 1) % 1 != 0] for x in args]
        with mp.workdps(40):
            found.append((args, [EXACT[name](*map(mp.mpf, map(float, x))) for x in zip(*args)]))
    return found


def greatest_errors(dtype, count):
    limits, arguments = np.finfo(dtype), [args for args, _ in cases(dtype, count)]
    results = ng.jit(lambda xs: [OURS[row[0]](*x) for row, x in zip(BOUNDS, xs)])(arguments)
    for (*_, floor), (_, exact), result in zip(BOUNDS, cases(dtype, count), results):
        assert result.dtype == dtype
        errors = [
            abs(got - wanted) / max(abs(wanted), floor, float(limits.tiny))
            if abs(wanted) <= float(limits.max)
            else float(got != mp.sign(wanted) * mp.inf)
            for got, wanted in zip(result.tolist(), exact)
        ]
        yield np.max(np.array(errors, float)) / float(limits.eps)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("count", [8, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_errors_are_within_the_stated_bounds(default, dtype, count):
    errors = zip(BOUNDS, greatest_errors(dtype, count))
    assert {row: error for row, error in errors if not error <= row[2]} == {}


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_are_those_of_scipy(default, dtype):
    x = np.array([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2, -2, -3, 2.5, np.inf, -np.inf, np.nan], dtype)
    arguments = dict.fromkeys(special.__all__, (x,))
    arguments |= dict.fromkeys(["xlogy", "xlog1py"], (x[:, None], x))
    arguments["betaln"] = (x[:-3, None], x[:-1])
    del arguments["polygamma"]
    got = ng.jit(lambda xs: {name: getattr(special, name)(*xs[name]) for name in xs})(arguments)
    for name, args in arguments.items():
        wanted, eps = getattr(scipy.special, name)(*args), np.finfo(dtype).eps
        atol = 8 * eps * (name == "betaln")
        assert_allclose(got[name], wanted, rtol=32 * eps, atol=atol, err_msg=name, strict=True)


@pytest.mark.parametrize("n", [0, 1, 2, 5, 20])
def test_polygamma_of_each_order(n):
    x = np.array([-2.3, -1, 0, 1e-3, 0.7, 3, 11, 40, 1e9, np.inf])
    assert_allclose(special.polygamma(n, x), scipy.special.polygamma(n, x), rtol=1e-13)


@pytest.mark.parametrize("n", [-1, 21, 1.5, np.arange(2)])
def test_a_bad_order_is_refused(n):
    with pytest.raises(ValueError, match="order of polygamma"):
        special.polygamma(n, 1.0)


SLOPES_AT = {
    "gammaln": [-7.3, -0.2, 1e-9, 1, 2, 30, 1e12],
    "erfc": [-20, -1, 0.1, 3, 25],
    "ndtr": [-35, -1.5, 0.1, 35],
    "log_ndtr": [-1e7, -200, -3.01, -2.99, 0, 2, 30],
    "erfinv": [-1 + 1e-15, -0.5, 1e-9, 0.999],
    "ndtri": [1e-90, 1e-5, 0.4, 1 - 1e-12],
    "logit": [1e-50, 0.3, 1 - 1e-12],
    "expit": [-200, 0.5, 200],
    "i0e": [-1e9, -3, 1e-9, 21.9, 22.1, 500],
    "i1e": [-1e9, -3, 1e-9, 21.9, 22.1, 500],
}


def three_derivatives(f, x):
    """By turns in reverse and in forward mode."""
    first = ng.deriv(f(x), x, ng.ones_like(x))
    second = ng.jvp(first, x, ng.ones_like(x))
    return [first, second, ng.deriv(second, x, ng.ones_like(x))]


def exact_derivatives(f, at):
    step = mp.mpf(min(abs(at), abs(1 - abs(at))) or 1) * 1e-20
    with mp.workdps(330 if at in (-20, 35, 200) else 50):
        return [float(mp.diff(f, at, n, h=step)) for n in (1, 2, 3)]


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", SLOPES_AT)
def test_three_derivatives_keep_their_digits_in_the_tails(run, name):
    at = SLOPES_AT[name]
    x = ng.placeholder({"N": len(at)}, np.float64)
    wanted = np.transpose([exact_derivatives(EXACT[name], point) for point in at])
    assert_allclose(run(three_derivatives(OURS[name], x), {x: at}), wanted, rtol=1e-11)


@pytest.mark.parametrize(("a", "b"), [(1e15, 2.5), (3, 1e-12), (0.1, 1e9), (7, 5), (-2.3, 0.7)])
@pytest.mark.slow
def test_derivatives_of_betaln_do_not_cancel(a, b):
    got = three_derivatives(lambda x: special.betaln(x, b), ng.numpy.asarray([a], float))
    assert_allclose(np.ravel(got), exact_derivatives(lambda x: _betaln(x, b), a), rtol=1e-13)
    mixed = ng.hessian(lambda x: special.betaln(x[0], x[1]))(np.array([a, b], float))
    assert_allclose([mixed[0, 1], mixed[1, 0]], -scipy.special.polygamma(1, a + b), rtol=1e-13)


def test_derivatives_at_zero():
    zero = ng.numpy.zeros(1)
    # At a kink, a derivative is the mean of its two sides.
    assert_allclose(np.ravel(three_derivatives(special.i0e, zero)), [0, 1.5, 0])
    assert_allclose(np.ravel(three_derivatives(special.i1e, zero)), [0.5, 0, 1.875])
    root = np.sqrt(np.pi)
    assert_allclose(np.ravel(three_derivatives(special.erfinv, zero)), [root / 2, 0, root**3 / 4])
    assert_array_equal(np.ravel(three_derivatives(lambda y: special.xlogy(0, y), zero)), 0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_rounded_once(dtype):
    x = np.linspace(0.05, 0.95, 19).astype(dtype)
    for name in ("gammaln", "digamma", "erfc", "ndtri", "log_ndtr", "i1e"):
        wanted = getattr(scipy.special, name)(x.astype(float)).astype(dtype)
        assert_array_equal(np.asarray(OURS[name](x)), wanted, err_msg=name, strict=True)


def test_gammaln_of_integers_under_vmap_gives_log_factorials(default):
    got = ng.jit(ng.vmap(special.gammaln))(np.arange(1, 7))
    assert_allclose(got, np.log([1, 1, 2, 6, 24, 120]), rtol=1e-15)
