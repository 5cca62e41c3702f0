"""Checks that need PyTorch itself."""

import inspect
from itertools import zip_longest
from typing import get_overloads

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import nn
from tests.nn.test_modules import IDS, tied

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def arguments(function):
    """A default that is a function, such as `relu`, goes by its name."""
    listed = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    return [(x.name, x.kind, getattr(x.default, "__name__", x.default)) for x in listed]


def test_layers_have_pytorchs_signatures(torch):
    differences = {}
    for name, ours in vars(nn).items():
        if isinstance(ours, type) and ours is not nn.Module and hasattr(torch.nn, name):
            init = getattr(torch.nn, name).__init__
            # Those declared with `*args` either refuse them, or list them in an overload.
            init = next(iter(get_overloads(init)), init) if name in ("RNN", "LSTM", "GRU") else init
            theirs = [] if init is torch.nn.Module.__init__ else arguments(init)
            if arguments(ours) != theirs:
                differences[name] = [
                    x for x in zip_longest(arguments(ours), theirs) if x[0] != x[1]
                ]
    assert not differences


def test_initialisers_have_pytorchs_signatures_but_for_the_generator(torch):
    for name in nn.init.__all__:
        theirs = [x for x in arguments(getattr(torch.nn.init, name)) if x[0] != "generator"]
        assert arguments(getattr(nn.init, name)) == theirs


@pytest.mark.parametrize("keep_vars", [False, True])
def test_a_state_dict_goes_both_ways(torch, keep_vars):
    theirs, ours = tied(torch.nn), tied(nn)
    theirs(torch.tensor(IDS))
    ours.load_state_dict(theirs.state_dict(keep_vars=keep_vars))
    assert_allclose(ours(IDS), theirs(torch.tensor(IDS)).detach(), atol=1e-5)
    back = tied(torch.nn)
    back.load_state_dict({name: torch.tensor(x) for name, x in ours.state_dict().items()})
    torch.testing.assert_close(back.state_dict(), theirs.state_dict())


def test_bfloat16_tensors_and_parameters_are_taken_exactly(torch):
    theirs = torch.nn.Linear(3, 2, dtype=torch.bfloat16)
    wanted = theirs.weight.detach().float().numpy()
    for dtype in (torch.bfloat16, torch.float32):
        ours = nn.Linear(3, 2, device=torch.device("cpu"), dtype=dtype)
        ours.load_state_dict(theirs.state_dict())
        assert_array_equal(ours.weight.value.astype(np.float32), wanted)
    assert nn.Parameter(theirs.weight).dtype == "bfloat16"
    assert_array_equal(np.asarray(nn.Dropout(0)(theirs.weight), np.float32), wanted)
    assert_array_equal(ng.jit(lambda w: -w)(theirs.weight).astype(np.float32), -wanted)
