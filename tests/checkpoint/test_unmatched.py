"""`strict=False` allows other keys, but says so if it then loads nothing."""

import numpy as np
import pytest

import ngraph as ng
from ngraph import nn


@pytest.mark.parametrize("name", ["net.npz", "net.safetensors"])
def test_a_file_with_no_matching_key(default, tmp_path, name):
    net = nn.Linear(1, 1)
    ng.save(tmp_path / name, {"model": net}, extra=3)
    net.bias.value = 5

    with pytest.warns(UserWarning, match=r"no key matches.*'model.weight'.*tree has 'weight'"):
        assert ng.load(tmp_path / name, net, strict=False) == 3
    with pytest.warns(UserWarning, match="the tree has no keys"):
        ng.load(tmp_path / name, nn.ReLU(), strict=False)

    assert net.bias.value == 5
    assert ng.load(tmp_path / name, {}, strict=False) == 3


def test_a_state_dict_with_no_matching_key(default):
    net = nn.Linear(1, 1)

    with pytest.warns(UserWarning, match=r"no key matches.*'module.bias'.*'weight', 'bias'"):
        net.load_state_dict({"module.bias": np.ones(1)}, strict=False)

    assert net.load_state_dict({"bias": [2], "other": [1]}, strict=False) == (["weight"], ["other"])
    assert net.bias.value == 2
