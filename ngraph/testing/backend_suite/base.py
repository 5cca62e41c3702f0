"""What the tests of the suite share. It needs no test framework."""

import functools
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.transformers import Transformer, allocate_transformer
from ngraph.util.dtypes import Array, dtype_named, is_float, precision

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = ("bool", *INTEGERS, *FLOATS)


class for_each:
    """Makes a method that takes one of `values` into a test for each of them."""

    def __init__(self, *values: Any) -> None:
        self._values = values

    def __call__(self, method: Callable[[Any, Any], None]) -> Any:
        self._method = method
        return self

    def __set_name__(self, owner: type, name: str) -> None:
        delattr(owner, name)
        for value in self._values:
            test = self._test(value)
            test.__name__ = "_".join([name, *re.findall(r"\w+", str(value))])
            setattr(owner, test.__name__, test)

    def _test(self, value: Any) -> Callable[[Any], None]:
        return lambda suite: self._method(suite, value)


def sample(shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Array:
    """Small whole numbers. Their sums and products are exact, in any order."""
    rng = np.random.default_rng([zlib.crc32(repr(shape).encode()), seed])
    low, high = (0, 2) if dtype == "bool" else (0 if dtype[0] == "u" else -4, 5)
    return np.asarray(rng.integers(low, high, shape)).astype(dtype_named(dtype))


def require_equal(actual: Any, expected: Any, label: str = "", ulps: float = 0) -> None:
    """The same type, shape and dtype, and values within `ulps` units in the last place."""
    expected = np.asarray(expected)
    given = (type(actual), getattr(actual, "shape", None), getattr(actual, "dtype", None))
    if given != (wanted := (np.ndarray, expected.shape, expected.dtype)):
        raise AssertionError(f"{label or 'the result'} is {given}, not {wanted}")
    if is_float(expected.dtype):
        tolerance = ulps * 2.0 ** (1 - precision(expected.dtype))
        wide = (x.astype(np.float64) for x in (actual, expected))
        np.testing.assert_allclose(next(wide), next(wide), rtol=tolerance, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


@contextmanager
def raising(kind: type[Exception], pattern: str) -> Iterator[None]:
    with np.testing.assert_raises_regex(kind, pattern):
        yield


class Base:
    backend: str

    def make_transformer(self) -> Transformer:
        """A new transformer of the back end."""
        if not hasattr(self, "backend"):
            raise TypeError(f"{type(self).__name__} must set `backend` to a back end's name")
        return allocate_transformer(self.backend)

    @functools.cached_property
    def _transformer(self) -> Transformer:
        # Test runners make an instance for each test.
        return self.make_transformer()

    def _run(self, function: Callable[..., Any], *arrays: Any) -> Any:
        with self._transformer.as_default():
            return ng.jit(function)(*arrays)

    def _check(
        self, cases: Mapping[str, tuple[Callable[..., Any], Any]], *arrays: Any, ulps: float = 0
    ) -> None:
        """Each case is a function of `arrays` and its expected result. They compile as one."""
        results = self._run(lambda *xs: [function(*xs) for function, _ in cases.values()], *arrays)
        for (label, (_, expected)), actual in zip(cases.items(), results, strict=True):
            require_equal(actual, expected, label, ulps)

    def _check_like_numpy(self, cases: Mapping[str, Callable[..., Any]], *arrays: Any) -> None:
        """Each case takes a module, which is ngraph or NumPy, and then `arrays`."""
        with np.errstate(all="ignore"):
            both = {k: (functools.partial(f, ng), f(np, *arrays)) for k, f in cases.items()}
        self._check(both, *arrays)
