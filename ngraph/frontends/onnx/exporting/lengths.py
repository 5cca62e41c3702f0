"""Leaving lengths open, though those of the tensor IR are fixed.

A model is specialized at several lengths, and each constant that differs between the variants is
replaced by a formula, which further variants confirm.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ngraph.frontends.onnx.exporting.builder import Builder
from ngraph.frontends.onnx.exporting.specialization import Variant
from ngraph.util.dtypes import INT64, Array

Variants = dict[tuple[int, ...], Variant]
Make = Callable[[Sequence[int]], Variant]

# They find what a slice cuts off, and being even, what a division rounds.
_CHECKED_LENGTHS = (2, 6, 14, 30, 62, 126, 254, 510, 1022, 4094, 16382, 131070, 1048574)


def _primes(least: int, taken: set[int]) -> Iterator[int]:
    """Such lengths meet no other by chance."""
    return (n for n in itertools.count(least) if n not in taken and all(n % k for k in range(2, n)))


class _Polynomial:
    """A polynomial with whole factors, in which each length appears at most once a term."""

    def __init__(self, corners: Sequence[Array], pairs: Sequence[tuple[int, int]]) -> None:
        self._dtype = corners[0].dtype
        if not all(np.isfinite(x).all() and (x == np.floor(x)).all() for x in corners):
            raise ValueError("a constant in it depends on the length")
        factors = np.frompyfunc(int, 1, 1)(
            np.reshape(corners, (2,) * len(pairs) + corners[0].shape)
        )
        for dim, (near, far) in enumerate(pairs):
            low, high = np.split(factors, 2, dim)
            slope = (high - low) // (far - near)
            factors = np.concatenate([low - slope * near, slope], dim)
        # By whether each length is a factor.
        self._terms = {
            powers: np.asarray(factors[powers], INT64) for powers in np.ndindex((2,) * len(pairs))
        }

    def at(self, lengths: Sequence[int]) -> Array:
        terms = (x * np.prod(np.power(lengths, powers)) for powers, x in self._terms.items())
        return np.asarray(sum(terms)).astype(self._dtype)

    def write(self, b: Builder, name: str, lengths: Sequence[str]) -> None:
        terms = []
        for powers, factor in self._terms.items():
            if factor.any():
                terms.append(b.constant(factor))
                for length in itertools.compress(lengths, powers):
                    terms[-1] = b("Mul", terms[-1], length)
        while len(terms) > 1:
            terms.append(b("Add", terms.pop(), terms.pop()))
        b.rename(b.cast(terms[0], INT64, self._dtype), name)


def _corners(make: Make, count: int, taken: set[int]) -> tuple[list[tuple[int, int]], Variants]:
    """Two lengths for each axis, and a variant for each way to choose among them."""

    def starting_at(least: int) -> tuple[list[tuple[int, int]], Variants]:
        primes = _primes(least, taken)
        pairs = [(next(primes), next(primes)) for _ in range(count)]
        return pairs, {lengths: make(lengths) for lengths in itertools.product(*pairs)}

    # A window may need a long axis, and a table of positions a short one.
    for least in (11, 2, 503):
        with contextlib.suppress(ValueError, IndexError):
            return starting_at(least)
    return starting_at(37)


def for_any_lengths(make: Make, places: Sequence[tuple[str, int]], taken: set[int]) -> Variants:
    """Variants by their lengths. The first reads its own from these inputs and dims."""
    pairs, variants = _corners(make, len(places), taken)
    usual, first = next(iter(variants.items()))

    def require_same_structure(other: Variant) -> None:
        if other.structure != first.structure:
            raise ValueError("its operators or the sizes of its constants depend on the length")

    for other in variants.values():
        require_same_structure(other)
    formulas = {}
    for name, value in first.builder.constants.items():
        corners = [each.builder.constants[name] for each in variants.values()]
        if any(x.tobytes() != value.tobytes() for x in corners):
            formulas[name] = _Polynomial(corners, pairs)
    for n, least in itertools.product(range(len(places)), _CHECKED_LENGTHS):
        length = next(x for x in itertools.count(least, 2) if x not in {*taken, *usual})
        lengths = (*usual[:n], length, *usual[n + 1 :])
        # Where the model itself refuses a length, there is nothing to match.
        with contextlib.suppress(ValueError, IndexError):
            variants[lengths] = make(lengths)
    for lengths, other in variants.items():
        require_same_structure(other)
        for name, value in other.builder.constants.items():
            expected = (
                formulas[name].at(lengths) if name in formulas else first.builder.constants[name]
            )
            if expected.tobytes() != value.tobytes():
                raise ValueError("a size in it is not proportional to the length")
    b, rest = first.builder, first.builder.nodes
    b.nodes = []
    read = [b("Gather", b("Shape", name), b.constant(dim)) for name, dim in places]
    for name, formula in formulas.items():
        del b.constants[name]
        formula.write(b, name, read)
    b.nodes += rest
    return variants
