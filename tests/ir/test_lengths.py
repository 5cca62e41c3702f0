"""Arithmetic on open lengths is Python's arithmetic, for every value."""

import itertools
import json
import operator
import random

import pytest

from ngraph.ir import polynomials
from ngraph.ir.lengths import Length, at_most, symbol, value_of

N, T = symbol(0, 2, 8), symbol(1, 2, 128)
VALUES = list(itertools.product([2, 3, 4, 7, 16, 33], repeat=2))
OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]


def formula(rng, depth):
    if not depth:
        number = rng.randint(-9, 9)
        return rng.choice([lambda n, t: n, lambda n, t: t, lambda n, t: number])
    function, left, right = rng.choice(OPERATORS), formula(rng, depth - 1), formula(rng, depth - 1)
    if function in OPERATORS[3:]:
        divisor = rng.choice([-3, 2, 3, 4, 8])
        right = rng.choice([lambda n, t: divisor] * 3 + [lambda n, t: n, lambda n, t: t + 1])
    return lambda n, t: function(left(n, t), right(n, t))


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_have_pythons_values_and_only_true_bounds(seed):
    rng, shown = random.Random(seed), 0
    for _ in range(150):
        f = formula(rng, rng.randint(1, 3))
        expected = [f(*values) for values in VALUES]

        assert [value_of(f(N, T), values) for values in VALUES] == expected
        if at_most(0, f(N, T)):
            shown += 1
            assert min(expected) >= 0
    assert shown > 30


def test_equal_formulas_are_one_expression():
    assert (N * T * 12) // 4 // T == 3 * N
    assert -(-T // 8) == (T + 7) // 8
    assert (T // 2 + 1) // 2 == (T + 2) // 4
    assert (N * T - N) // (T - 1) == N
    assert 2 * T % 2 == 0
    assert T != 128


def test_bounds_see_through_quotients():
    assert at_most(2 * (T // 2), T)
    assert at_most(T, 8 * -(-T // 8))
    assert at_most(T + 1, N * T)
    assert not at_most(T, 2 * (T // 2))
    assert not at_most(N, T)


def test_a_length_survives_json():
    length = (N * T + 3) // (T // 2) - 5

    assert Length(polynomials.from_lists(json.loads(json.dumps(length.terms)))) == length
