import warnings

import numpy as np
import pytest

import ngraph as ng
from ngraph import nn
from tests.nn import harness
from tests.nn.harness import Case

LINE, IMAGE, VOLUME = (2, 4, 6), (2, 2, 5, 4), (1, 2, 3, 4, 3)
NAMES = {3: "N C W", 4: "N C H W", 5: "N C D H W"}


def case(layer, shape, *args, output_size=None, axes=None, **kwargs):
    def call(conv, x):
        with warnings.catch_warnings():
            # PyTorch warns that uneven padding costs it a copy.
            warnings.filterwarnings("ignore", "Using padding='same'")
            return conv(x) if output_size is None else conv(x, output_size=output_size)

    names = [axes or NAMES[len(shape)]]
    return Case(lambda nn: getattr(nn, layer)(*args, **kwargs), shape, call=call, axes=names)


CASES = {
    "1d": case("Conv1d", LINE, 4, 3, 3),
    "1d over time": case("Conv1d", LINE, 4, 3, 3, 2, 1, axes="N F REC"),
    "1d unbatched": case("Conv1d", (4, 6), 4, 2, 2, groups=2, axes="C W"),
    "1d depthwise": case("Conv1d", LINE, 4, 8, 3, padding=2, dilation=2, groups=4, bias=False),
    "1d same, even": case("Conv1d", LINE, 4, 2, 4, padding="same"),
    "1d valid": case("Conv1d", LINE, 4, 2, 3, 2, "valid"),
    "2d": case("Conv2d", IMAGE, 2, 3, 3, padding=1),
    "2d uneven": case("Conv2d", IMAGE, 2, 4, (3, 2), (2, 1), (0, 2), (1, 2), 2),
    "2d same, dilated": case("Conv2d", IMAGE, 2, 2, (2, 3), padding="same", dilation=(3, 2)),
    "2d unbatched": case("Conv2d", IMAGE[1:], 2, 3, 1, 2, axes="C H W"),
    "3d": case("Conv3d", VOLUME, 2, 2, (2, 3, 1), (1, 2, 1), (1, 0, 1)),
    **{
        f"{layer} {mode}": case(layer, shape, shape[1], 2, size, padding=padding, padding_mode=mode)
        for mode in ("reflect", "replicate", "circular")
        for layer, shape, size, padding in [
            ("Conv1d", LINE, 4, "same"),
            ("Conv2d", IMAGE, 3, (2, 0)),
        ]
    },
    "transposed 1d": case("ConvTranspose1d", LINE, 4, 3, 3),
    "transposed 1d over time": case("ConvTranspose1d", LINE, 4, 2, 4, 2, 1, axes="N F REC"),
    "transposed 1d, extended": case("ConvTranspose1d", LINE, 4, 2, 2, 3, 0, 2, groups=2),
    "transposed 1d, dilated": case("ConvTranspose1d", LINE, 4, 2, 3, 1, 1, 2, dilation=3),
    "transposed 1d, cropped": case("ConvTranspose1d", LINE, 4, 2, 2, 2, 4, 1, bias=False),
    "transposed 1d unbatched": case("ConvTranspose1d", (4, 3), 4, 2, 3, 2, axes="C W"),
    "transposed 2d": case("ConvTranspose2d", IMAGE, 2, 2, (3, 2), (2, 1), (1, 0), (1, 0), 2),
    "transposed 2d, sized": case("ConvTranspose2d", IMAGE, 2, 1, 3, 2, 1, output_size=(10, 7)),
    "transposed 1d, sized": case("ConvTranspose1d", LINE, 4, 1, 3, 2, output_size=(2, 1, 14)),
    "transposed 3d": case("ConvTranspose3d", VOLUME, 2, 1, 2, (2, 1, 1), (0, 1, 0)),
    "conv2d": Case(lambda nn: nn.functional.conv2d, IMAGE, (4, 1, 2, 2), (4,), stride=2, groups=2),
    "conv_transpose1d": Case(lambda nn: nn.functional.conv_transpose1d, LINE, (4, 1, 2), stride=2),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    harness.check("convolution", name, CASES[name])


@pytest.mark.parametrize(
    "names", [["2d uneven", "transposed 2d"], pytest.param(list(CASES), marks=pytest.mark.slow)]
)
def test_matches_pytorch_in_native_code(names):
    harness.check_jitted("convolution", {name: CASES[name] for name in names}, "cpu")


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: nn.Conv2d(3, 4, 3, groups=2), (), "groups=2 must divide in_channels=3"),
        (lambda: nn.Conv2d(2, 4, (3, 3, 3)), (), "Conv2d's kernel_size must be one number or 2"),
        (lambda: nn.Conv1d(2, 4, 3, 0), (), "Conv1d's stride must be a whole number, 1 or more"),
        (lambda: nn.Conv1d(2, 4, 3, 2, "same"), (), "'same' only with a stride of 1"),
        (lambda: nn.Conv1d(2, 4, 3, padding="full"), (), "padding must be one of 'same', 'valid'"),
        (lambda: nn.Conv1d(2, 4, 3, padding_mode="edge"), (), "padding_mode must be one of"),
        (lambda: nn.Conv2d(3, 4, 3), (1, 8, 8, 3), "Conv2d has in_channels=3, but its input has 8"),
        (lambda: nn.Conv2d(3, 4, 3), (1, 6, 8, 8), "Conv2d has in_channels=3, but its input has 6"),
        (lambda: nn.Conv2d(3, 4, 3), (8, 8), "Conv2d takes 4 axes, or 3 without a batch, not 2"),
        (lambda: nn.Conv1d(1, 1, 5), (1, 1, 4), "a window that spans 5 does not fit"),
        (lambda: nn.Conv1d(1, 1, 1, 1, 2, padding_mode="reflect"), (1, 2), "a length of 2 by 2"),
        (lambda: nn.ConvTranspose1d(1, 1, 2, 2, 0, 2), (1, 3), "output_padding must be below"),
        (lambda: nn.ConvTranspose1d(1, 1, 2, 1, 2), (1, 3), "leaves nothing"),
        (lambda: lambda x: nn.ConvTranspose1d(1, 1, 2, 2)(x, [9]), (1, 3), "from 6 to 7"),
    ],
)
def test_mistakes_are_named(make, shape, message):
    with pytest.raises(ValueError, match=message):
        make()(np.zeros(shape))


def test_a_transposed_convolution_pads_only_with_zeros():
    with pytest.raises(NotImplementedError, match="padding_mode='reflect'"):
        nn.ConvTranspose2d(1, 1, 2, padding_mode="reflect")


def test_a_batch_axis_is_not_taken_for_the_channels():
    x = ng.tensor(np.zeros((3, 4, 4)), ["N", "H", "W"])
    with pytest.raises(ValueError, match="Conv2d takes 4 axes"):
        nn.Conv2d(3, 1, 1)(x)
