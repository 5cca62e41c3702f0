import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from ngraph.checkpoint import SaverFile

A = ng.make_axis(2, "A")


@pytest.fixture
def t():
    return ngt.allocate_transformer("numpy")


def filled(*names):
    return [ng.variable([A], initial_value=n + 1, name=name) for n, name in enumerate(names)]


def firsts(t, storages):
    return [t.get(x)[0] for x in storages]


def test_it_covers_what_is_read_or_written_even_in_loops(t, tmp_path):
    read, written, looped, _unused = filled("read", "written", "looped", "unused")
    x, scratch = ng.placeholder([A]), ng.temporary([A])
    counter = ng.persistent_tensor([], initial_value=0, name="counter")

    def body(carry, _):
        counter.value = 1
        return carry + looped, None

    total, _ = ng.scan(body, x + ng.constant(2) + scratch, length=2)
    ops = {"a": ng.assign(written, read), "b": total}
    ng.Saver().save(tmp_path / "x.1", transformer=t, computation=ops)

    with np.load(tmp_path / "x.1.npz") as file:
        assert set(file) == {"__ngraph__", read.name, written.name, looped.name, counter.name}
        assert file[looped.name].tolist() == [3, 3]


@pytest.mark.parametrize("compress", [False, True])
def test_a_second_copy_goes_on_exactly_on_another_back_end(backend, t, tmp_path, compress):
    def build():
        ws = [ng.variable([A], initial_value=[1, n]) for n in range(12)]
        opt = optim.EMA(optim.Accumulate(optim.SGD(0.5, momentum=0.5), 2), 0.5)
        cost = ng.sum(sum(n * w for n, w in enumerate(ws)), out_axes=())
        step = ng.computation(opt(cost))
        return step, [*ws, *opt.averaged().values(), opt.step, opt.inner.inner.step]

    (first, state), (second, copy) = build(), build()
    step, resumed = t.add_computation(first), backend.add_computation(second)
    for _ in range(3):
        step()
    saver = ng.Saver()
    saver.setup_save(t, first)
    saver.save(tmp_path / "x", compress)

    saver.restore(backend, second, tmp_path / "x.npz")

    for _ in range(3):
        step(), resumed()
    assert [backend.get(x).tolist() for x in copy] == [t.get(x).tolist() for x in state]


def test_names_that_overlap_by_chance_pair_up_in_order_of_creation(t, tmp_path):
    ng.Saver().save(tmp_path / "x", False, t, ng.computation(filled("p_7/w", "p_1/w")))
    copy = filled("spare", "spare", "p_1/w", "p_2/w")[2:]
    for x, name in zip(copy, ["p_1/w", "p_2/w"]):
        x.name = name

    ng.Saver().restore(t, ng.computation(copy), tmp_path / "x")

    assert firsts(t, copy) == [1, 2]


def test_equal_names_win_over_the_order_of_creation(t, tmp_path):
    SaverFile(tmp_path / "x").write_values({"q_1": [5, 5], "q_2": [6, 6], "note": "ignored"})
    (second,) = filled("q_2")

    ng.Saver().restore(t, {"w": second}, tmp_path / "x")

    assert firsts(t, [second]) == [6]


def test_a_plain_file_is_ordered_by_its_suffixes(t, tmp_path):
    np.savez(tmp_path / "x", r_10_vel=[9, 9], r_vel=[7, 7], r_2_vel=[8, 8])
    copy = filled("r_30_vel", "r_31_vel", "r_32_vel")

    ng.Saver().restore(t, ng.computation(copy), tmp_path / "x")

    assert firsts(t, copy) == [7, 8, 9]


def test_a_missing_tensor_draws_a_warning_and_is_left_alone(t, tmp_path):
    kept, lost = filled("kept", "lost")
    np.savez(tmp_path / "x", kept=[5, 5])

    with pytest.warns(UserWarning, match="no value for lost"):
        ng.Saver().restore(t, ng.computation([kept, lost]), tmp_path / "x")
    assert firsts(t, [kept, lost]) == [5, 2]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"other": [5, 5]}, "no key matches"),
        ({"good": [5, 5], "bad": [5]}, "shape"),
        ({"good": [5, 5], "bad": ["a", "b"]}, "dtype"),
        ({"good": [5, 5], "bad": [1e300, 0]}, "cannot hold"),
    ],
)
def test_a_mismatched_file_changes_nothing(t, tmp_path, arrays, cause):
    storages = filled("good", "bad")
    np.savez(tmp_path / "x", **arrays)

    with pytest.raises(ValueError, match=f"x.npz.*{cause}"):
        ng.Saver().restore(t, ng.computation(storages), tmp_path / "x")
    assert firsts(t, storages) == [1, 2]


def test_setup_reads_restore_writes_and_a_new_filename_is_honoured(t, tmp_path):
    (w,), saver = filled("weight"), ng.Saver()
    np.savez(tmp_path / "a", weight=[5, 5]), np.savez(tmp_path / "b", weight=[6, 6])

    saver.setup_restore(t, ng.computation(w), tmp_path / "a")
    (tmp_path / "a.npz").unlink()
    assert firsts(t, [w]) == [1]
    saver.restore()
    assert firsts(t, [w]) == [5]
    saver.restore(filename=tmp_path / "b")
    assert firsts(t, [w]) == [6]


def test_without_a_setup_the_missing_arguments_are_named(t, tmp_path):
    with pytest.raises(ValueError, match="save needs transformer and computation"):
        ng.Saver().save(tmp_path / "x")
    with pytest.raises(ValueError, match="restore needs computation and filename"):
        ng.Saver().restore(t)


def test_random_draws_go_on_from_the_checkpoint(t, tmp_path):
    noisy = ng.computation(ng.uniform(*filled("noisy")))
    draw, saver = t.add_computation(noisy), ng.Saver()
    saver.save(tmp_path / "x", transformer=t, computation=noisy)
    expected = draw()

    saver.restore(t, noisy, tmp_path / "x")

    assert_array_equal(draw(), expected)


def test_a_saver_file_keeps_any_key_and_dtype(tmp_path):
    arrays = {
        "file": np.arange(3),
        "a/b.npy": np.ones((), ml_dtypes.bfloat16),
        "é": np.ones((0, 2)),
    }
    SaverFile(tmp_path / "x").write_values(arrays, compress=True)

    read = SaverFile(tmp_path / "x.npz").read_values()

    assert {k: (x.dtype, x.shape, x.tolist()) for k, x in read.items()} == {
        k: (x.dtype, x.shape, x.tolist()) for k, x in arrays.items()
    }


def test_every_import_path_gives_one_class():
    from ngraph.frontends.neon import saver, saverfile

    assert saver.Saver is ng.Saver and saverfile.SaverFile is SaverFile
