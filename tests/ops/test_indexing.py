"""`take`, `put`, `lookuptable`, sorting and `ctc`: ops that are steered by integers."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import ngraph as ng

V, F, N, T = ng.make_axes({"V": 4, "F": 2, "N": 3, "T": 2})
TABLE = np.arange(8.0).reshape(4, 2)


def integers(values, axes):
    return ng.constant(values, axes, np.int32)


def total(op):
    return ng.sum(op, out_axes=())


def test_take_replaces_an_axis_and_keeps_shared_ones_as_a_batch(run):
    table, rows = ng.placeholder([V, F]), np.array([[3, 0], [1, 1], [2, 3]])
    results = [
        ng.take(table, V, integers(rows, [N, T])),
        ng.take(table, "V", integers(rows, [N, F])),
        ng.take(table, V, ng.constant([3.0, 0.0], {"V": 2})),
        ng.take(table, F, 1),
        table[integers(rows[0], [T]), 1],
    ]
    expected = [TABLE[rows], TABLE[rows, [0, 1]], TABLE[[3, 0]], TABLE[:, 1], TABLE[rows[0], 1]]
    assert ["".join(op.axes.names) for op in results] == ["NTF", "NF", "VF", "V", "T"]
    for got, wanted in zip(run(results, {table: TABLE}), expected):
        assert_array_equal(got, wanted)


def test_put_writes_where_take_reads_and_the_last_repeat_wins(run):
    table, values = ng.placeholder([V, F]), ng.constant([10, 20, 30], [N])
    y = ng.put(table, V, integers([2, 0, 2], [N]), values)
    by_position = ng.put(ng.positional(table), 0, np.array([-2, 0, 2]), [[10], [20], [30]])
    results = [y, by_position, table, ng.deriv(total(y), table), ng.deriv(total(y), values)]
    *written, kept, table_slope, value_slope = run(results, {table: TABLE})
    assert_array_equal(written, [[[20, 20], [2, 3], [30, 30], [6, 7]]] * 2)
    assert_array_equal(kept, TABLE)
    assert (table_slope[:, 0].tolist(), value_slope.tolist()) == ([0, 1, 0, 1], [0, 2, 2])


def test_put_fills_a_cache_from_call_to_call(backend):
    cache, at, row = ng.variable([V, F]), ng.placeholder((), np.int32), ng.placeholder([F])
    step = backend.computation(ng.assign(cache, ng.put(cache, V, at, row)), at, row)
    for n in (2, 0, 3, 1):
        step(n, TABLE[n])
    assert_array_equal(backend.get(cache), TABLE)


@pytest.mark.parametrize("transposed", [False, True])
def test_lookuptable_with_late_flattened_float_indices(run, transposed):
    batch = ng.make_axis(name="N")
    table, ids = ng.placeholder([F, V] if transposed else [V, F]), ng.placeholder([T, batch])
    flat = ng.flatten(ids)
    axes = F + flat.axes if transposed else flat.axes + F
    ys = [ng.lookuptable(table, flat, axes, **kw) for kw in ({}, {"pad_idx": 0}, {"update": False})]
    slopes = [ng.axes_with_order(ng.deriv(total(y), table), [F, V]) for y in ys]
    batch.length = 2

    turned = np.transpose if transposed else np.asarray
    got = run(ys + slopes, {table: turned(TABLE), ids: [[3, 0], [3, 1]]})
    assert_array_equal(got[:3], [turned(TABLE[[3, 0, 3, 1]])] * 3)
    assert [slope[0].tolist() for slope in got[3:]] == [[1, 1, 0, 2], [0, 1, 0, 2], [0, 0, 0, 0]]


LOOKUPS = {
    "take": lambda table, i: ng.take(table, V, i),
    "put": lambda table, i: ng.put(table, V, i, 1),
    "lookuptable": lambda table, i: ng.lookuptable(table, i, [T, F]),
    "softmax_cross_entropy": lambda table, i: ng.softmax_cross_entropy(table, i, V),
    "subscript": lambda table, i: ng.positional(table)[ng.positional(i)],
    "take_along_axis": lambda table, i: ng.take_along_axis(
        ng.positional(table), ng.positional(i)[None], 0
    ),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_an_index_outside_its_axis_names_the_op_before_any_write(backend, name):
    table, indices = ng.variable([V, F], initial_value=1), ng.placeholder([T], np.int64)
    slope = ng.deriv(total(LOOKUPS[name](table, indices)), table)
    step = backend.computation(ng.sequential([ng.assign(table, 2), slope]), indices)
    for index in (4, -5, 2**32, -(2**63)):
        with pytest.raises(IndexError, match=name) as caught:
            step([0, index])
        assert __file__ in str(caught.value) and "partial" not in str(caught.value)
    assert (backend.get(table) == 1).all()


@pytest.mark.parametrize("name", ["take", "put", "lookuptable", "softmax_cross_entropy"])
def test_float32_indices_into_a_long_axis_suggest_integers(name):
    table = ng.placeholder({"V": 2**24 + 1, "F": 2})
    with pytest.raises(ValueError, match=r"float32 indices[\s\S]*integer dtype"):
        LOOKUPS[name](table, ng.placeholder([T]))


def test_sorting_is_stable_and_puts_nan_last(run):
    late = ng.make_axis(name="V")
    x, values = ng.placeholder([late, F]), [[2, np.nan], [-1, 0], [2, np.inf], [5, 0]]
    results = [ng.sort(x, V), ng.argsort(x, "V"), *ng.top_k(x, 3, V)]
    late.length = 4
    ordered, order, best, places = run(results, {x: values})
    assert_array_equal(ordered.T, [[-1, 2, 2, 5], [0, 0, np.inf, np.nan]])
    assert_array_equal(order.T, np.int32([[1, 0, 2, 3], [1, 3, 2, 0]]), strict=True)
    assert_array_equal(best.T, [[5, 2, 2], [np.nan, np.inf, 0]])
    assert_array_equal(places.T, [[3, 0, 2], [0, 2, 1]])


def test_top_k_by_position_of_unsigned_integers(run):
    x = ng.positional(ng.constant([[0, 255, 7], [9, 0, 9]], dtype=np.uint8))
    best, places = run(list(ng.top_k(x, 2)))
    assert (best.tolist(), places.tolist()) == ([[255, 7], [9, 9]], [[1, 2], [0, 2]])


def loss_over_all_paths(activations, labels):
    steps, symbols = activations.shape
    chances = softmax(activations, -1)
    return -np.log(
        sum(
            chances[range(steps), path].prod()
            for path in itertools.product(range(symbols), repeat=steps)
            if [symbol for symbol, _ in itertools.groupby(path) if symbol] == labels
        )
    )


@pytest.fixture
def ctc(backend):
    """The losses and the gradient of the last two, built before any length is known."""
    time, batch, symbols, flat = (ng.make_axis(name=name) for name in ["REC", "N", "V", "L"])
    x = ng.placeholder([time, batch, symbols])
    others = [ng.placeholder([axis]) for axis in (flat, batch, batch)]
    loss = ng.ctc(x, *others)
    slope = ng.deriv(total(loss[1:]), x)
    (x.axes + flat).set_shape([4, 3, 3, 6])
    assert loss.axes.names == ("N",)
    return backend.computation([loss, slope], x, *others)


def test_ctc_sums_over_all_paths(ctc):
    x = np.random.default_rng(0).standard_normal((4, 3, 3))
    loss, slope = ctc(x, [1, 1, 2, 1, 0, 0], [100, 99, 50], [2, 2, 0])
    cases = [(x[:, 0], [1, 1]), (x[:3, 1], [2, 1]), (x[:2, 2], [])]
    assert_allclose(loss, [loss_over_all_paths(*case) for case in cases], rtol=1e-5)
    assert not (slope[:, 0].any() or slope[3:, 1].any() or slope[2:, 2].any())
    assert_allclose(slope[:2, 2], softmax(x[:2, 2], -1) - [1, 0, 0], rtol=1e-5)

    loss, slope = ctc(x, [1, 1, 1, 2, 0, 0], [100, 0, 0], [3, 1, 0])
    assert loss.tolist() == [np.inf, np.inf, 0] and not slope.any()


def test_ctc_names_a_value_that_it_cannot_use(ctc):
    for given, words in [
        (([3, 1, 1, 1, 1, 1], 100, [1, 1, 1]), "as a label"),
        ((1, [100, 130, 100], [1, 1, 1]), "number of steps"),
        ((1, 100, [1, -1, 1]), "number of labels"),
        ((1, 100, [3, 3, 1]), "add up to more labels"),
        ((1, 100, [1, 1, 5]), "add up to more labels"),
    ]:
        with pytest.raises(IndexError, match=f"ctc.*{words}"):
            ctc(np.zeros((4, 3, 3)), *(np.broadcast_to(v, n) for v, n in zip(given, (6, 3, 3))))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda x: ng.take(x, "W", 0), "no axis 'W'"),
        (lambda x: ng.take(x, [V, F], 0), "one axis"),
        (lambda x: ng.take(x, V, ng.zeros({"F": 3})), "'F' is both"),
        (lambda x: ng.take(x, V, ng.zeros([V], bool)), "ng.where"),
        (lambda x: ng.take(x, V, np.arange(2)), r"(?s)cannot take.*ng.constant\(array, axes\)"),
        (lambda x: ng.put(x, V, 0, ng.zeros([N])), "which the places lack"),
        (lambda x: ng.lookuptable(x[0], ng.zeros([N]), [N, F]), "two axes"),
        (lambda x: ng.lookuptable(x, ng.zeros([N, T]), [N, F]), "indices with one"),
        (lambda x: ng.lookuptable(x, ng.zeros([N]), {"A": 3, "B": 2}), "which axis is looked up"),
        (lambda x: ng.lookuptable(x, ng.zeros([N]), {"N": 3, "F": 5}), "same lengths"),
        (lambda x: ng.lookuptable(x, ng.zeros([N]), [F, N]), "'F' out of place"),
        (lambda x: ng.lookuptable(x[:2], ng.zeros([N]), [F, N]), "'F' out of place"),
        (lambda x: ng.top_k(x, 5, V), "top 5 of V=4"),
        (lambda x: ng.sort(x), "needs an axis"),
        (lambda x: ng.sort(x, axis=0), "the axes have names"),
        (lambda x: ng.ctc(x, x[0], x[0], x[0]), "three axes"),
        (lambda x: ng.ctc(ng.zeros([T, N, V]), x[0], x[0], x[0]), "activation_lens"),
    ],
)
def test_a_bad_call_says_what_is_wrong(build, words):
    with pytest.raises(ValueError, match=words):
        build(ng.placeholder([V, F]))
