"""The habits of NumPy and PyTorch in a trace: each works, or is given advice that does."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp

X = np.array([[1.0, -2.0, 3.0], [4.0, 5.0, -6.0]])


@pytest.mark.parametrize(
    "habit",
    [
        lambda x: np.sum(x),
        lambda x: np.sum(a=x, axis=0, out=None),
        lambda x: np.max(x, 1, None, True),
        lambda x: np.mean(x, 0, None, None),
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.reshape(x, -1, order="C"),
        lambda x: x.sum(out=None),
        lambda x: np.size(x, 1) * np.ndim(x) * np.shape(x)[0] * x,
    ],
)
def test_what_numpy_does_works_in_a_trace(default, habit):
    assert_allclose(ng.jit(habit)(X), habit(X))


@pytest.mark.parametrize(
    ("habit", "advice", "followed", "expected"),
    [
        (lambda x: x.sum(dim=1), "give `axis`", lambda x: x.sum(axis=1), [2, 3]),
        (lambda x: x.any(dim=1), "give `axis`", lambda x: x.any(axis=1), [True, True]),
        (lambda x: x[0].cumsum(dim=0), "give `axis`", lambda x: x[0].cumsum(axis=0), [1, -1, 2]),
        (lambda x: x.max(keepdim=True), "`keepdims`", lambda x: x.max(keepdims=True), [[5]]),
        (
            lambda x: x.var(unbiased=True),
            "`ddof=1` for True",
            lambda x: x.var(ddof=1),
            X.var(ddof=1),
        ),
        (
            lambda x: np.sum(x, where=x > 0),
            "ng.where: with 0",
            lambda x: ng.where(x > 0, x, 0).sum(),
            13,
        ),
        (lambda x: np.max(x, initial=9), "ng.maximum", lambda x: ng.maximum(x.max(), 9), 9),
        (lambda x: np.add(x, 1, dtype=int), "astype", lambda x: np.add(x.astype(int), 1), X + 1),
        (lambda x: np.ravel(x, "F"), "transpose", lambda x: np.ravel(x.T), X.ravel("F")),
        (
            lambda x: np.where(x[0] > 0),
            "`size=`.*ngraph.numpy",
            lambda x: xp.where(x[0] > 0, size=2),
            [[0, 2]],
        ),
        (lambda x: x.sum().item(), "return it", lambda x: x.sum(), 5),
        (
            lambda x: math.exp(x.sum()),
            "those of ngraph.numpy",
            lambda x: xp.exp(x.sum()),
            math.exp(5),
        ),
        (lambda x: int(x.sum() / 2), r"astype\(int\)", lambda x: (x.sum() / 2).astype(int), 2),
        (lambda x: round(x.sum() / 3), "numpy.round", lambda x: xp.round(x.sum() / 3), 2),
        (lambda x: max(x.sum(), 9), "ng.maximum", lambda x: ng.maximum(x.sum(), 9), 9),
        (lambda x: 3 in x, "numpy.isin", lambda x: xp.isin(3, x), True),
        (
            lambda x: np.array([x.sum(), 1]),
            "numpy.asarray",
            lambda x: xp.asarray([x.sum(), 1]),
            [5, 1],
        ),
        (
            lambda x: X[0][x[0].argmax()],
            "numpy.asarray",
            lambda x: xp.asarray(X[0])[x[0].argmax()],
            3,
        ),
        (lambda x: list(x.sum()), "no items", lambda x: [x.sum()], [5]),
    ],
)
def test_advice_works_when_it_is_followed(default, habit, advice, followed, expected):
    with pytest.raises((TypeError, ValueError), match=advice):
        ng.jit(habit)(X)
    assert_allclose(ng.jit(followed)(X), expected)


def test_a_traced_integer_is_not_taken_for_an_empty_shape(default):
    with pytest.raises(TypeError, match="integer"):
        ng.jit(np.zeros)(3)
