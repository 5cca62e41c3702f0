import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ngraph as ng
from ngraph import nn
from ngraph.nn import init
from ngraph.transformers.base import Transformer

# The fan-in is 120, and the fan-out 300.
SHAPE = 50, 20, 3, 2


def within(bound):
    return stats.uniform(-bound, 2 * bound)


def follows(variable, distribution):
    return stats.kstest(variable.value.ravel(), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("fill", "args", "distribution"),
    [
        (init.uniform_, (), stats.uniform()),
        (init.uniform_, (-1, 3), stats.uniform(-1, 4)),
        (init.normal_, (2, 0.5), stats.norm(2, 0.5)),
        (init.trunc_normal_, (), stats.truncnorm(-2, 2)),
        (init.trunc_normal_, (0, 0.02), stats.norm(0, 0.02)),
        (init.trunc_normal_, (1, 2, 2, 5), stats.truncnorm(0.5, 2, 1, 2)),
        (init.xavier_uniform_, (2,), within(2 * (6 / 420) ** 0.5)),
        (init.xavier_normal_, (), stats.norm(0, (2 / 420) ** 0.5)),
        (init.kaiming_uniform_, (), within((6 / 120) ** 0.5)),
        (init.kaiming_uniform_, (5**0.5,), within(120**-0.5)),
        (init.kaiming_normal_, (0, "fan_out", "relu"), stats.norm(0, (2 / 300) ** 0.5)),
        (init.kaiming_normal_, (0, "fan_in", "tanh"), stats.norm(0, 5 / 3 / 120**0.5)),
    ],
)
def test_distributions(fill, args, distribution):
    weight = nn.Parameter(np.zeros(SHAPE))
    assert fill(weight, *args) is weight
    assert follows(weight, distribution)


@pytest.mark.parametrize(
    ("make", "distribution"),
    [
        (lambda: nn.Linear(25, 400), within(1 / 5)),
        (lambda: nn.Conv2d(8, 400, 3, groups=2), within(1 / 6)),
        (lambda: nn.ConvTranspose1d(4, 400, 2, groups=2), within(1 / 20)),
        (lambda: nn.Embedding(100, 20), stats.norm()),
    ],
)
def test_layers_start_as_in_pytorch(make, distribution):
    assert all(follows(variable, distribution) for variable in make().parameters())


def test_numpys_seed_fixes_the_weights():
    def weights(seed):
        np.random.seed(seed)
        return [nn.Linear(2, 2).weight.value.tolist() for _ in range(2)]

    first, second = weights(1)
    assert first != second
    assert weights(2) != weights(1) == [first, second]


def test_constants():
    weight = nn.Parameter(np.zeros((2, 3)))
    assert_array_equal(init.eye_(weight).value, [[1, 0, 0], [0, 1, 0]])
    assert_array_equal(init.constant_(weight, 2.5).value, np.full((2, 3), 2.5))
    assert_array_equal(init.ones_(weight).value, np.ones((2, 3)))
    assert_array_equal(init.zeros_(weight).value, np.zeros((2, 3)))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(nn.Parameter(np.zeros(shape)), 2).value.reshape(shape[0], -1)
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-6)


def test_gains():
    names = ["conv2d", "sigmoid", "tanh", "relu", "selu", "leaky_relu"]
    gains = [1, 1, 5 / 3, 2**0.5, 0.75, (2 / 1.0001) ** 0.5]
    assert_allclose([init.calculate_gain(name) for name in names], gains)
    assert init.calculate_gain("leaky_relu", 1) == 1


def test_making_layers_neither_allocates_nor_compiles(monkeypatch):
    for method in ("_cell", "_compiled"):
        monkeypatch.setattr(Transformer, method, lambda *_, **__: pytest.fail("it was used"))
    model = nn.Sequential(nn.Embedding(3, 2, 0), nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2))
    init.constant_(model.append(nn.Linear(2, 1))[-1].bias, 3)
    monkeypatch.undo()
    assert ng.transformers.allocate_transformer("numpy").get(model[-1].bias).tolist() == [3]


def test_a_variable_in_use_is_set_too(default):
    layer = nn.Linear(2, 1, bias=False)
    step, x = ng.jit(layer), np.ones(2, np.float32)
    step(x)
    init.constant_(layer.weight, 2)
    assert step(x).tolist() == [4]


def test_an_earlier_op_does_not_see_the_new_value():
    layer = nn.Linear(2, 1)
    y = layer(np.ones(2))
    init.zeros_(layer.weight)
    with pytest.raises(ValueError, match="has changed since"):
        np.asarray(y)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda w: init.zeros_(w[0]), TypeError, "sets a variable or a buffer"),
        (lambda w: init.zeros_(None), TypeError, "not this NoneType"),
        (lambda w: init.xavier_normal_(w), ValueError, "2 axes or more"),
        (lambda w: init.eye_(w), ValueError, "sets a matrix"),
        (lambda w: init.uniform_(w, 1, 0), ValueError, "a <= b"),
        (lambda w: init.trunc_normal_(w, 100), ValueError, "never lie"),
        (lambda w: init.calculate_gain("gelu"), ValueError, "nonlinearity must be one of"),
        (lambda w: ng.jit(lambda: init.normal_(w))(), ValueError, "in a trace"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(nn.Parameter(np.zeros(3)))
