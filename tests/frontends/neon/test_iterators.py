import numpy as np
import pytest

from ngraph.frontends.neon.arrayiterator import ArrayIterator, SequentialArrayIterator
from ngraph.frontends.neon.axis import ax


@pytest.fixture(autouse=True)
def _shared_axes():
    yield
    ax.N.length = ax.REC.length = None


def column(iterator, key):
    return [np.asarray(batch[key]).tolist() for batch in list(iterator)]


def test_batches_are_full_wrap_around_and_count_from_one():
    batches = ArrayIterator([np.arange(5), np.arange(5) * 2], 2)

    assert (batches.ndata, batches.nbatches, iter(batches)) == (5, 3, batches)
    assert column(batches, 1) == [[0, 2], [4, 6], [8, 0]] and not list(batches)
    batches.reset()
    assert column(batches, "iteration") == [1, 2, 3]
    assert column(ArrayIterator(np.arange(3), 2, 4), 0) == [[0, 1], [2, 0], [1, 2], [0, 1]]


def test_each_pass_is_a_new_permutation_of_whole_examples():
    np.random.seed(0)
    x = np.arange(20)

    batches = list(ArrayIterator([x, -x], 8, total_iterations=5, shuffle=True))

    first, second = np.concatenate([batch[0] for batch in batches]).reshape(2, 20).tolist()
    assert sorted(first) == sorted(second) == x.tolist() == list(range(20))
    assert sorted(first) != first != second
    assert all((batch[0] == -batch[1]).all() for batch in batches)


def test_placeholders_have_the_shared_axes_and_the_given_names():
    data = {
        "x": {"data": np.zeros((4, 5, 3), int), "axes": ("batch", "REC", "F")},
        "y": {"data": np.zeros(4), "axes": ("N",)},
    }

    made = ArrayIterator(data, 2).make_placeholders(include_iteration=True)

    assert {k: x.axes.names for k, x in made.items()} == {
        "x": ("N", "REC", "F"),
        "y": ("N",),
        "iteration": (),
    }
    assert made["x"].axes[1] is ax.REC and made["x"].axes.lengths == (2, 5, 3)
    assert made["x"].dtype == np.float32
    assert ArrayIterator(np.zeros((4, 7)), 3).make_placeholders()[0].axes.lengths == (3, 7)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ArrayIterator(np.zeros(3), 4), "fewer than a batch"),
        (lambda: ArrayIterator(np.zeros(3), 0), "batch_size"),
        (lambda: ArrayIterator([np.zeros(3), np.zeros(4)], 2), "different numbers"),
        (lambda: ArrayIterator({"x": np.zeros(3)}, 2), "'data': array"),
        (lambda: SequentialArrayIterator({"x": np.zeros(5)}, 3, 2), "fewer than a batch"),
        (lambda: SequentialArrayIterator([np.zeros(9)], 3, 2), "must be a dict"),
        (lambda: SequentialArrayIterator({"x": np.zeros(9)}, 3, 2, 1, True), "tgt_txt"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]),
        ({"shuffle": False}, [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]),
        ({"shuffle": False, "stride": 3}, [[[0, 1], [3, 4]]]),
        ({"stride": 1, "total_iterations": 2}, [[[0, 1], [0, 1]], [[1, 2], [1, 2]]]),
        ({"total_iterations": 3}, [[[0, 1], [4, 5]], [[2, 3], [6, 7]], [[4, 5], [0, 1]]]),
    ],
)
def test_where_the_rows_of_a_sequence_start(options, expected):
    assert column(SequentialArrayIterator({"x": np.arange(9)}, 2, 2, **options), "x") == expected


def test_targets_iterations_and_a_batch_of_one():
    data = {"x": np.zeros((6, 1)), "tgt_txt": np.arange(6)}
    batches = SequentialArrayIterator(data, 3, 1, None, True, True, include_iteration=True)

    first, second = batches

    assert first["tgt_txt"].tolist() == [[2, 1, 0]] and first["prev_tgt"].tolist() == [[0, 2, 1]]
    assert (first["iteration"], second["iteration"]) == (1, 2)
    shapes = {key: x.axes.lengths for key, x in batches.make_placeholders().items()}
    assert shapes == {key: np.shape(x) for key, x in first.items()}
    assert shapes["x"] == (1, 3, 1) and (ax.N.length, ax.REC.length) == (1, 3)
