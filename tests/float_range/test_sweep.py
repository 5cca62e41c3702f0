"""Every public float op against mpmath, at the ends of each range and at singular points."""

import functools
import inspect
import itertools

import ml_dtypes
import mpmath as mp
import numpy as np
import pytest

import ngraph as ng
import ngraph.numpy as xp
from ngraph.nn import functional as F
from tests.float_range import exact
from tests.float_range.references import LEFT_OUT, REFERENCES
from tests.marks import slow

DTYPES = ["float16", slow("bfloat16"), "float32", slow("float64")]
ARITIES = [1, 2, 3]
# At a singular point, a difference quotient above this stands for an infinite slope.
STEEP = 1e15


def public_functions():
    found = {
        f"{prefix}.{name}": f
        for prefix, space in {"ng": ng, "xp": xp, "special": ng.special}.items()
        for name, f in vars(space).items()
    }
    found |= {f"linalg.{name}": f for name, f in vars(xp.linalg).items() if name.endswith("norm")}
    for name, f in vars(F).items():
        if "norm" in name or getattr(f, "__module__", "").endswith(".activations"):
            found[f"F.{name}"] = f
    return {label: f for label, f in found.items() if inspect.isfunction(f) and "._" not in label}


def names_of(label):
    return label, label.partition(".")[2]


def cases(arity):
    """Each label with its function and reference. Aliases in one namespace count once."""
    found = {}
    for label, f in public_functions().items():
        for key, reference in REFERENCES.items():
            name, comma, variant = key.partition(",")
            if name in names_of(label) and reference.arity == arity:
                found[f, reference] = label + comma + variant
    return [(label, f, reference) for (f, reference), label in found.items()]


def test_each_public_function_has_a_reference_or_a_reason():
    swept = {key.partition(",")[0] for key in REFERENCES}
    left_out = {name for names in LEFT_OUT.values() for name in names.split()}
    names = [names_of(label) for label in public_functions()]

    assert [own[0] for own in names if (swept | left_out).isdisjoint(own)] == []
    assert (swept | left_out) - set(itertools.chain(*names)) == set()
    assert swept & left_out == set()


@functools.cache
def points(dtype, arity):
    limits = ml_dtypes.finfo(dtype)
    least, tiny, eps, most = (
        float(x) for x in (limits.smallest_subnormal, limits.tiny, limits.eps, limits.max)
    )
    # Their squares are out of range.
    small, large = tiny**0.7, most**0.6
    if arity == 1:
        sizes = [least, tiny / 8, tiny, small, tiny**0.4, eps, 0.03, 0.5, 1 - eps / 2, 1, 1 + eps]
        sizes += [np.pi / 2, 2, 3, 5, 9, 17, 40, 1 / eps, most**0.4, large, most / 2, most, np.inf]
        # Where exp, and its half, overflow, and where it becomes subnormal.
        sizes += [np.log(most) - 0.5, np.log(most) + 0.5, 4 - np.log(tiny)]
        rows = [[0], *([sign * x] for x in sizes for sign in (1, -1))]
    elif arity == 2:
        rows = itertools.product([0, least, -small, small, 1, -3, 17, large, -most, most], repeat=2)
    else:
        shapes = [(-1, 0, 1), (1, 0.5, -0.25), (1, 1, 1)]
        sizes = [8 * least, small, 1, most**0.4, large, most]
        rows = [np.multiply(shape, size) for shape in shapes for size in sizes]
        rows += [(0, 0, 0), (17, 0, 0), (0, 17, 0), (0, -40, -45), (large, 1, small), (0, 0, 1)]
    return np.array(list(rows), np.float64).astype(dtype)


@functools.cache
def expected(reference, dtype):
    """For each point that the op takes: its number, the value, and a slope for each operand."""
    limits, found = ml_dtypes.finfo(dtype), []
    # No cotangent makes a slope below this show.
    least = mp.mpf(float(limits.smallest_subnormal)) / 64
    if reference.is_algebraic or dtype == "float16":
        least /= float(limits.max)
    for n, point in enumerate(points(dtype, reference.arity).astype(float).tolist()):
        if reference.excepts(limits, *point):
            continue
        value, slopes = exact.value_at(reference.exact, point), []
        has_slope = np.isfinite(point).all() and not reference.lacks_slope(limits, *point)
        if has_slope and exact.is_finite(value):
            slopes = [
                exact.slope_at(reference.exact, point, k, value, least) for k in range(len(point))
            ]
        if value is not None:
            found.append((n, point, value, slopes))
    return found


def cotangents(reference, dtype):
    """Ones, and then powers of two that bring each gradient as near to 1 as they can."""
    limits, result = ml_dtypes.finfo(dtype), np.ones((2, len(points(dtype, reference.arity))))
    for n, _, value, slopes in expected(reference, dtype):
        size = max([abs(x) for slope in slopes if slope for x in slope], default=0)
        fits = size and float(limits.tiny) <= abs(value) <= float(limits.max)
        if size and (dtype == "float16" or (reference.is_algebraic and fits)):
            result[1, n] = 2.0 ** np.clip(-int(mp.mag(size)), limits.minexp + 4, limits.maxexp - 4)
    return result.astype(dtype)


def is_between(got, low, high, terms, reference, dtype):
    limits = ml_dtypes.finfo(dtype)
    if low is exact.POLE:
        return not np.isfinite(got)
    if not mp.isfinite(low):
        return got == low or (np.isnan(got) and mp.isnan(low))
    # 16-bit floats are computed in float32, and rounded once or twice.
    error = reference.error if limits.bits > 16 else 1
    slack = error * (float(limits.eps) * max(abs(low), abs(high), terms))
    slack += error * float(limits.smallest_subnormal)
    if np.isinf(got):
        return (high if got > 0 else -low) + slack > float(limits.max)
    return low - slack <= got <= high + slack


def faults(reference, dtype, values, gradients, weights):
    limits = ml_dtypes.finfo(dtype)
    for n, point, value, slopes in expected(reference, dtype):
        terms = (
            reference.terms(limits, *map(mp.mpf, point)) if reference.terms and slopes else (0, 0)
        )
        if not is_between(float(values[n]), value, value, terms[0], reference, dtype):
            yield f"at {point} is {values[n]}, not {mp.nstr(value, 9)}"
        if np.isinf(point[0]) and exact.is_finite(value) and np.isnan(float(gradients[0][0][n])):
            yield f"at {point} has a slope of NaN"
        for (k, slope), turn in itertools.product(enumerate(slopes), range(2)):
            weight, got = float(weights[turn, n]), float(gradients[turn][k][n])
            if slope is None or (turn and weight == 1):
                continue
            low, high = sorted(weight * x for x in slope)
            if high - low > 1e-6 * max(abs(low), abs(high)):
                # At a kink, any slope between the two sides will do, and so will 0.
                low, high = min(low, 0), max(high, 0)
                if np.isinf(got) and (high if got > 0 else -low) > weight * STEEP:
                    continue
            if not is_between(got, low, high, weight * terms[1], reference, dtype):
                yield f"at {point}, slope {k} times {weight} is {got}, not {mp.nstr(high, 9)}"


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("arity", ARITIES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_values_and_gradients_follow_mpmath(default, dtype, arity):
    chosen = cases(arity)
    references = list(dict.fromkeys(reference for *_, reference in chosen))

    @ng.jit
    def compute(operands, weights):
        results = []
        for _, f, reference in chosen:
            y = reference.call(f, *operands) if reference.call else f(*operands)
            results.append((y, ng.vjp(y, operands, weights[references.index(reference)])))
        return results

    weights = {reference: cotangents(reference, dtype) for reference in references}
    operands = list(points(dtype, arity).T)
    turns = [compute(operands, [x[turn] for x in weights.values()]) for turn in range(2)]

    found = []
    for (label, _, reference), (values, first), (_, second) in zip(chosen, *turns):
        assert {x.dtype.name for x in (values, *first)} == {dtype}, label
        own = faults(reference, dtype, values, (first, second), weights[reference])
        found += [f"{label} {fault}" for fault in own]
    assert not found, "\n".join(found)
