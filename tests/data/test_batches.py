import tracemalloc
from itertools import islice

import numpy as np
import pytest

import ngraph as ng
from ngraph.data import Batches

X = np.arange(10)


def lists(batches):
    return [batch.tolist() for batch in batches]


def test_an_epoch_has_each_example_once_and_keeps_rows_together():
    batches = Batches({"x": X, "more": (X * 2.0, list(X + 1))}, 4)
    epoch = list(batches)
    assert len(batches) == 3
    assert [len(batch["x"]) for batch in epoch] == [4, 4, 2]
    assert sorted(np.concatenate([batch["x"] for batch in epoch])) == list(X)
    for batch in epoch:
        assert lists(batch["more"]) == lists([batch["x"] * 2, batch["x"] + 1])


def test_the_order_depends_on_the_seed_and_the_epoch():
    batches = Batches(X, 10, seed=7)
    for epoch in range(3):
        assert batches.epoch == epoch
        assert lists(batches) == lists([np.random.default_rng([7, epoch]).permutation(10)])


def test_without_shuffling_and_without_the_rest():
    batches = Batches(X, 4, shuffle=False, drop_last=True)
    assert len(batches) == 2
    assert lists(batches) == lists(batches) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("done", range(5))
def test_a_saved_state_resumes_exactly(tmp_path, done, drop_last):
    def endless(batches):
        while True:
            yield from batches

    first, second = (Batches(X, 4, seed=3, drop_last=drop_last) for _ in range(2))
    stream = endless(first)
    list(islice(stream, done))
    assert {type(n) for n in first.state_dict().values()} == {int}
    ng.save(tmp_path / "state.npz", {}, extra=first.state_dict())
    second.load_state_dict(ng.load(tmp_path / "state.npz", {}))
    assert lists(islice(endless(second), 7)) == lists(islice(stream, 7))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Batches(X[:9], 4), "examples=9"),
        (Batches(X, 5), "batch_size=5"),
        (Batches(X, 4, seed=1), "seed=1"),
        (Batches(X, 4, shuffle=False), "shuffle=0"),
        (Batches(X, 4, drop_last=True), "drop_last=1"),
    ],
)
def test_a_state_from_other_settings_is_refused(other, message):
    batches = Batches(X, 4)
    with pytest.raises(ValueError, match=message):
        batches.load_state_dict(other.state_dict() | {"epoch": 5})
    assert batches.epoch == 0


def test_examples_of_a_sequence_are_stacked_or_collated():
    [(x, y)] = Batches([(np.full(2, n), n) for n in range(3)], 3, shuffle=False)
    assert lists([x, y]) == [[[0, 0], [1, 1], [2, 2]], [0, 1, 2]]
    assert list(Batches(["a", "b", "c"], 2, shuffle=False, collate="".join)) == ["ab", "c"]
    assert list(Batches({"x": [[1], []]}, 2, shuffle=False, collate=list)) == [
        [{"x": [1]}, {"x": []}]
    ]


def test_a_mapped_array_is_not_loaded_whole(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (100, 100_000))
    tracemalloc.start()
    try:
        batch = next(iter(Batches(mapped, 2)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert batch.shape == (2, 100_000)
    assert peak < mapped.nbytes / 4


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": X, "y": X[:9]}, "'x' has 10, data 'y' has 9"),
        ([X, X], "ambiguous"),
        ((X, 3), "not an array of examples"),
        ([[1], [1, 2], [1], [1]], "a `collate` that pads"),
        (X[:3], "3 examples make no batch of 4"),
    ],
)
def test_mistakes_are_named(data, message):
    with pytest.raises(ValueError, match=message):
        list(Batches(data, 4, drop_last=True))


def test_each_loop_is_a_whole_epoch():
    batches = Batches(np.arange(8), 2)
    next(iter(batches))

    assert sorted(np.concatenate(list(batches))) == list(range(8)) and batches.epoch == 2
