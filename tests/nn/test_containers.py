from collections import OrderedDict

import numpy as np
import pytest

import ngraph as ng
from ngraph import nn


class Digit(nn.Module):
    """Appends a digit, so that a result spells the order of the layers."""

    def __init__(self, digit):
        self.digit = digit

    def forward(self, x):
        return 10 * x + self.digit


def digits(*numbers):
    return [Digit(n) for n in numbers]


def test_a_sequential_is_indexed_sliced_and_iterated():
    layers = digits(1, 2, 3)
    model = nn.Sequential(*layers)
    assert (len(model), list(model), model[0], model[-1]) == (3, layers, layers[0], layers[2])
    assert (model(0), model[1:](0), model[::-1](0), nn.Sequential()(7)) == (123, 23, 321, 7)
    assert model[1:].append(Digit(4))(0) == 234
    with pytest.raises(IndexError, match="has 3 items, so none at 3"):
        model[3]


def test_names_become_attributes_and_keys():
    model = nn.Sequential(OrderedDict(body=nn.Linear(1, 2), head=nn.Linear(2, 1, bias=False)))
    model.append(nn.LayerNorm(1, bias=False))
    assert model.head is model[1]
    assert list(model.state_dict()) == ["body.weight", "body.bias", "head.weight", "2.weight"]
    assert list(model[1:].state_dict()) == ["head.weight", "2.weight"]


@pytest.mark.parametrize("kind", [lambda layers: nn.Sequential(*layers), nn.ModuleList])
@pytest.mark.parametrize(
    ("change", "result"),
    [
        (lambda x: x.append(Digit(3)), 123),
        (lambda x: x.append(x[0]), 121),
        (lambda x: x.extend(x), 1212),
        (lambda x: x.__iadd__(digits(3, 4)), 1234),
        (lambda x: x.insert(1, Digit(3)), 132),
        (lambda x: x.__setitem__(-1, Digit(3)), 13),
        (lambda x: setattr(x, "0", Digit(3)), 32),
        (lambda x: x.__delitem__(0), 2),
        (lambda x: x.pop(), 1),
    ],
)
def test_a_change_to_a_list_reaches_jitted_functions(kind, change, result):
    layers = kind(digits(1, 2))

    @ng.jit
    def spelt(x):
        for layer in layers:
            x = layer(x)
        return x

    with ng.transformers.allocate_transformer("numpy").as_default():
        assert spelt(np.zeros(())) == 12
        change(layers)
        assert spelt(np.zeros(())) == result
    assert [name for name, _ in layers.named_children()] == list(map(str, range(len(layers))))


def test_a_change_to_a_dict_reaches_jitted_functions(default):
    heads = nn.ModuleDict({"b": Digit(1)})
    total = ng.jit(lambda x: sum(head(x) for head in heads.values()))
    assert total(np.zeros(())) == 1
    heads["a"] = Digit(2)
    assert total(np.zeros(())) == 3
    assert (list(heads), "a" in heads, "c" in heads, heads.a) == (
        ["b", "a"],
        True,
        False,
        heads["a"],
    )
    del heads["b"]
    assert total(np.zeros(())) == 2


def test_a_change_to_a_parameter_list_reaches_jitted_functions(default):
    weights = nn.ParameterList([np.ones(2), nn.Parameter([2.0])])
    total = ng.jit(lambda: sum(w.sum() for w in weights))
    assert total() == 4
    weights.append([3.0])
    weights[0] = np.zeros(1)
    assert total() == 5
    assert list(weights.train_vars()) == ["0", "1", "2"]
    assert [w.dtype for w in weights.astype(np.float64)[1:]] == [np.float64] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.extend([Digit(3), ng.relu]),
        lambda x: x.insert(0, nn.Linear),
        lambda x: x.__setitem__(0, None),
        lambda x: setattr(x, "0", ng.relu),
    ],
)
def test_what_is_no_module_is_refused_and_nothing_changes(change):
    model = nn.Sequential(*digits(1, 2))
    with pytest.raises(TypeError, match="Sequential holds modules"):
        change(model)
    assert model(0) == 12


@pytest.mark.parametrize("name", ["train", "keys", "a.b", "a/b", "", 3])
def test_names_that_cannot_be_attributes_are_refused(name):
    with pytest.raises(KeyError, match=repr(name)):
        nn.ModuleDict({name: Digit(1)})
