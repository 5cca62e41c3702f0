import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import nn
from tests.nn.harness import Case, check, check_jitted

SHAPES = {1: (2, 2, 7), 2: (2, 1, 5, 6), 3: (1, 2, 3, 4, 5)}
AXES = {1: "N C REC", 2: "N C H W", 3: "N C D H W"}


def case(name, *args, x=None, **kwargs):
    rank = int(name[-2])

    def ties(rng):
        return rng.integers(-2, 1, SHAPES[rank]).astype(float)

    given = x or (ties if "Max" in name else SHAPES[rank])
    made = Case(lambda nn: getattr(nn, name)(*args, **kwargs), given, axes=not x and [AXES[rank]])
    return f"{name} {args} {kwargs}{' special' * bool(x)}", made


CASES = dict(
    [
        case("MaxPool1d", 2),
        case("MaxPool1d", 2, ceil_mode=True, return_indices=True),
        case("MaxPool1d", 2, 2, 1, ceil_mode=True),
        case("MaxPool1d", 8, 3, ceil_mode=True),
        case("MaxPool1d", 3, 1, 1, 2, True),
        case("MaxPool1d", 3, 2, 1, 1, True, x=lambda rng: np.full((2, 5), -np.inf)),
        case("MaxPool2d", 3, 2, 1),
        case("MaxPool2d", (2, 3), (2, 1), (1, 0), (3, 2), True, True),
        case("MaxPool2d", 2, return_indices=True, x=(2, 5, 4)),
        case("MaxPool3d", 2, (1, 2, 3), 1, (1, 2, 1), True, True),
        case("AvgPool1d", 2),
        case("AvgPool1d", 3, 2, 1),
        case("AvgPool1d", 4, 3, 1, True),
        case("AvgPool1d", 2, 2, 1, True),
        case("AvgPool1d", 4, 3, 1, True, False),
        case("AvgPool2d", (3, 2), 2, 1, count_include_pad=False),
        case("AvgPool2d", 3, (3, 2), (0, 1), True),
        case("AvgPool2d", 3, 2, 1, True, divisor_override=5),
        case("AvgPool2d", 2, x=(2, 4, 5)),
        case("AvgPool3d", (2, 3, 2), 2, (1, 1, 0), True),
        case("AvgPool3d", 2, divisor_override=1),
        *(case("AdaptiveAvgPool1d", size) for size in (1, 3, 7, 10)),
        *(case("AdaptiveAvgPool2d", size) for size in (1, 3, (None, 4), (4, 1), (None, None))),
        case("AdaptiveAvgPool2d", 2, x=(2, 3, 4)),
        case("AdaptiveAvgPool3d", (2, 2, 3)),
        *(case("AdaptiveMaxPool1d", size, True) for size in (1, 4, 10)),
        *(
            case("AdaptiveMaxPool2d", size, True)
            for size in (3, (None, 4), (2, None), (None, None))
        ),
        case("AdaptiveMaxPool2d", 1),
        case("AdaptiveMaxPool3d", (2, 2, 3), True),
    ]
)


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    check("pooling", name, CASES[name])


@pytest.mark.slow
def test_matches_pytorch_when_compiled():
    check_jitted("pooling", CASES, "cpu")


def test_lengths_stay_open(default):
    traces = []
    net = nn.Sequential(
        nn.MaxPool1d(2, 1, ceil_mode=True),
        nn.AvgPool1d(3, 1, 1, count_include_pad=False),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveMaxPool1d(3),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
    )
    pooled = ng.jit(lambda x: (traces.append(1), net(x))[1], dynamic=True)
    for shape in [(2, 3, 11), (5, 3, 20), (4, 3, 9)]:
        x = np.random.default_rng(0).normal(size=shape)
        assert_allclose(pooled(x), np.asarray(net(x)))
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.MaxPool3d(2), "MaxPool3d takes 5 axes"),
        (nn.MaxPool2d(2, padding=2), "more than half"),
        (nn.MaxPool2d((2, 2, 2)), "kernel_size must be one number or 2"),
        (nn.MaxPool2d(5), "does not fit"),
        (nn.AvgPool2d(2, 0), "AvgPool2d's stride must be"),
        (nn.AvgPool2d(2, divisor_override=0), "must not be 0"),
        (nn.AdaptiveAvgPool2d(-1), "output_size must be"),
    ],
)
def test_mistakes_are_named(layer, message):
    with pytest.raises(ValueError, match=message):
        layer(np.ones((2, 4, 4)))
