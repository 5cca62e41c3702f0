import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import nn
from tests.nn import harness
from tests.nn.harness import Case

NAMES = {2: "N F", 3: "N C W", 4: "N C H W", 5: "N C D H W"}


def case(layer, shape, *args, axes=None, **kwargs):
    names = [axes or NAMES[len(shape)]]
    return Case(lambda nn: getattr(nn, layer)(*args, **kwargs), shape, axes=names)


def twice(layer, x, y):
    return layer(x), layer(y)


STATISTICS = np.array([0.5, -1, 2]), np.array([1, 0.25, 3])
CASES = {
    "batch 1d": case("BatchNorm1d", (5, 3), 3),
    "batch 1d over time": case("BatchNorm1d", (2, 3, 4), 3, 1e-2, 0.3, axes="N F REC"),
    "batch 2d": case("BatchNorm2d", (2, 3, 2, 3), 3),
    "batch 2d of one image": case("BatchNorm2d", (1, 3, 2, 2), 3, bias=False),
    "batch 3d": case("BatchNorm3d", (2, 2, 2, 1, 2), 2, affine=False),
    "batch, untracked": case("BatchNorm1d", (5, 3), 3, track_running_stats=False),
    "batch, cumulative": case("BatchNorm1d", (5, 3), 3, momentum=None),
    "batch, twice": Case(lambda nn: nn.BatchNorm1d(3, momentum=None), (4, 3), (2, 3), call=twice),
    "instance 1d": case("InstanceNorm1d", (2, 3, 4), 3),
    "instance 2d": case("InstanceNorm2d", (2, 3, 2, 3), 3, affine=True, track_running_stats=True),
    "instance unbatched": case("InstanceNorm1d", (3, 4), 3, 1e-3, 0.5, True, True, axes="C W"),
    "instance 3d": case("InstanceNorm3d", (1, 2, 2, 2, 2), 2, 0.1, None, False, True),
    "layer": case("LayerNorm", (2, 3, 4), 4, axes="N REC F"),
    "layer, no bias": case("LayerNorm", (3, 4), [4], 0.1, bias=False, axes="N C"),
    "layer, plain": case("LayerNorm", (4,), 4, elementwise_affine=False, axes="F"),
    "layer, 2 axes": case("LayerNorm", (2, 3, 4), (3, 4), axes="N H W"),
    "rms": case("RMSNorm", (2, 3, 4), 4, axes="N REC F"),
    "rms, 2 axes": case("RMSNorm", (2, 3, 4), (3, 4), 0.1, False, axes="N H W"),
    "group": case("GroupNorm", (2, 4, 2, 3), 2, 4),
    "group of all": case("GroupNorm", (3, 4), 1, 4, 0.1, bias=False),
    "group of one": case("GroupNorm", (2, 3, 4), 3, 3, affine=False, axes="N C REC"),
    "batch_norm": Case(lambda nn: nn.functional.batch_norm, (4, 3), *STATISTICS, (3,), (3,)),
    "batch_norm, training": Case(
        lambda nn: lambda x: nn.functional.batch_norm(x, None, None, training=True), (4, 3)
    ),
    "instance_norm": Case(lambda nn: nn.functional.instance_norm, (2, 3, 4)),
    "layer_norm": Case(lambda nn: lambda x, w: nn.functional.layer_norm(x, [3], w), (2, 3), (3,)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    harness.check("normalization", name, CASES[name])


@pytest.mark.parametrize(
    "names", [["batch 2d", "group"], pytest.param(list(CASES), marks=pytest.mark.slow)]
)
def test_matches_pytorch_in_native_code(names):
    harness.check_jitted("normalization", {name: CASES[name] for name in names}, "cpu")


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: nn.BatchNorm1d(3), (1, 3), "BatchNorm1d needs more than 1 value per channel"),
        (lambda: nn.InstanceNorm1d(3), (2, 3, 1), "InstanceNorm1d needs more than 1 value"),
        (lambda: nn.BatchNorm1d(3), (3,), "BatchNorm1d needs a batch"),
        (lambda: nn.BatchNorm2d(3), (2, 3, 4), "BatchNorm2d takes 4 axes, not 3"),
        (lambda: nn.BatchNorm1d(3), (2, 1), "BatchNorm1d has num_features=3, but its input has 1"),
        (lambda: nn.BatchNorm1d(3, momentum=9), (), "momentum must be a number from 0 to 1"),
        (lambda: nn.LayerNorm(3), (3, 1), r"normalized_shape\[-1\]=3, but its input has 1"),
        (lambda: nn.LayerNorm(3, None), (3,), "LayerNorm's eps must be"),
        (lambda: nn.GroupNorm(2, 3), (), "cannot split 3 channels 2 ways"),
        (lambda: nn.GroupNorm(2, 4), (2, 6), r"weight of GroupNorm has shape \(4,\)"),
        (lambda: nn.GroupNorm(2, 4, affine=False), (2, 3), "GroupNorm cannot make 2 groups"),
        (lambda: lambda x: nn.functional.batch_norm(x, None, None), (2, 3), "needs running_mean"),
        (
            lambda: lambda x: nn.functional.batch_norm(x, *STATISTICS, training=True),
            (2, 3),
            "not storage",
        ),
    ],
)
def test_mistakes_are_named(make, shape, message):
    with pytest.raises(ValueError, match=message):
        make()(np.zeros(shape))


def test_a_batch_of_one_is_refused_when_its_length_comes_later():
    batch = ng.make_axis(name="N")
    x = ng.placeholder([batch, ng.make_axis(3, "F")])
    y = nn.BatchNorm1d(3)(x)
    batch.length = 1
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        ng.transformers.allocate_transformer("numpy").computation(y, x)


def test_a_batch_of_one_is_refused_after_longer_ones_were_traced(default):
    layer = nn.BatchNorm1d(1)
    step = ng.jit(layer, dynamic=True)
    for length in (2, 5):
        step(np.arange(length, dtype=np.float32)[:, None])
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        step(np.zeros((1, 1), np.float32))
    assert_allclose(layer.running_var.value, [(0.9 + 0.1 * 0.5) * 0.9 + 0.1 * 2.5], rtol=1e-6)
    assert layer.num_batches_tracked.value == 2


def test_running_statistics_can_be_held_and_forgotten():
    layer, x = nn.BatchNorm1d(1), np.array([[1.0], [3.0]])
    layer(x)
    layer.track_running_stats = False
    assert_allclose(layer(x), [[-1], [1]], rtol=1e-4)
    assert_allclose(layer.running_mean.value, [0.2])
    layer.reset_running_stats()
    assert [x.tolist() for x in layer.state_dict().values()] == [[1], [0], [0], [1], 0]


def test_half_precision_statistics_are_summed_in_float32():
    x = np.tile(np.array([[299], [301]], np.float16), (500, 1))
    y = nn.BatchNorm1d(1, dtype=np.float16)(x)
    assert y.dtype == np.float16
    assert_array_equal(np.asarray(y), x - 300)
