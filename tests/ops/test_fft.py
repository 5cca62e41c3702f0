import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
from tests.marks import slow

RNG = np.random.default_rng(0)
ONE_AXIS = [{}, {"n": 1}, {"n": 4, "axis": 1, "norm": "ortho"}, {"n": 9, "norm": "forward"}]
SEVERAL = [{}, {"s": (3, 7), "axes": (2, 0), "norm": "ortho"}, {"s": (-1, 4), "axes": (0, 1)}]
CASES = [
    *((name, x) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for x in ONE_AXIS),
    *(
        (name + end, x)
        for name in ("fft", "ifft", "rfft", "irfft")
        for end in "2n"
        for x in SEVERAL
    ),
    *((name, x) for name in ("fftshift", "ifftshift") for x in ({}, {"axes": 1})),
]


def signal(name, *shape):
    real, imaginary = RNG.normal(size=(2, *shape))
    return real if name.startswith(("rfft", "ihfft")) else real + 1j * imaginary


def inner(x, y):
    return (x.conj() * y).real.sum()


def check(name, options):
    ours, numpys = (lambda x, m=m: getattr(m, name)(x, **options) for m in (ng.fft, np.fft))
    x, t = signal(name, 2, 2, 5, 6)

    def energy(x):
        return inner(ours(x), ours(x)) / 2

    def everything(x, t):
        curvature = ng.jvp(ng.grad(energy)(x), x, t)
        return ours(x), ng.grad(energy)(x), curvature, ng.vmap(ours, -1)(xp.stack([x, t], -1))

    y, slope, curvature, mapped = ng.jit(everything)(x, t)
    assert_allclose(y, numpys(x), atol=1e-12, strict=True)
    assert_allclose(inner(slope, t), inner(y, numpys(t)))
    assert_allclose(inner(curvature, x), inner(y, numpys(t)))
    assert_allclose(mapped, [y, numpys(t)], atol=1e-12)


@pytest.mark.slow_on("cpu", "gpu")
@pytest.mark.parametrize(
    ("name", "options"), [x if "ortho" in str(x) else slow(*x) for x in CASES], ids=str
)
def test_values_derivatives_and_vmap(default, name, options):
    check(name, options)


def test_a_convolution_of_any_length_compiles_once(default):
    traces = []

    def convolved(x):
        traces.append(x)
        n = 2 * x.shape[0] - 1
        return np.fft.irfft(np.fft.rfft(x, n) ** 2, n)

    f = ng.jit(ng.grad(lambda x: (convolved(x) ** 2).sum() / 4, return_value=True), dynamic=True)
    for n in (7, 12, 31):
        x = RNG.normal(size=n)
        (slope, value), full = f(x), np.convolve(x, x)
        assert_allclose(value, (full**2).sum() / 4)
        assert_allclose(slope, np.correlate(full, x))
    assert len(traces) == 1


def test_named_axes_keep_their_names_and_may_get_lengths_late(run):
    time, data = ng.make_axis(name="time"), RNG.normal(size=(7, 3)).astype(np.float32)
    x = ng.placeholder([time, ng.make_axis(3, "channel")])
    spectrum = ng.fft.rfft(x, axis="time")
    time.length = 7
    assert spectrum.axes.names == ("time", "channel")
    assert_allclose(run(spectrum, {x: data}), np.fft.rfft(data, axis=0), atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex64"])
def test_dtypes(dtype):
    assert ng.fft.fft(np.ones(3, dtype)).dtype == np.fft.fft(np.ones(3, dtype)).dtype


def test_an_empty_batch(default):
    assert ng.jit(ng.fft.rfft)(np.ones((0, 4))).shape == (0, 3)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(default, name):
    ours, numpys = getattr(xp.fft, name), getattr(np.fft, name)
    assert ours(3, dtype=np.float32).dtype == np.float32
    open_length = ng.jit(lambda x: ours(x.shape[0], x[0]), dynamic=True)
    for n in (1, 6, 7):
        assert_allclose(np.asarray(ours(n, 0.3)), numpys(n, 0.3), strict=True)
        assert_allclose(open_length(np.full(n, 0.3)), numpys(n, 0.3), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ng.fft.fft(x, 0), "of 0 points"),
        (lambda x: ng.fft.fft(x, 2.5), "of 2.5 points"),
        (lambda x: ng.fft.irfft(x[:, :1]), "of 0 points"),
        (lambda x: ng.fft.fft(x, axis=2), "no axis at position 2"),
        (lambda x: ng.fft.hfft(x, norm="none"), "no norm 'none'"),
        (lambda x: ng.fft.fftn(x, axes=(0, 0)), "a position twice"),
        (lambda x: ng.fft.fftn(x, axes=()), "needs an axis"),
        (lambda x: ng.fft.fft2(x, s=(2,)), "1 lengths for 2 axes"),
        (lambda x: ng.fft.rfft(x * 1j), "does not take complex"),
        (lambda x: ng.fft.fft(ng.tensor(x, ["a", "b"])), "give the axis or its name"),
        (lambda x: ng.fft.fftfreq(0), "no frequencies of 0 points"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones((2, 3)))
