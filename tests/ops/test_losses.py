import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import ngraph as ng

K, N = ng.make_axes({"K": 3, "N": 2})
Z = np.array([[0.5, -1], [2, 0], [-1, 3]])
T = np.array([[1, 0.25], [0, 0.25], [0, 0.5]])


@pytest.fixture
def z():
    return ng.placeholder([K, N], np.float64)


@pytest.fixture
def t():
    return ng.constant(T, [K, N], np.float64)


def total(x):
    return ng.sum(x, out_axes=())


def test_softmax_chooses_its_axes_and_does_not_overflow(run, z):
    got = run([ng.softmax(z), ng.softmax(z, [N]), ng.softmax(z, over=["K", "N"])], {z: Z + 1000})
    assert_allclose(got, [special.softmax(Z, axis) for axis in (0, 1, None)], 1e-12)


def test_cross_entropy_multi_in_each_form(run, z, t):
    y = ng.softmax(z)
    flags = [{}, {"enable_softmax_opt": False}, {"enable_diff_opt": False}, {"usebits": True}]
    losses = [ng.cross_entropy_multi(y, t, **flag) for flag in flags]
    *got, summed = run([*losses, ng.cross_entropy_multi(y, t, out_axes=())], {z: Z})
    expected = -(T * special.log_softmax(Z, 0)).sum(0)
    assert_allclose(got, [expected] * 3 + [expected / np.log(2)], 1e-12)
    assert_allclose(summed, expected.sum(), 1e-12)


def test_a_capped_cross_entropy_keeps_its_gradient(run, z, t):
    loss = ng.cross_entropy_multi(ng.softmax(z), t)
    value, slope = run([loss, ng.deriv(total(loss), z)], {z: 1000 * Z})
    assert value.tolist() == [50, 50]
    assert_allclose(slope, special.softmax(1000 * Z, 0) - T, 1e-12)


def test_a_masked_logit_adds_nothing(run):
    z = ng.placeholder([K])
    loss = ng.cross_entropy_multi(ng.softmax(z), ng.constant([1, 0, 0], [K]))
    value, slope = run([loss, ng.deriv(loss, z)], {z: [0, 0, -np.inf]})
    assert_allclose([value, *slope], [np.log(2), -0.5, 0.5, 0], 1e-6)


def test_cross_entropy_binary_in_each_form(run, z, t):
    y = ng.sigmoid(z)
    flags = [{}, {"enable_sig_opt": False}, {"enable_diff_opt": False}]
    inner = [ng.cross_entropy_binary_inner(y, t, **flag) for flag in flags]
    *got, bits = run([*inner, ng.cross_entropy_binary(y, t, usebits=True)], {z: Z})
    expected = -(T * special.log_expit(Z) + (1 - T) * special.log_expit(-Z))
    assert_allclose(got, [expected] * 3, 1e-12)
    assert_allclose(bits, expected.sum(0) / np.log(2), 1e-12)


def test_a_saturated_sigmoid_keeps_its_gradient(run, z, t):
    loss = ng.cross_entropy_binary(ng.sigmoid(z), t, out_axes=())
    # This is y - t, arranged so that nothing cancels where y is nearly 1.
    expected = (1 - T) * special.expit(1000 * Z) - T * special.expit(-1000 * Z)
    assert_allclose(run(ng.deriv(loss, z), {z: 1000 * Z}), expected, 1e-12)


@pytest.mark.parametrize(
    "loss", [ng.cross_entropy_multi, ng.cross_entropy_binary, ng.cross_entropy_binary_inner]
)
def test_unmatched_axes_are_refused(z, loss):
    with pytest.raises(ng.UnmatchedAxesError):
        loss(z, ng.placeholder({"other": 3, "N": 2}))


def test_one_hot_truncates_and_puts_its_axis_first(run):
    x = ng.placeholder([N])
    assert run(ng.one_hot(x, K), {x: [2.9, 0]}).tolist() == [[0, 1], [0, 0], [1, 0]]


def test_one_hot_refuses_an_outside_index_before_any_write(backend):
    x, calls = ng.placeholder([N]), ng.variable(())
    step = backend.computation(ng.sequential([ng.assign(calls, 1), ng.one_hot(x, K)]), x)
    for index in (-1, 3, np.nan):
        with pytest.raises(IndexError, match="one_hot") as caught:
            step([0, index])
        assert "partial" not in str(caught.value)
    assert backend.get(calls) == 0


def test_an_outside_index_from_storage_says_the_step_may_be_partial(run):
    with pytest.raises(IndexError, match="partial"):
        run(ng.one_hot(ng.variable((), initial_value=3), K))


def test_float32_indices_into_a_long_axis_are_refused():
    with pytest.raises(ValueError, match="integer dtype"):
        ng.one_hot(ng.placeholder(()), ng.make_axis(2**24 + 1))
