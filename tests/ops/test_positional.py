"""Positional ops against NumPy: the same expression must give its values, shape and dtype."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng

rng = np.random.default_rng(0)
ARRAYS = {
    "s": np.array(1.5, np.float32),
    "v": rng.standard_normal(4).astype(np.float32),
    "m": rng.standard_normal((3, 4)).astype(np.float32),
    "q": rng.standard_normal((4, 4)),
    "t": rng.standard_normal((2, 3, 4)).astype(np.float32),
    "u": rng.standard_normal((2, 1, 4, 3)),
    "empty": np.zeros((0, 4), np.float32),
    "i": np.array([[2, -1, 0, 2], [1, 1, -3, 0], [0, 2, 1, -2]], np.int32),
    "j": np.array([1, 0, -1], np.int64),
    "small": np.array([100, -100, 127, 3], np.int8),
    "byte": np.array([200, 0, 255, 3], np.uint8),
    "b": np.array([[True, False, True, True], [False, False, True, False]]),
}

# One expression a line. `xp` is `ng`, and then `np`.
EXPRESSIONS = {
    "broadcasting": """
        t + v
        m[:, :1] * v
        t[:, :1] - m[:, 1:2]
        u[..., :1] / t[0, :, None, :1]
        s * m + s
        empty + v[:1]
        empty[:, None] * m
        v[:1] + v[:1, None]
        np.ones((3, 1), np.float32) * v
        m + [1, 2, 3, 4]
        xp.where(b[:, None], m, 0)
        xp.where(b, 1, 2.5)
        xp.where(b, small, byte)
        xp.clip(m, -0.5, v * v)
        i.clip(0, 1)
        xp.broadcast_to(m[:, :1], (2, 3, 4))
        xp.zeros_like(i) + xp.ones_like(v)
        (m > 0) & (v < 0) | ~b[0]
        xp.logical_not(m)
        xp.logical_or(i, 0)
        xp.isnan(i) | xp.isfinite(m)
    """,
    "numbers": """
        small + 100
        byte - 1
        2 ** byte[1::2]
        i ** 2
        small * 0.5
        i / 2
        i // 2
        i % -2
        b + 1
        b * 1.5
        b + True
        v * np.float64(2)
        small + np.int64(2)
        byte > -1
        small < 1000
        i == 2
        i.sum() * 2
        v.sum() * np.float64(2)
        v[0] + 1
        -byte
        abs(small)
        abs(b)
        xp.square(b)
        xp.square(small)
        xp.sign(i)
        xp.sqrt(byte)
        xp.exp(i)
        xp.round(m * 3)
        (m * 3).astype(np.int16)
        m.astype(bool)
    """,
    "products": """
        m @ v
        v @ q
        v @ v
        t @ q
        t @ u
        v @ u
        u @ m[:, 0]
        np.ones((2, 3)) @ m
        empty @ q
        empty.T @ empty
        i @ i.T
        small @ small
        b @ b.T
        m[:, :1] @ v[None]
        m[:1] @ q[:, :1]
        xp.dot(t, u)
        xp.dot(t, v)
        xp.dot(v, u)
        xp.dot(s, m)
        xp.dot(m, s)
        i.dot(v)
    """,
    "einsum": """
        xp.einsum("ij,kj", m, q)
        xp.einsum("ji", m)
        xp.einsum("ii", q)
        xp.einsum("ii->i", q)
        xp.einsum("iji->ji", u[:, 0, :, :2])
        xp.einsum("ii->i", q[:1, :1])
        xp.einsum("...j,j->...", t, v)
        xp.einsum("...ij,...jk", t, u)
        xp.einsum("i...k->k...i", u)
        xp.einsum("ij,ij->ij", m[:1], m[:, :1])
        xp.einsum("ij,ij->", m[:1], m)
        xp.einsum("bij,jk,k->ib", t, q, v)
        xp.einsum("i,j", v, j)
        xp.einsum(",i->i", s, v)
        xp.einsum("aB", m)
        xp.einsum("ij->j", i)
        xp.einsum("ij,kj->ik", b, b)
    """,
    "shapes": """
        t.T
        v.T
        s.T
        t.transpose(1, -1, 0)
        t.transpose((2, 0, 1)).reshape(-1, 6)
        xp.transpose(u, None)
        t.swapaxes(0, -1)
        t.reshape(-1)
        t.T.ravel()
        m.flatten()
        s.reshape(1, 1)
        v[:1].reshape(())
        empty.reshape(2, -1, 2)
        u.squeeze()
        xp.squeeze(u[:1], (0, -3))
        xp.squeeze(s)
        xp.expand_dims(m, -1)
        xp.expand_dims(m, (0, 2))
        xp.flip(t)
        xp.flip(t, 1)
        xp.flip(t, axis=(0, -1))
        xp.pad(m, [(1, 0), (0, 2)])
        xp.pad(m, 1)
        xp.tril(t, -1)
        xp.triu(i, 1)
        xp.tril(b)
        xp.tril(v)
    """,
    "joining": """
        xp.concatenate([m, q])
        xp.concatenate([m, i, m[:, :1]], -1)
        xp.concatenate([empty, m])
        xp.concatenate([small, byte])
        xp.concatenate([m, s], None)
        xp.concatenate([v, np.arange(2)])
        xp.concatenate(t)
        xp.stack([m, i], 1)
        xp.stack([m, m], -1)
        xp.stack([s, v[0]])
        xp.stack([s, 2.0])
        xp.stack([b])
        xp.split(t, 2, -1)[1]
        xp.split(m, [1, 5])[1]
        xp.split(m, [1, 5])[2]
        xp.split(v, [-1])[0]
        xp.stack(list(m), 1)
    """,
    "basic indexing": """
        t[1]
        t[-1, 2, -3]
        t[:, ::-1, 3:0:-2]
        t[..., 1]
        t[None, 0, ..., None, 1:]
        t[:, 5:]
        t[:, -9:9, ::3]
        t[:, 0:2:-1]
        t[()]
        s[None]
        s[...]
        t[np.int64(1), np.array(2)]
        empty[:, 1]
    """,
    "advanced indexing": """
        v[i]
        t[[1, 0, 1]]
        t[:, j]
        t[:, j, j]
        t[j, :, j]
        t[0, :, j]
        t[:, 0, j]
        t[j[:, None], i]
        t[:, j, None, j]
        t[:, j, ..., j]
        t[None, j, j]
        t[..., None, j]
        u[j, 0, ::-2, j]
        u[:, :, i, i]
        t[j[0]]
        t[j[0], :, j]
        t[:, j[:1], j]
        t[[]]
        t[np.array([True, False])]
        t[:, np.eye(3, 4, dtype=bool)]
        m[xp.arange(3), m.argmax(1)]
        v[byte[1::2]]
        xp.take_along_axis(m, i, 0)
        xp.take_along_axis(t, i[None, :, :2], -1)
        xp.take_along_axis(m[:1], i, 1)
        xp.take_along_axis(m, j, None)
        xp.take(t, indices=i, axis=1)
        xp.take(t, indices=-1, axis=0)
    """,
    "reductions": """
        t.sum()
        t.sum(1)
        t.sum(axis=(0, -1), keepdims=True)
        t.sum(axis=())
        t.sum(keepdims=True)
        s.sum()
        empty.sum(0)
        empty.prod(0)
        small.sum()
        byte.sum()
        b.sum(0)
        small.sum(dtype=np.int8)
        i.sum(dtype=np.float32)
        v.sum(dtype=np.float64)
        (v * 3).sum(dtype=np.int32)
        small.prod()
        t.prod(-1)
        t.max((0, 1))
        t.min(axis=1, keepdims=True)
        b.max(0)
        b.min(1)
        byte.min()
        t - t.mean(-1, keepdims=True)
        i.mean(0)
        b.mean()
        t.var(1)
        t.std(axis=(1, 2))
        t.var(1, ddof=1)
        t.std(ddof=1, keepdims=True)
        m.mean(0, dtype=np.float64)
        i.var(dtype=np.float32)
        t.argmax()
        t.argmin(1)
        xp.argmax(i, axis=-1, keepdims=True)
        b.argmax(1)
        t.cumsum(1)
        t.cumsum()
        small.cumsum()
        b.cumsum(1)
        empty.cumsum(0)
        xp.sort(t)
        xp.sort(i, axis=0)
        xp.argsort(t, 1)
    """,
}


def fed(arrays):
    """Positional ops for `arrays`, and the feeds that give them their values."""
    inputs = {k: ng.placeholder(dict(zip("abcd", x.shape)), x.dtype) for k, x in arrays.items()}
    feeds = {inputs[k]: x for k, x in arrays.items()}
    return {k: ng.positional(x) for k, x in inputs.items()}, feeds


def assert_same(label, op, got, expected):
    expected = np.asarray(expected)
    assert (op.shape, got.shape, got.dtype) == (expected.shape, expected.shape, expected.dtype), (
        label
    )
    rounding = 16 * np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
    assert_allclose(got, expected, rtol=rounding, atol=rounding, err_msg=label)


@pytest.mark.parametrize("group", EXPRESSIONS)
@pytest.mark.filterwarnings("ignore:a NumPy .* scalar promotes")
def test_expressions_agree_with_numpy(run, group):
    lines = [line.strip() for line in EXPRESSIONS[group].strip().splitlines()]
    ops, feeds = fed(ARRAYS)
    results = [eval(line, {"xp": ng, "np": np, **ops}) for line in lines]
    for line, op, got in zip(lines, results, run(results, feeds)):
        assert_same(line, op, got, eval(line, {"xp": np, "np": np, **ARRAYS}))


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "floordiv", "mod", "pow", "lt"])
def test_each_pair_of_dtypes_gives_numpys_result(run, name):
    dtypes = ["bool", "int8", "uint8", "int32", "uint64", "float16", "float32", "float64"]
    arrays = {dtype: np.array([1, 3, 2]).astype(dtype) for dtype in dtypes}
    function, (ops, feeds) = getattr(operator, name), fed(arrays)
    pairs = list(itertools.combinations_with_replacement(dtypes, 2))
    results = [function(ops[a], ops[b][::-1]) for a, b in pairs]
    for (a, b), op, got in zip(pairs, results, run(results, feeds)):
        assert_same(f"{a} with {b}", op, got, function(arrays[a], arrays[b][::-1]))


def test_legacy_functions_stay_positional(run):
    ops, feeds = fed({"i": ARRAYS["i"] % 3})
    flat = ng.flatten(ops["i"])
    got = run(ng.one_hot(flat, np.int64(3)), feeds)
    assert_allclose(got, np.eye(3)[ARRAYS["i"].ravel() % 3])


def test_a_stretched_constant_still_takes_a_tie(run):
    ops, feeds = fed({"x": np.float32([0, 1])})
    slope = ng.deriv(ng.maximum(ops["x"], np.zeros((1, 1))).sum(), ops["x"])
    assert run(slope, feeds).tolist() == [0, 1]


def test_truth_values_subtract_as_numbers(run):
    ops, feeds = fed({"b": np.array([True, False])})
    assert np.array(run([ops["b"] - ~ops["b"], -ops["b"]], feeds)).tolist() == [[1, -1], [-1, 0]]


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("m + j", ValueError, r"\(3, 4\) and \(3,\) do not broadcast"),
        ("m @ m", ValueError, r"matmul the shapes \(3, 4\) and \(3, 4\)"),
        ("s @ v", ValueError, "matmul the shapes"),
        ("t.reshape(5, -1)", ValueError, "24 elements"),
        ("t.reshape(-1, -1)", ValueError, "cannot reshape"),
        ("t.sum(3)", ValueError, "no axis at position 3"),
        ("t.sum((0, -3))", ValueError, "position.*twice"),
        ("t.transpose(0, 1)", ValueError, "each position once"),
        ("t.squeeze(0)", ValueError, "length 1"),
        ("t.argmax((0, 5))", ValueError, "no axis"),
        ("t.max(initial=0)", ValueError, "'initial'"),
        ("xp.concatenate([m, m.T])", ValueError, "differ only at position 0"),
        ("xp.concatenate([m, v])", ValueError, "as many axes"),
        ("xp.stack([m, q])", ValueError, "cannot stack"),
        ("xp.split(m, 2)", ValueError, "3 into 2 equal parts"),
        ("xp.broadcast_to(m, (4,))", ValueError, "does not fit"),
        ("xp.einsum('ij,jk', m, m)", ValueError, "'j' is both 4 and 3"),
        ("xp.einsum('ij->k', m)", ValueError, "repeated or new"),
        ("xp.einsum('ii', m[:1])", ValueError, "'i' is both 1 and 4"),
        ("xp.einsum('ijk', m)", ValueError, "has 2 axes"),
        ("xp.take_along_axis(m, j, 0)", ValueError, "as many axes"),
        ("i.mean(dtype=int)", ValueError, "float dtype"),
        ("m[3]", IndexError, "index 3"),
        ("m[0, 0, 0]", IndexError, "too many"),
        ("m[::0]", ValueError, "step"),
        ("m[v]", IndexError, "float32"),
        ("m[m > 0]", IndexError, "ng.where"),
        ("m[np.array([True, False])]", IndexError, "mask of length 2"),
        ("m[: j[0]]", ValueError, "static argument"),
        ("m + xp.placeholder({'A': 4})", ng.IncompatibleAxesError, "ng.cast_axes.*ng.positional"),
    ],
)
def test_what_has_no_meaning_is_refused_by_its_line(line, error, words):
    with pytest.raises(error, match=words):
        eval(line, {"xp": ng, "np": np, **fed(ARRAYS)[0]})
