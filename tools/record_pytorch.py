"""Record PyTorch's values and gradients for tests/ops/test_against_pytorch.py.

Run it from the repository's root, with the `bench` extra installed. Each case is one flat float64
array: the inputs, the error, the output and the gradients. `cases` holds their shapes and settings.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

TARGET = Path(__file__).parent.parent / "tests" / "ops" / "pytorch.npz"


def conv(x, w, stride=1, padding=0, dilation=1):
    function = getattr(functional, f"conv{x.ndim - 2}d")
    return function(x, w, None, stride, padding, dilation, groups=x.shape[1] // w.shape[1])


def deconv(x, w, stride, padding, dilation):
    return functional.conv_transpose3d(x, w, None, stride, padding, dilation=dilation)


def max_pool(x, window, stride=None, padding=0):
    return getattr(functional, f"max_pool{x.ndim - 2}d")(x, window, stride, padding)


def avg_pool(x, window, stride=None, padding=0):
    function = getattr(functional, f"avg_pool{x.ndim - 2}d")
    return function(x, window, stride, padding, count_include_pad=False)


def attention(q, k, v, mask=None, scale=None):
    mask = None if mask is None else torch.tensor(mask, dtype=torch.bool)
    return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)


def ctc(activations, labels, percentages, label_lens):
    steps = [p * len(activations) // 100 for p in percentages]
    logs = activations.log_softmax(-1)
    return functional.ctc_loss(logs, torch.tensor(labels), steps, label_lens, reduction="none")


def settings(**given):
    return given


CASES = [
    (conv, [(2, 2, 7), (3, 2, 3)], {}),
    (conv, [(1, 2, 11), (2, 2, 4)], settings(stride=3, padding=[2], dilation=2)),
    (conv, [(2, 1, 9), (2, 1, 2)], settings(stride=4, padding=[3])),
    (conv, [(1, 2, 6), (2, 2, 3)], settings(padding="same", dilation=2)),
    (conv, [(2, 4, 5, 4), (6, 2, 3, 2)], settings(stride=2, padding=[1, 0])),
    (conv, [(1, 3, 6, 7), (3, 1, 2, 3)], settings(stride=[1, 2], padding=[0, 2], dilation=[3, 2])),
    (conv, [(2, 3, 4, 4), (2, 3, 1, 1)], settings(stride=2)),
    (conv, [(1, 2, 3, 4, 5), (2, 2, 2, 2, 3)], settings(stride=[1, 2, 2], padding=[1, 0, 1])),
    (
        deconv,
        [(2, 2, 1, 3, 2), (2, 3, 1, 3, 2)],
        settings(stride=[1, 2, 3], padding=[0, 1, 0], dilation=[1, 1, 2]),
    ),
    *(
        (pool, [shape], given)
        for pool in (max_pool, avg_pool)
        for shape, given in [
            ((2, 2, 7), settings(window=[2])),
            ((1, 2, 5, 6), settings(window=[3, 3], stride=2, padding=[1, 1])),
            ((1, 1, 3, 4, 6), settings(window=[2, 3, 2], stride=[1, 1, 3], padding=[0, 1, 1])),
        ]
    ),
    (attention, [(2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 2)], {}),
    (attention, [(1, 2, 3, 2)] * 3, settings(mask=np.tri(3, dtype=int).tolist(), scale=0.3)),
    (attention, [(2, 2, 2, 3), (2, 1, 4, 3), (2, 1, 4, 3)], settings(mask=[[1, 0, 1, 1]])),
    (
        ctc,
        [(8, 4, 4)],
        settings(
            labels=[1, 2, 2, 3, 3, 1, 2], percentages=[100, 55, 80, 25], label_lens=[4, 1, 0, 2]
        ),
    ),
    (ctc, [(3, 1, 3)], settings(labels=[2, 2], percentages=[100], label_lens=[2])),
]


def main():
    rng, arrays, cases = np.random.default_rng(0), {}, {}

    def drawn(shape):
        # Few significant bits keep the file small.
        return torch.tensor(rng.integers(-2048, 2048, shape) / 1024)

    for number, (function, shapes, given) in enumerate(CASES):
        inputs = [drawn(shape).requires_grad_() for shape in shapes]
        output = function(*inputs, **given)
        error = drawn(output.shape)
        parts = [*inputs, error, output, *torch.autograd.grad(output, inputs, error)]
        name = f"{function.__name__}-{number}"
        arrays[name] = np.concatenate([part.detach().numpy().ravel() for part in parts])
        cases[name] = {"shapes": [part.shape for part in parts], "settings": given}
    np.savez_compressed(TARGET, cases=json.dumps(cases), version=str(torch.__version__), **arrays)


if __name__ == "__main__":
    main()
