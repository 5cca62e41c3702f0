"""Network ops against PyTorch's values and gradients, which tools/record_pytorch.py recorded."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng

with np.load(Path(__file__).with_name("pytorch.npz")) as archive:
    RECORDED = dict(archive)
CASES = json.loads(RECORDED["cases"].item())


def per_axis(value, keys):
    return dict(zip(keys, value)) if isinstance(value, list) else value


def named(x, names):
    return ng.tensor(x, list(names))


def ordered(y, names):
    return ng.positional(ng.axes_with_order(y, [y.axes.get_by_names(name) for name in names]))


def legacy_params(letters, **settings):
    params = {}
    for prefix, (value, default) in settings.items():
        values = [default] * len(letters) + value
        params |= {f"{prefix}_{a}": n for a, n in zip(letters[::-1], values[::-1])}
    return params


def listed(value, rank):
    return value if isinstance(value, list) else [value] * rank


def to_legacy(x, first=1, last=0):
    """PyTorch's layout as five axes, with the batch or the filters last."""
    x = x.reshape(*x.shape[:2], *[1] * (5 - x.ndim), *x.shape[2:])
    return named(x.transpose(first, 2, 3, 4, last), "CDHWN")


def from_legacy(y, shape):
    return ng.positional(y).transpose(4, 0, 1, 2, 3).reshape(shape)


def legacy_axes(shape):
    return dict(zip("CDHWN", [shape[1], *[1] * (5 - len(shape)), *shape[2:], shape[0]]))


def legacy_conv(function, x, w, shape, stride=1, padding=0, dilation=1):
    stride, padding, dilation = (listed(v, x.ndim - 2) for v in (stride, padding, dilation))
    params = legacy_params("dhw", str=(stride, 1), pad=(padding, 0), dil=(dilation, 1))
    return from_legacy(function(params, to_legacy(x), to_legacy(w), legacy_axes(shape)), shape)


def conv(x, w, shape, **settings):
    positions, space, taps = range(2, x.ndim), "DHW"[: x.ndim - 2], "TRS"[: x.ndim - 2]
    yield ng.conv(x, w, **{key: per_axis(value, positions) for key, value in settings.items()})

    groups = x.shape[1] // w.shape[1]
    y = ng.conv(
        named(x.reshape(len(x), groups, -1, *x.shape[2:]), f"NGC{space}"),
        named(w.reshape(groups, -1, *w.shape[1:]), f"GKC{taps}"),
        over="C",
        window=dict(zip(space, taps)),
        **{key: per_axis(value, space) for key, value in settings.items()},
    )
    yield ordered(y, f"NGK{space}").reshape(shape)
    if groups == 1:
        yield legacy_conv(ng.convolution, x, w, shape, **settings)


def deconv(x, w, shape, **settings):
    yield legacy_conv(ng.deconvolution, x, w, shape, **settings)


def pool(kind, x, shape, window, stride=None, padding=0):
    function, space = getattr(ng, f"{kind}_pool"), "DHW"[: x.ndim - 2]
    yield function(x, *(per_axis(v, range(2, x.ndim)) for v in (window, stride, padding)))
    y = function(named(x, f"NC{space}"), *(per_axis(v, space) for v in (window, stride, padding)))
    yield ordered(y, f"NC{space}")

    stride, padding = listed(stride or window, len(space)), listed(padding, len(space))
    params = legacy_params("cdhw", str=(stride, 1), pad=(padding, 0))
    params |= dict(zip("JTRS", ([1] * 4 + window)[-4:]), op=kind)
    yield from_legacy(ng.pooling(params, to_legacy(x), legacy_axes(shape)), shape)


def attention(q, k, v, shape, mask=None, scale=None):
    yield ng.attention(q, k, v, mask=mask and np.array(mask, bool), scale=scale)

    if k.shape[1] == q.shape[1]:
        k, v = named(k, "NHKF"), named(v, "NHKV")
    else:
        k, v = named(k[:, 0], "NKF"), named(v[:, 0], "NKV")
    if mask:
        mask = named(np.array(mask), "QK") if len(mask) > 1 else named(np.array(mask[0]), "K")
    y = ng.attention(named(q, "NHQF"), k, v, key_axis="K", feature_axis="F", mask=mask, scale=scale)
    yield ordered(y, "NHQV")


def ctc(x, shape, labels, percentages, label_lens):
    yield ng.ctc(x, np.array(labels), np.array(percentages), np.array(label_lens))
    lens = [named(np.float32(values), "N") for values in (percentages, label_lens)]
    yield ng.positional(ng.ctc(named(x, ["REC", "N", "V"]), named(np.int32(labels), "L"), *lens))


FORMS = {
    "conv": conv,
    "deconv": deconv,
    "max_pool": lambda *given, **settings: pool("max", *given, **settings),
    "avg_pool": lambda *given, **settings: pool("avg", *given, **settings),
    "attention": attention,
    "ctc": ctc,
}


@pytest.mark.parametrize("name", CASES)
def test_every_form_matches_pytorch(run, name):
    shapes, settings = CASES[name]["shapes"], CASES[name]["settings"]
    parts = np.split(RECORDED[name], np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    parts = [part.reshape(shape) for part, shape in zip(parts, shapes)]
    count = len(parts) // 2
    (*values, error), expected = parts[:count], parts[count:]
    fed = [ng.placeholder(dict(zip("abcde", x.shape)), np.float64) for x in parts[:count]]
    *inputs, seed = map(ng.positional, fed)

    outputs = FORMS[name.split("-")[0]](*inputs, error.shape, **settings)
    results = [z for y in outputs for z in (y, *(ng.deriv(y, x, seed) for x in inputs))]

    got = run(results, dict(zip(fed, [*values, error])))
    assert got
    for number, value in enumerate(got):
        assert_allclose(value, expected[number % count], rtol=1e-10, atol=1e-12, strict=True)
