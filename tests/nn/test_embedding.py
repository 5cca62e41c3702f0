import numpy as np
import pytest

import ngraph as ng
from ngraph import nn
from tests.nn import harness
from tests.nn.harness import Case

IDS = np.array([[0, 4, 4], [2, 1, 0]])
CASES = {
    "plain": Case(lambda nn: nn.Embedding(5, 3), IDS, axes=["N REC"]),
    "padded": Case(lambda nn: nn.Embedding(5, 3, 0), IDS.astype(np.int32), axes=["N REC"]),
    "padded last": Case(lambda nn: nn.Embedding(5, 3, -1, sparse=True), IDS[0], axes=["W"]),
    "one id": Case(lambda nn: nn.Embedding(5, 3), np.array(2)),
    "function": Case(lambda nn: nn.functional.embedding, IDS, (5, 2), padding_idx=4),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    harness.check("embedding", name, CASES[name])


def test_matches_pytorch_in_native_code():
    harness.check_jitted("embedding", CASES, "cpu")


@pytest.mark.parametrize("padding_idx", [None, 0])
def test_the_gradient_has_only_the_rows_that_were_read(padding_idx):
    layer = nn.Embedding(1000, 2, padding_idx)
    gradient = ng.grad(lambda ids: layer(ids).sum(), layer.weight)(IDS)
    assert isinstance(gradient, ng.IndexedSlices)
    assert np.asarray(gradient.to_dense())[:5, 0].tolist() == [
        2 * (padding_idx is None),
        1,
        1,
        0,
        2,
    ]


def test_the_padding_row_starts_as_zeros():
    assert nn.Embedding(3, 2, -2).weight.value.any(axis=1).tolist() == [True, False, True]


def test_a_pretrained_table_is_copied_and_frozen():
    table = np.arange(6, dtype=np.float32).reshape(3, 2)
    layer = nn.Embedding.from_pretrained(table, padding_idx=1)
    table[:] = 0
    assert np.asarray(layer([1, 2])).tolist() == [[2, 3], [4, 5]]
    assert not layer.train_vars()
    assert list(nn.Embedding.from_pretrained(table, freeze=False).train_vars()) == ["weight"]


@pytest.mark.parametrize("wrong", [-1, 5])
def test_an_id_outside_the_table_is_an_error(wrong):
    with pytest.raises(IndexError, match=str(wrong)):
        np.asarray(nn.Embedding(5, 2)(np.array([wrong])))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: nn.Embedding(5, 2)(np.zeros(2)), ValueError, "integer ids, not float64"),
        (lambda: nn.Embedding(5, 2)(ng.tensor(IDS, ["N", "C"])), ValueError, "an axis 'C'"),
        (lambda: nn.Embedding(5, 2, 5), ValueError, "padding_idx cannot be 5"),
        (lambda: nn.Embedding(5, 2, max_norm=1), NotImplementedError, "max_norm=1"),
        (lambda: nn.Embedding(5, 2, scale_grad_by_freq=True), NotImplementedError, "by_freq=True"),
        (lambda: nn.Embedding.from_pretrained(np.zeros(3)), ValueError, "a float matrix"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
