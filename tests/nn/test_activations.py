import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import nn
from tests.nn.harness import Case, check, check_jitted


def kinks(rng):
    return np.r_[-800, -6, -3, -2, -1, 0, 0.5, 1, 2, 3, 6, 20, 21, 800, 2 * rng.normal(size=6)]


def layer(name, *args, **kwargs):
    return lambda nn: getattr(nn, name)(*args, **kwargs)


PLAIN = "ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU GELU SiLU Mish Sigmoid LogSigmoid Tanh Hardtanh"
PLAIN += " Hardsigmoid Hardswish Softplus Softsign"
SETTINGS = [
    ("LeakyReLU", -0.3),
    ("ELU", 0.4),
    ("CELU", 2),
    ("GELU", "tanh"),
    ("Hardtanh", -2, 0.5),
    ("Softplus", 2, 4),
    ("Softplus", -0.5),
]
CASES = {name: Case(layer(name), kinks, axes=["N"]) for name in PLAIN.split()}
CASES |= {str(given): Case(layer(*given), kinks) for given in SETTINGS}
CASES |= {
    f"{name} {dim}": Case(layer(name, dim), (2, 4, 6), axes=[axes])
    for name in ("Softmax", "LogSoftmax", "GLU")
    for dim, axes in [(0, "N C H"), (1, "N C H"), (-1, "N REC C")]
}
CASES |= {
    # PyTorch rounds this slope, and CELU's 1 / alpha, to float32. The slope has a test of its own.
    "Hardsigmoid": Case(layer("Hardsigmoid"), np.arange(-4, 4.5, 0.5), axes=["N"]),
    "in place": Case(layer("ReLU", inplace=True), kinks, call=lambda f, x: f(x * 2)),
    "PReLU by channel": Case(layer("PReLU", 3), (2, 3, 4), axes=["N C H"]),
    "PReLU of a sequence": Case(layer("PReLU", 3), (2, 3, 4), axes=["N C REC"]),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    check("activations", name, CASES[name])


def test_matches_pytorch_when_compiled():
    check_jitted("activations", {name: CASES[name] for name in PLAIN.split()}, "cpu")


def test_hardsigmoid_is_flat_at_its_kinks(default):
    slope = ng.jit(ng.grad(lambda x: nn.Hardsigmoid()(x).sum()))
    assert_allclose(slope(np.array([-4, -3, -2.9, 2.9, 3, 4])), [0, 0, 1 / 6, 1 / 6, 0, 0], 1e-15)


def test_a_dim_may_be_a_name():
    x = np.log([[1, 3], [3, 9]], dtype=np.float32)
    y = ng.jit(lambda x: ng.positional(nn.Softmax("row")(ng.tensor(x, ["row", "column"]))))(x)
    assert_allclose(y, [[0.25, 0.25], [0.75, 0.75]], rtol=1e-6)


def test_settings_show_and_can_be_changed_or_inherited():
    class Doubled(nn.LeakyReLU):
        times: int = 2

        def forward(self, x):
            return self.times * super().forward(x)

    leaky = Doubled(0.5)
    leaky.negative_slope = 0.25
    assert float(leaky(np.array(-4.0))) == -2
    assert repr(nn.LeakyReLU(0.5)) == "LeakyReLU(negative_slope=0.5)"
    assert nn.PReLU(2).state_dict()["weight"].tolist() == [0.25, 0.25]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("Softmax",), "Softmax needs `dim`"),
        (("Softmax", 2), "no axis at position"),
        (("GELU", "fast"), "approximate must be one of"),
        (("GLU",), "cannot halve a length of 3"),
        (("PReLU", 2), "num_parameters=2"),
        (("CELU", 0), "alpha must not be 0"),
        (("Hardtanh", 1, 0), "above its max_val"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        layer(*given)(nn)(np.ones((2, 3)))
