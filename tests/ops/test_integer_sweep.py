"""Every public op on every pair of integer dtypes, and on Python's integers, at their limits."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from tests.ops.integer_table import CASES, EXEMPT, OPERATORS, case_of, public_functions

DTYPES = [np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu"]
QUICK = "int8", "uint64"
EACH_DTYPE = [
    pytest.param(x, id=x.name, marks=() if x.name in QUICK else pytest.mark.slow) for x in DTYPES
]


def limits(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    others = [low, low + 1, -1] if low else [3, high // 2, high // 2 + 1]
    return np.array(sorted([*others, 0, 1, 2, high - 1, high]), dtype)


def left(dtype):
    return np.repeat(limits(dtype), 8)


def right(dtype):
    return np.tile(limits(dtype), 8)


@functools.cache
def swept(arity):
    """The name, function and case of all that take this many operands, without aliases."""
    found = {f: (name, f, case_of(name)) for name, f in public_functions().items()}
    found |= {
        f: (f"operator {f.__name__}", f, case_of(f"xp.{own}")) for f, own in OPERATORS.items()
    }
    return [entry for entry in found.values() if entry[2] and entry[2].arity == arity]


def by_numpy(case, *operands):
    with np.errstate(all="ignore"):
        return np.asarray(case.call(case.numpy, *operands))


def numpy_dtype(case, *operands):
    """None where NumPy has no such function, as for the bits of uint64 and int64."""
    try:
        harmless = [1 if isinstance(x, int) else np.arange(1, 65, dtype=x.dtype) for x in operands]
        return by_numpy(case, *harmless).dtype
    except TypeError:
        return None


def fits(number, dtype):
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def wrapped(number, dtype):
    return (number - np.iinfo(dtype).min) % 2 ** (8 * dtype.itemsize) + np.iinfo(dtype).min


def check(name, case, operands, found):
    label = f"{name} of {[x if isinstance(x, int) else x.dtype.name for x in operands]}"
    dtype = numpy_dtype(case, *operands)
    assert found.dtype == dtype, label
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            reals = [dtype.type(float(x)) if isinstance(x, int) else x for x in operands]
        tolerances = {"rtol": 64 * np.finfo(dtype).eps, "atol": np.finfo(dtype).tiny}
        assert_allclose(found, by_numpy(case, *reals), **tolerances, err_msg=label)
        return
    objects = [np.array(x, object) for x in operands]
    exact = np.asarray(case.exact(*objects) if case.exact else by_numpy(case, *objects), object)
    assert found.shape == exact.shape, label
    expected = [int(x) for x in exact.flat]
    # A result may wrap, but a Python integer must not have done so on its way in.
    if dtype.kind != "b" and all(fits(x, dtype) for x in operands if isinstance(x, int)):
        expected = [wrapped(x, dtype) for x in expected]
    assert found.ravel().tolist() == expected, label


def test_each_public_function_has_a_reference_or_a_reason():
    names, exempt = public_functions(), " ".join(EXEMPT.values()).split()
    assert [name for name in names if bool(case_of(name)) == (name[3:] in exempt)] == []
    assert {*CASES, *exempt} <= {*names, *(name[3:] for name in names)}


@pytest.mark.parametrize("dtype", EACH_DTYPE)
def test_one_operand(default, dtype):
    a = left(dtype)
    results = ng.jit(lambda a: [case.call(f, a) for _, f, case in swept(1)])(a)
    for (name, _, case), found in zip(swept(1), results, strict=True):
        check(name, case, [a], found)


@pytest.mark.parametrize("dtype", EACH_DTYPE)
def test_pairs_of_dtypes(default, dtype):
    # Each pair comes once, but in both orders if no dtype holds both.
    partners = DTYPES[::2] + DTYPES[-1:] if dtype == np.uint64 else DTYPES[DTYPES.index(dtype) :]
    a, others, made = left(dtype), list(map(right, partners)), []

    @ng.jit
    def everything(x, ys):
        results = []
        for (name, f, case), (y, b) in itertools.product(swept(2), zip(ys, others)):
            if numpy_dtype(case, a, b) is None:
                with pytest.raises(ValueError, match="takes integers"):
                    case.call(f, x, y)
            else:
                made.append((name, case, [a, b]))
                results.append(case.call(f, x, y))
        return results

    for found, entry in zip(everything(a, others), made, strict=True):
        check(*entry, found)


def placed(tensor, number, position):
    return [tensor, number] if position else [number, tensor]


def with_numbers(a):
    """Each function and position for a Python integer, and whether that may be refused there."""
    for name, f, case in swept(2):
        only_searches = name in ("xp.searchsorted", "xp.digitize")
        for position in case.number_at:
            keeps_dtype = numpy_dtype(case, *placed(a, 1, position)) == a.dtype
            yield name, f, case, position, keeps_dtype and not only_searches


@pytest.mark.parametrize("dtype", EACH_DTYPE)
def test_constant_python_integers(default, dtype):
    a, made = left(dtype), []
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    @ng.jit
    def everything(x):
        results = []
        for name, f, case, position, may_refuse in with_numbers(a):
            for number in [low - 1, high, high + 1] if position else [low, high + 1]:
                try:
                    results.append(case.call(f, *placed(x, number, position)))
                except (ValueError, OverflowError):
                    assert may_refuse and not fits(number, dtype), (name, number)
                else:
                    made.append((name, case, placed(a, number, position)))
        return results

    for found, entry in zip(everything(a), made, strict=True):
        check(*entry, found)


@pytest.mark.parametrize("dtype", EACH_DTYPE)
def test_traced_python_integers(default, dtype):
    a = left(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for may_refuse, numbers in (
        (True, [low, 1, high, 2**63 - 1]),
        (False, [-(2**63), low - 1, low, -1, 0, high, high + 1, 2**63 - 1]),
    ):
        entries = [entry[:4] for entry in with_numbers(a) if entry[4] == may_refuse]
        step = ng.jit(
            lambda x, n, entries=entries: [c.call(f, *placed(x, n, at)) for _, f, c, at in entries]
        )
        for number in numbers:
            if fits(number, np.int64) and (fits(number, dtype) or not may_refuse):
                for (name, _, case, at), found in zip(entries, step(a, number), strict=True):
                    check(name, case, placed(a, number, at), found)


@pytest.mark.slow
def test_a_traced_integer_beyond_the_dtype_is_refused_or_right(default):
    a = left(np.uint8)
    for name, f, case, at, may_refuse in with_numbers(a):
        step = ng.jit(lambda x, n, f=f, case=case, at=at: case.call(f, *placed(x, n, at)))
        for number in [-1, 256] * may_refuse:
            try:
                found = step(a, number)
            except ValueError as error:
                assert "does not fit in uint8" in str(error), name
            else:
                check(name, case, placed(a, number, at), found)
