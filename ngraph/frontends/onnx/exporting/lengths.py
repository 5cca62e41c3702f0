"""Leaving lengths open, though those of the tensor IR are fixed.

A model is drafted at several lengths, and each constant that differs between the drafts is replaced
by a formula, which further drafts confirm.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ngraph.frontends.onnx.exporting.builder import Builder
from ngraph.frontends.onnx.exporting.drafts import Draft
from ngraph.util.dtypes import INT64, Array

Drafts = dict[tuple[int, ...], Draft]
Make = Callable[[Sequence[int]], Draft]

# They find what a slice cuts off, and being even, what a division rounds.
_CHECKED_LENGTHS = (2, 6, 14, 30, 62, 126, 254, 510, 1022, 4094, 16382, 131070, 1048574)


def _primes(least: int, taken: set[int]) -> Iterator[int]:
    """Such lengths meet no other by chance."""
    return (n for n in itertools.count(least) if n not in taken and all(n % k for k in range(2, n)))


class _Formula:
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


def _corners(make: Make, count: int, taken: set[int]) -> tuple[list[tuple[int, int]], Drafts]:
    """Two lengths for each axis, and a draft for each way to choose among them."""

    def starting_at(least: int) -> tuple[list[tuple[int, int]], Drafts]:
        primes = _primes(least, taken)
        pairs = [(next(primes), next(primes)) for _ in range(count)]
        return pairs, {lengths: make(lengths) for lengths in itertools.product(*pairs)}

    # A window may need a long axis, and a table of positions a short one.
    for least in (11, 2, 503):
        with contextlib.suppress(ValueError, IndexError):
            return starting_at(least)
    return starting_at(37)


def for_any_lengths(make: Make, places: Sequence[tuple[str, int]], taken: set[int]) -> Drafts:
    """Drafts by their lengths. The first reads its own from these inputs and dims."""
    pairs, drafts = _corners(make, len(places), taken)
    usual, first = next(iter(drafts.items()))

    def require_same_outline(other: Draft) -> None:
        if other.outline != first.outline:
            raise ValueError("its operators or the sizes of its constants depend on the length")

    for other in drafts.values():
        require_same_outline(other)
    formulas = {}
    for name, value in first.builder.constants.items():
        corners = [own.builder.constants[name] for own in drafts.values()]
        if any(x.tobytes() != value.tobytes() for x in corners):
            formulas[name] = _Formula(corners, pairs)
    for n, least in itertools.product(range(len(places)), _CHECKED_LENGTHS):
        length = next(x for x in itertools.count(least, 2) if x not in {*taken, *usual})
        lengths = (*usual[:n], length, *usual[n + 1 :])
        # Where the model itself refuses a length, there is nothing to match.
        with contextlib.suppress(ValueError, IndexError):
            drafts[lengths] = make(lengths)
    for lengths, other in drafts.items():
        require_same_outline(other)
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
    return drafts
