import numpy as np
import pytest

import ngraph as ng

A, B = ng.make_axes({"A": 2, "B": 3})


def scalar(value=0):
    return ng.variable((), initial_value=value)


def test_separately_built_reads_straddle_a_write(run):
    x = scalar()
    a, b = x + x, x + x
    assert run([a, b, ng.sequential([a, ng.assign(x, 2), b, a]), x]) == (0, 4, 0, 2)


def test_a_sequential_that_is_not_reached_has_no_effect(run):
    x = scalar()
    b = x + x
    ng.sequential([ng.assign(x, 2), b])
    assert run([b, x]) == (0, 0)


def test_a_step_gives_the_old_loss_and_the_new_weight(run):
    w = scalar(3)
    loss = w * w
    assert run([loss, ng.sequential([ng.assign(w, w - ng.deriv(loss, w)), w])]) == (9, -3)


def test_an_assign_listed_twice_writes_once(run):
    x = scalar()
    step = ng.assign(x, x + 1)
    assert run([ng.sequential([step, step, x]), step]) == (1, None)


def test_each_item_that_is_storage_is_its_own_read(run):
    x = scalar(1)
    assert run(ng.sequential([x, ng.assign(x, 5), x])) == 5


def test_nested_sequentials_chain(run):
    x = scalar(1)
    inner = ng.sequential([ng.assign(x, x * 3), ng.assign(x, x + 1)])
    assert run(ng.sequential([ng.assign(x, x + 1), inner, x * 10])) == 70


def test_a_doall_swaps(run):
    a, b = scalar(1), scalar(2)
    assert run([ng.doall([ng.assign(a, b), ng.assign(b, a)]), a, b]) == (None, 2, 1)


def test_each_result_sees_only_its_own_writes(run):
    x = scalar(1)
    first, second = (ng.sequential([ng.assign(x, x + n), x]) for n in (10, 100))
    assert run([first, second, x + 0, x]) == (11, 101, 1, 101)


def test_an_operand_does_not_see_the_other_operands_write(run):
    x = scalar(1)
    assert run(ng.sequential([ng.assign(x, 10), x]) + x) == 11


def test_the_later_of_two_unordered_writes_wins(run):
    x = scalar()
    assert run(ng.sequential([ng.doall([ng.assign(x, 1), ng.assign(x, 2)]), x])) == 2


def test_a_sequential_overrules_the_listed_order(run):
    x = scalar()
    one, two = ng.assign(x, 1), ng.assign(x, 2)
    assert run([one, two, ng.sequential([two, one]), x])[-1] == 1


def test_unordered_writes_to_slices_all_land(run):
    x = ng.variable([B])
    writes = [ng.assign(x[:2], 1), ng.assign(x[1:], 2)]
    assert run([ng.doall(writes), x])[1].tolist() == [1, 2, 2]


def test_bare_storage_as_a_result_is_read_last(run):
    x = scalar(1)
    assert run([x, ng.value_of(x), ng.assign(x, 5)]) == (5, 1, None)


def test_value_of_is_taken_where_it_is_first_needed(run):
    x = scalar(1)
    snapshot = ng.value_of(x)
    assert run(ng.sequential([ng.assign(x, 2), snapshot, ng.assign(x, 3), snapshot])) == 2


def test_updates_may_share_a_factor_that_needs_both_gradients(run):
    v, w = scalar(3), scalar(4)
    loss = (v * v + w * w) / 2
    gradients = [ng.deriv(loss, v), ng.deriv(loss, w)]
    factor = 2.5 / ng.sqrt(gradients[0] ** 2 + gradients[1] ** 2)
    updates = [ng.sequential([ng.assign(p, p - factor * g), 0]) for p, g in zip((v, w), gradients)]
    assert run([ng.doall(updates), v, w]) == (None, 1.5, 2)


def test_a_derivative_runs_the_effects_of_its_dependent(run):
    calls, x = scalar(), scalar(3)
    y = ng.sequential([ng.assign(calls, calls + 1), 2 * x])
    assert run([ng.deriv(y, x), calls]) == (2, 1)


def test_a_rewrite_drops_no_effect(run):
    calls = ng.variable((), np.int32)
    assert run([ng.sequential([ng.assign(calls, 7), calls]) * 0, calls]) == (0, 7)


def test_a_derivative_uses_the_values_that_were_read(run):
    x = scalar(3)
    y = x * x
    assert run(ng.sequential([y, ng.assign(x, 100), ng.deriv(y, x)])) == 6


def test_a_derivative_does_not_pass_through_assign(run):
    x, w = scalar(), scalar(3)
    y = ng.sequential([ng.assign(x, 2 * w), x * x])
    assert run([ng.deriv(y, w), ng.deriv(y, x)]) == (0, 12)


def test_a_cycle_names_both_lines(run):
    x = scalar()
    one = ng.assign(x, 1)
    two = ng.assign(x, 2)
    with pytest.raises(ValueError, match="cycle") as caught:
        run([ng.sequential([one, two]), ng.sequential([two, one])])
    assert "one = ng.assign(x, 1)" in str(caught.value)
    assert "two = ng.assign(x, 2)" in str(caught.value)


def test_a_cycle_through_two_tensors_is_refused(run):
    x, y = scalar(), scalar()
    from_x, from_y = x + 1, y + 1
    with pytest.raises(ValueError, match="cycle"):
        run(
            [
                ng.sequential([ng.assign(x, from_y), from_x]),
                ng.sequential([ng.assign(y, from_x), from_y]),
            ]
        )


def test_opposite_orders_on_different_storage_are_no_cycle(run):
    x, y = scalar(), scalar()
    one, two = ng.assign(x, 1), ng.assign(y, 2)
    assert run([ng.sequential([one, two, x]), ng.sequential([two, one, y])]) == (1, 2)


def test_effects_and_empty_lists_have_no_value(run):
    write = ng.assign(scalar(), 1)
    results = [write, ng.sequential([write]), ng.sequential([]), ng.doall([])]
    assert run([*results, ng.sequential([write, 0])]) == (None, None, None, None, 0)


def test_assign_matches_ops_by_name_and_arrays_by_position(run):
    targets = [ng.variable([A, B]) for _ in range(3)]
    table = np.arange(6).reshape(2, 3)
    values = [ng.constant(table.T, [B, A]), table, ng.constant([1, 2], [A])]
    got = run([*targets, ng.doall(map(ng.assign, targets, values))])
    assert [x.tolist() for x in got[:3]] == [table.tolist(), table.tolist(), [[1] * 3, [2] * 3]]


def test_assign_casts_to_the_target(run):
    x = ng.variable((), np.int32)
    got = run(ng.sequential([ng.assign(x, ng.constant(2.75)), x]))
    assert (got, got.dtype) == (2, np.int32)


def test_slices_are_written_in_order(run):
    x = ng.variable([A, B])
    writes = [ng.fill(x, 1), ng.set_item(x, (0, slice(0, 3, 2)), [5, 6]), ng.assign(x[1][1:], 7)]
    assert run(ng.sequential([*writes, x])).tolist() == [[5, 1, 6], [1, 7, 7]]


def test_a_relabelled_slice_is_a_target(run):
    x = ng.variable([B])
    write = ng.assign(ng.tensor_slice(x, [slice(1, 3)], axes=[A]), ng.constant([4, 5], [A]))
    assert run(ng.sequential([write, x])).tolist() == [0, 4, 5]


def test_an_overlapping_copy_reads_old_values(run):
    x = ng.variable([B], initial_value=[1, 2, 3])
    assert run(ng.sequential([ng.assign(x[1:], x[:2]), x])).tolist() == [1, 1, 2]


def test_a_sequential_that_ends_in_storage_is_a_target(run):
    x = ng.variable([B])
    write = ng.assign(ng.sequential([ng.fill(x, 1), x])[0], 5)
    assert run([write, x])[1].tolist() == [5, 1, 1]


def test_writing_a_placeholder_leaves_the_callers_array(run):
    x, given = ng.placeholder([A]), np.ones(2, np.float32)
    assert run(ng.sequential([ng.assign(x[0], 5), x]), {x: given}).tolist() == [5, 1]
    assert given.tolist() == [1, 1]


def test_augmented_assignment_writes_storage(run):
    x = added = subtracted = multiplied = scalar(1)
    added += 4
    subtracted -= 2
    multiplied *= 3
    assert run(ng.sequential([added, subtracted, multiplied, x])) == 9


def test_augmented_assignment_of_other_ops_is_arithmetic(run):
    y, c = scalar(1) * 2, ng.constant(1)
    y += 1
    c += 1
    assert run([y, c]) == (3, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: ng.assign(ng.constant(1), 2), "a constant"),
        (lambda x: ng.assign(ng.constant(1, [A])[0], 2), "a constant"),
        (lambda x: ng.assign(ng.value_of(x), 2), "cannot assign"),
        (lambda x: ng.assign(ng.value_of(x[0]), 2), "cannot assign"),
        (lambda x: ng.assign(x + 1, 2), "cannot assign to add"),
        (lambda x: ng.assign(x, ng.constant(1, [B])), "lacks"),
        (lambda x: ng.assign(x, np.ones(3)), r"shape \(3,\)"),
        (lambda x: ng.fill(x, x), "scalar"),
        (lambda x: ng.set_item(x, slice(None, None, -1), 0), "step"),
        (lambda x: ng.assign(x, 1) + 1, "no value"),
        (lambda x: ng.sequential(x), "list"),
        (lambda x: ng.sequential([[ng.assign(x, 1)], x]), "list of ops"),
    ],
)
def test_a_bad_effect_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build(ng.variable([A]))


def test_print_shows_its_value_on_each_call(backend, capsys):
    x = ng.placeholder(())
    show = backend.computation(ng.PrintOp(x, prefix="x {0} %s:") + 1, x)
    assert [show(1), show(2)] == [2, 3]
    assert capsys.readouterr().out == "x {0} %s: 1.0\nx {0} %s: 2.0\n"


def test_prints_keep_their_order_and_are_never_merged(run, capsys):
    x = scalar(1)
    run(ng.sequential([ng.PrintOp(x), ng.PrintOp(x), ng.assign(x, 2), ng.PrintOp(x), 0]))
    assert capsys.readouterr().out.split() == ["1.0", "1.0", "2.0"]
