"""Functions that rearrange, search or reduce arrays, on named axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
import ngraph.transformers as ngt

X = np.array([[3, 0, -1, 2], [0, 0, 0, 0], [1, 5, 1, -2]], np.float32)
IDS = np.array([1, 0, 1, 1], np.int32)
F, K = ng.make_axis(4, "F"), ng.make_axis(2, "K")


def ids():
    return ng.constant(IDS, [F], "int32")


def changed(ufunc, item, value):
    result = X.copy()
    ufunc.at(result, item, value)
    return result


# The op from one over N and F, the names of its axes, and its value.
CASES = {
    "any": (lambda x: ng.any(x, "F"), "N", X.any(1)),
    "all": (lambda x: ng.all(x + 3), "N", [1, 1, 1]),
    "method": (lambda x: x.any(axis=["N", F]), "", 1),
    "roll": (lambda x: ng.roll(x, (-1, 5), ("N", F)), "NF", np.roll(X, (-1, 5), (0, 1))),
    "roll each": (
        lambda x: ng.roll(x, ids(), "N"),
        "NF",
        np.stack([np.roll(column, n) for column, n in zip(X.T, IDS)], 1),
    ),
    "tile": (lambda x: ng.tile(x, (2, 3), ("N", F)), "NF", np.tile(X, (2, 3))),
    "repeat": (lambda x: xp.repeat(x, 2, "N"), "NF", X.repeat(2, 0)),
    "repeat counts": (lambda x: x.repeat([0, 2, 1, 0], F), "NF", X[:, [1, 1, 2]]),
    "segments": (lambda x: ng.segment_sum(x, ids(), K), "NK", X @ np.eye(2)[IDS]),
    "segments by number": (lambda x: ng.segment_sum(x, ids(), 3), "NF", X @ np.eye(3)[IDS]),
    "segments in a batch": (
        lambda x: ng.segment_sum(x, ng.cast(x > 0, "int32"), K, axis=F),
        "NK",
        [[-1, 5], [0, 0], [-2, 7]],
    ),
    "segments of a batch": (
        lambda x: xp.segment_max(x, ng.cast(ng.any(x), "int32"), K),
        "KF",
        [[0, 0, 0, 0], [3, 5, 1, 2]],
    ),
    "pad": (
        lambda x: xp.pad(x, {"N": (2, 1)}, "reflect"),
        "NF",
        np.pad(X, [(2, 1), (0, 0)], "reflect"),
    ),
    "pad constant": (
        lambda x: xp.pad(x, {F: 1}, constant_values=7),
        "NF",
        np.pad(X, [(0, 0), (1, 1)], constant_values=7),
    ),
    "moveaxis": (lambda x: xp.moveaxis(xp.flip(x, "N"), F, 0), "FN", X[::-1].T),
    "concat": (lambda x: xp.concat(xp.split(x, 2, F)[::-1], F), "NF", np.roll(X, 2, 1)),
    "stack": (lambda x: xp.stack(xp.unstack(x, axis="F"), "K"), "KN", X.T),
    "diff": (lambda x: xp.diff(x, axis="N", prepend=1), "NF", np.diff(X, axis=0, prepend=1)),
    "cumprod": (lambda x: xp.cumprod(x + 1, "N"), "NF", np.cumprod(X + 1, 0)),
    "sort": (lambda x: xp.sort(x, F, descending=True), "NF", np.sort(X)[:, ::-1]),
    "median": (lambda x: xp.median(x, "N"), "F", np.median(X, 0)),
    "quantile": (
        lambda x: xp.quantile(x, ng.constant([0.25, 1], [K])),
        "KN",
        np.quantile(X, [0.25, 1], 1),
    ),
    "average": (lambda x: xp.average(x, F, ids()), "N", np.average(X, 1, IDS)),
    "nanvar": (lambda x: xp.nanvar(ng.where(x > 4, np.nan, x), F), "N", [2.5, 0, 2]),
    "count_nonzero": (lambda x: xp.count_nonzero(x, "N"), "F", [2, 1, 2, 2]),
    "isin": (lambda x: xp.isin(x, [0, 5]), "NF", np.isin(X, [0, 5])),
    "digitize": (lambda x: xp.digitize(x, [0, 2]), "NF", np.digitize(X, [0, 2])),
    "take": (lambda x: xp.take(x, ids(), "F"), "NF", X[:, IDS]),
    "take a list": (lambda x: xp.take(x, [3, 0], F), "NF", X[:, [3, 0]]),
    "at slice": (lambda x: x.at[1:, 0].add(2), "NF", changed(np.add, np.s_[1:, 0], 2)),
    "at indices": (lambda x: x.at[:, ids()].max(x), "NF", changed(np.maximum, np.s_[:, IDS], X)),
    "at pairs": (lambda x: x.at[ids(), ids()].add(1), "NF", changed(np.add, (IDS, IDS), 1)),
    "np.roll": (lambda x: np.roll(x, 1, "F"), "NF", np.roll(X, 1, 1)),
    "np.where": (lambda x: np.where(x > 0, x, 0), "NF", X.clip(0)),
    "np.concatenate": (lambda x: np.concatenate([x, x], "N"), "NF", np.tile(X, (2, 1))),
    "np.mean": (np.mean, "N", X.mean(1)),
    "np.sum": (lambda x: np.sum(x, "N"), "F", X.sum(0)),
    "np.any": (np.any, "N", X.any(1)),
    "np.take": (lambda x: np.take(x, ids(), F), "NF", X[:, IDS]),
    "np.argsort": (lambda x: np.argsort(x, F), "NF", np.argsort(X, kind="stable")),
}


@pytest.mark.parametrize("name", CASES)
def test_names_serve_as_axes_while_the_batch_has_no_length(name):
    function, names, expected = CASES[name]
    x = ng.placeholder([ng.make_axis(name="N"), F])
    result = function(x)
    assert result.axes.names == tuple(names)
    assert_allclose(ngt.allocate_transformer("numpy").computation(result, x)(X), expected, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ng.roll(x, 1), "roll needs an axis"),
        (lambda x: ng.tile(x, 2), "tile needs an axis"),
        (lambda x: ng.any(x, 0), "the axes have names"),
        (lambda x: ng.any(x, "G"), "no axis 'G'"),
        (lambda x: ng.any(x, F, keepdims=True), "`keepdims` is for positional ops"),
        (lambda x: ng.segment_sum(x, ids()), "`num_segments=`"),
        (lambda x: ng.segment_sum(x, IDS, 2), "do not mix"),
        (lambda x: ng.segment_sum(x, ng.cast(x, "int32"), 2), "the segments need a name"),
        (lambda x: x.at[x > 0].set(0), "use ng.where"),
        (lambda x: x.at[0].set(x), "the value has"),
        (xp.unique, "do not mix"),
    ],
)
def test_mistakes_with_names_are_refused_by_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(ng.placeholder([K, F]))
