import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from tests.optim.catalogue import RULES, assert_same

ROW, WIDTH, K = ng.make_axis(6, "row"), ng.make_axis(2, "width"), ng.make_axis(3, "K")
TABLE, IDS = np.arange(1.0, 13).reshape(6, 2), np.array([4, 1, 4], np.int32)
MIXERS = ["LAMB", "Adafactor", "Shampoo", "SOAP", "Muon"]


def by_name(table, ids):
    return ng.cast_axes(table, [ROW, WIDTH]), ng.cast_axes(ids, [K])


def in_a_scan(table, ids):
    return ng.scan(lambda total, i: (total + table[i].sum(), None), 0.0, ids)[0]


def in_nested_scans(table, ids):
    return ng.scan(lambda total, row: (total + in_a_scan(table, row), None), 0.0, ids[None])[0]


# Each sums the rows `ids`, so its gradient counts how often a row is listed.
LOOKUPS = {
    "subscript": lambda table, ids: table[ids].sum(),
    "take": lambda table, ids: ng.take(table, 0, ids).sum(),
    "a matrix of indices": lambda table, ids: table[ids[:, None]].sum(),
    "several": lambda table, ids: table[ids[:2]].sum() + table[ids[2]].sum(),
    "one, used twice": lambda table, ids: (2 * (rows := table[ids]) - rows).sum(),
    "scan": in_a_scan,
    "nested scans": in_nested_scans,
    "vmap": lambda table, ids: ng.vmap(lambda i: table[i].sum())(ids).sum(),
    "jit": lambda table, ids: ng.jit(lambda i: table[i].sum())(ids),
    "cast after": lambda table, ids: ng.cast(table[ids], np.float32).sum(),
    "cast before": lambda table, ids: ng.cast(table, np.float32)[ids].sum(),
    "named take": lambda table, ids: ng.sum(
        ng.take(by_name(table, ids)[0], ROW, by_name(table, ids)[1]), out_axes=()
    ),
    "lookuptable": lambda table, ids: ng.sum(
        ng.lookuptable(*by_name(table, ids), [K, WIDTH]), out_axes=()
    ),
}
COUNTS = np.array([0, 1, 0, 0, 2, 0.0])[:, None] * np.ones(2)


def a_table():
    return ng.variable(dtype=np.float64, initial_value=TABLE)


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_grad_of_a_lookup_is_sparse(default, lookup):
    table = a_table()
    gradient = ng.jit(ng.grad(lambda ids: LOOKUPS[lookup](table, ids), [table]))(IDS)[0]

    assert isinstance(gradient, ng.IndexedSlices)
    assert gradient.values.size == 6
    assert_array_equal(gradient.to_dense(), COUNTS)


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_a_lookup_stays_sparse_through_loss_scaling_and_clipping(default, lookup):
    table, ids = a_table(), ng.positional(ng.placeholder([K], np.int32))
    rule = optim.SGD(1.0, weight_decay=0.5, sparse="lazy", gradient_clip_norm=1.0)
    step = optim.LossScale(rule)(LOOKUPS[lookup](table, ids))
    default.add_computation(ng.computation(step, "all"))(IDS)

    # A dense gradient would decay every row.
    assert_allclose(table.value, np.where(COUNTS, TABLE / 2 - COUNTS / np.sqrt(10), TABLE))


def test_a_lookup_whose_index_depends_on_the_carry_is_sparse(default):
    table = a_table()

    def follow(row, _):
        return (row + ng.cast(table[row][0], np.int32)) % 6, table[row].sum()

    walk = ng.grad(lambda row: ng.scan(follow, row, length=3)[1].sum(), [table])
    [gradient] = walk(np.int32(1))
    assert isinstance(gradient, ng.IndexedSlices)
    assert gradient.to_dense()[:, 0].tolist() == [0, 2, 0, 0, 1, 0]


def test_lookups_on_a_batch_whose_length_comes_late(default):
    batch = ng.make_axis(name="N")
    table, ids = ng.variable([ROW], initial_value=1), ng.placeholder([batch], np.int32)
    cost = ng.take(table, ROW, ids) + ng.take(table, ROW, ids + 1)
    step = optim.SGD(1.0, weight_decay=1.0, sparse="lazy")(cost)
    batch.length = 2
    default.computation(step, ids)([1, 2])
    assert table.value.tolist() == [1, -0.5, -1, -0.5, 1, 1]


def test_a_variable_that_is_also_read_whole_has_a_dense_gradient(default):
    table = a_table()
    (gradient,) = ng.grad(lambda ids: table[ids].sum() + table.sum(), [table])(IDS)
    assert isinstance(gradient, np.ndarray)
    assert_array_equal(gradient, COUNTS + 1)
    with pytest.warns(UserWarning, match="sparse='lazy' does nothing"):
        optim.SGD(sparse="lazy").update([table], [gradient])


def test_the_padding_row_gets_no_gradient(default):
    table, ids = ng.variable([WIDTH, ROW], np.float64, TABLE.T), ng.placeholder([K], np.int32)
    rows = ng.lookuptable(table, ids, [WIDTH, K], pad_idx=4)
    default.computation(optim.Adam(0.5, eps=1e-30, sparse="lazy")(rows), ids)(IDS)
    assert_allclose(table.value.T, TABLE - 0.5 * (COUNTS == 1))


@pytest.mark.parametrize("name", [name for name in RULES if name not in MIXERS])
def test_a_lazy_update_is_the_dense_one_on_listed_rows_and_keeps_the_bits_of_others(default, name):
    lazy = RULES[name].replace(sparse="lazy", weight_decay=0.1, no_decay=None)
    if name == "VariationalSGD":
        lazy = lazy.replace(single_rate=False)
    start = np.where(COUNTS, TABLE, [-0.0, 1e300])
    train = lazy.create({"table": start})
    edits = {k: x + 0.25 for k, x in optim.state_dict(train.state).items() if k != "step"}
    state = optim.restore_state(train.state, edits | {"step": 3})
    train = optim.TrainState(lazy, train.target, state)
    grads = ng.IndexedSlices(np.array([[0.5, 1], [2, -1], [-3, 0.25]]), IDS, (6, 2))

    before, after = map(optim.state_dict, (train, train.apply_gradient({"table": grads})))
    with ngt.allocate_transformer("numpy").as_default():
        exact = optim.TrainState(lazy.replace(sparse="exact"), train.target, state)
        dense = optim.state_dict(exact.apply_gradient({"table": grads.to_dense()}))
    for key, x in after.items():
        listed = COUNTS > 0 if x.ndim else np.array(True)
        assert_allclose(x[listed], dense[key][listed], rtol=1e-12, err_msg=key)
        assert x[~listed].tobytes() == before[key][~listed].tobytes(), key


@pytest.mark.parametrize("name", MIXERS)
def test_rules_that_mix_rows_refuse_lazy_updates(name):
    with pytest.raises(ValueError, match=f"{name} does not take sparse='lazy'"):
        RULES[name].replace(sparse="lazy")


@pytest.mark.parametrize("sparse", ["exact", "lazy"])
@pytest.mark.parametrize(
    ("values", "indices", "axis"),
    [
        (np.zeros((0, 2)), [], 0),
        (np.ones(2), 3, 0),
        (np.ones((2, 2, 2)), [[5, 0], [0, 1]], 0),
        (np.ones((6, 3)), [1, 1, 1], -1),
    ],
    ids=["empty", "scalar", "matrix", "columns"],
)
def test_forms_of_indices(default, sparse, values, indices, axis):
    slices, table = ng.IndexedSlices(values, indices, axis=axis), a_table()
    dense = np.zeros((6, 2))
    np.add.at(np.moveaxis(dense, axis, 0), np.array(indices, int), values.T if axis else values)

    optim.Adagrad(1.0, 0.0, initial_accumulator=1.0, sparse=sparse).update([table], [slices])
    assert_allclose(table.value, TABLE - dense / np.sqrt(1 + dense**2), rtol=1e-14)
    table.value = TABLE
    default.computation(ng.scatter_add(table, slices * 4 / 2))()
    assert_array_equal(table.value, TABLE + 2 * dense)


def test_scatter_add_rounds_repeated_float16_rows_once(default):
    table = ng.variable(dtype=np.float16, initial_value=[2048, 0])
    default.computation(ng.scatter_add(table, ng.IndexedSlices(np.ones(2, np.float16), [0, 0])))()
    assert table.value.tolist() == [2050, 0]


def test_repeats_are_summed_before_they_are_clamped(default):
    table = a_table()
    slices = ng.IndexedSlices(np.array([[5.0, 5.0], [-4.5, 5.0]]), [0, 0])
    optim.SGD(1.0, gradient_clip_value=1.0).update([table], [slices])
    assert table.value[0].tolist() == [0.5, 1]


def test_loss_scale_skips_a_step_whose_repeated_rows_overflow_when_summed(default):
    table = ng.variable(initial_value=np.zeros((4, 1)))
    slices = ng.IndexedSlices(np.full((2, 1), 3e38, np.float32), [0, 0])
    optim.LossScale(optim.SGD(), 1.0).update([table], [slices])
    assert not table.value.any()


@pytest.mark.parametrize(
    ("slices", "error", "message"),
    [
        (ng.IndexedSlices(np.ones((1, 2)), [6]), IndexError, "6"),
        (ng.IndexedSlices(np.ones((1, 2)), [-1]), IndexError, "-1"),
        (ng.IndexedSlices(np.ones((2, 2)), [1]), ValueError, "'table' has values of shape"),
        (ng.IndexedSlices(np.ones((1, 2)), [1], (7, 2)), ValueError, "'table' has the dense shape"),
        (ng.IndexedSlices(np.ones((1, 2)), [1], axis=2), ValueError, "'table' lies along axis 2"),
    ],
)
def test_bad_slices_are_named_and_change_nothing(default, slices, error, message):
    variables, optimizer = {"other": a_table(), "table": a_table()}, optim.Adam(sparse="lazy")
    good = ng.IndexedSlices(np.ones((1, 2)), [0])
    optimizer.update(variables, {"other": good, "table": good})

    def values():
        return [{k: x.value for k, x in part.items()} for part in (variables, optimizer.vars())]

    before = values()
    with pytest.raises(error, match=message):
        optimizer.update(variables, {"other": good, "table": slices})
    assert_same(values(), before, rtol=0)
