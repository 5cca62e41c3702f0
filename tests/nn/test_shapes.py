import numpy as np
import pytest

import ngraph as ng
from ngraph import nn
from ngraph.nn import functional as F
from tests.nn.harness import Case, check, check_jitted

LINE, IMAGE, VOLUME = (2, 1, 5), (2, 1, 3, 4), (1, 1, 2, 3, 2)
AXES = {3: ["N C W"], 4: ["N C H W"], 5: ["N C D H W"]}


def upsample(shape, *args):
    return f"{shape} {args}", Case(lambda nn: nn.Upsample(*args), shape, axes=AXES[len(shape)])


def function(name, x, *args, axes=None, **kwargs):
    made = Case(lambda nn: lambda x: getattr(nn.functional, name)(x, *args, **kwargs), x, axes=axes)
    return f"{name} {args} {kwargs}", made


CASES = dict(
    [
        *(
            upsample(LINE, *target, mode)
            for mode in ("nearest", "nearest-exact", "linear", "area")
            for target in [(3, None), (12, None), (None, 3), (None, 1.7), (None, 0.5)]
        ),
        upsample(LINE, None, 1.1, "linear"),
        upsample(LINE, None, 1.7, "linear", False, True),
        upsample(LINE, 1, None, "linear", True),
        upsample(IMAGE, None, (2, 1.5)),
        upsample(IMAGE, None, (1.3, 2.2)),
        upsample(IMAGE, (2, 3), None, "area"),
        *(
            upsample(IMAGE, *target, mode, corners)
            for mode in ("bilinear", "bicubic")
            for target in [((5, 3), None), (None, (1.5, 1.8))]
            for corners in (False, True)
        ),
        upsample(VOLUME, None, 2),
        upsample(VOLUME, (3, 2, 5), None, "trilinear"),
        upsample(VOLUME, None, 1.5, "trilinear", True),
        *(
            function("interpolate", (1, 1, 7, 3), (3, 5), None, mode, corners, antialias=True)
            for mode in ("bilinear", "bicubic")
            for corners in (False, True)
        ),
        function("pad", IMAGE, (1, 2), axes=AXES[4]),
        function("pad", IMAGE, (1, -1, 0, 2, 1, 0), value=0.1, axes=AXES[4]),
        *(
            function("pad", IMAGE, counts, mode, axes=AXES[4])
            for mode in ("reflect", "replicate", "circular")
            for counts in [(3, 1, 0, 2), (-2, 2, 1, -1)]
        ),
        function("one_hot", np.array([0, 3]), 5, axes=["N"]),
        function("normalize", (2, 3, 2), axes=AXES[3]),
        function("normalize", (2, 3), 1, 0),
        function("normalize", (2, 3), np.inf, -1),
        function("normalize", (2, 3, 2), 3, (1, 2)),
        function("normalize", lambda rng: np.array([[0, 0], [0.1, 0.2], [3, 4]]), eps=0.5),
    ]
)
CASES |= {
    "Flatten": Case(lambda nn: nn.Flatten(), (2, 3, 2, 2), axes=AXES[4]),
    "Flatten inner": Case(lambda nn: nn.Flatten(2, -2), (2, 2, 3, 2, 2), axes=AXES[5]),
    "Flatten all": Case(lambda nn: nn.Flatten(0), (2, 3)),
    "Flatten none": Case(lambda nn: nn.Flatten(), (0, 3, 2)),
    "Unflatten": Case(lambda nn: nn.Unflatten(1, (2, -1)), (2, 6), axes=["N C"]),
    "Unflatten first": Case(lambda nn: nn.Unflatten(-2, (3, 2)), (6, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    check("shapes", name, CASES[name])


def test_one_hot_counts_the_classes_of_values():
    rows = np.asarray(F.one_hot(np.array([2, 0])))
    assert (rows.dtype, rows.tolist()) == (np.int64, [[0, 0, 1], [1, 0, 0]])


@pytest.mark.slow
def test_matches_pytorch_when_compiled():
    check_jitted("shapes", CASES, "cpu")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (nn.Upsample(), "either size or scale_factor"),
        (nn.Upsample(2, 2), "either size or scale_factor"),
        (nn.Upsample(2, mode="bilinear"), "3 axes by 'bilinear'"),
        (nn.Upsample(2, mode="lanczos"), "not 'lanczos'"),
        (nn.Upsample(2, align_corners=True), "no align_corners"),
        (nn.Upsample(scale_factor=0.1), "leaves nothing"),
        (nn.Flatten(2, 1), "comes after"),
        (nn.Unflatten(2, (2, -1)), "cannot split a length of 5"),
        (lambda x: F.pad(x, (1,)), "two counts"),
        (lambda x: F.pad(x, (5, 0), "reflect"), "cannot pad a length of 5"),
        (lambda x: F.pad(x, (1, 0), "reflect", 2), "no value"),
        (lambda x: F.pad(x, (4, -2), "circular"), "cannot pad a length of 5"),
        (F.one_hot, "integer labels"),
        (ng.jit(lambda x: F.one_hot(x.astype(int))), "needs num_classes"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones(LINE))
