"""Masks that would be misread: additive ones in attention, and those of NumPy's masked arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
from ngraph.frontends import neon

QUERY, KEY, FEATURE = ng.Axis(3, "query"), ng.Axis(3, "key"), ng.Axis(1, "feature")
ZEROS, VALUES = np.zeros((3, 1), np.float32), np.array([[1], [2], [3]], np.float32)
IS_PAST = np.tri(3, dtype=bool)
HIDDEN = np.ma.array([0, 1, 2], mask=[False, True, False])


def _by_position(**given):
    return ng.attention(ZEROS, ZEROS, VALUES, **given)


def _by_name(**given):
    q, k, v = (ng.tensor(x, [a, FEATURE]) for x, a in ((ZEROS, QUERY), (ZEROS, KEY), (VALUES, KEY)))
    named = {role: ng.tensor(x, [QUERY, KEY]) for role, x in given.items()}
    return ng.attention(q, k, v, key_axis=KEY, feature_axis=FEATURE, **named)


@pytest.mark.parametrize("attend", [_by_position, _by_name])
@pytest.mark.parametrize("blocked", [-np.inf, -1e9, -10000])
def test_an_additive_mask_is_refused_and_the_advice_works(default, attend, blocked):
    additive = np.where(IS_PAST, 0, blocked)
    with pytest.raises(ValueError, match="`bias`"):
        ng.jit(lambda: attend(mask=additive))()
    with pytest.raises(ValueError, match="`bias`"):
        ng.jit(lambda mask: attend(mask=mask))(additive)

    @ng.jit
    def advised(x):
        return attend(bias=x), attend(mask=x == 0), attend(mask=ng.maximum(x + 1, 0))

    assert_allclose(np.squeeze(advised(additive.astype(np.float32))), [[1, 1.5, 2]] * 3, rtol=1e-6)


@pytest.mark.parametrize("causal", [False, True])
def test_neon_refuses_an_additive_mask(run, causal):
    time = ng.Axis(3, "REC")
    x, mask = ng.constant(VALUES, [time, FEATURE]), ng.placeholder([time])
    y = neon.MultiHeadAttention(1, causal=causal)(x, mask=mask)
    with pytest.raises(ValueError, match="`bias`"):
        run(y, {mask: [0, 0, -np.inf]})


@pytest.mark.parametrize(
    "enter",
    [
        lambda x: ng.jit(ng.sum)(x),
        lambda x: ng.grad(lambda y: (y * x).sum())(np.ones(3)),
        lambda x: ng.vmap(ng.exp)(x),
        lambda x: ng.sum(x),
        lambda x: xp.asarray([x, x]),
        lambda x: xp.asarray([x, x], float),
        lambda x: xp.ones(3)[x],
        lambda x: ng.tensor(x, [KEY]),
        lambda x: ng.variable(initial_value=x),
        lambda x: setattr(ng.variable([KEY]), "value", x),
        lambda x: ng.assign(ng.variable([KEY]), x),
        lambda x: ng.default_transformer().computation(y := ng.placeholder([KEY]), y)(x),
        lambda x: list(ng.data.Batches(x, 3)),
        lambda x: neon.ArrayIterator({"x": {"data": x, "axes": ("N",)}}, 3),
    ],
)
def test_a_masked_array_is_said_wherever_it_enters(default, enter):
    enter(HIDDEN.filled(0))
    enter(np.ma.array(HIDDEN.data))
    with pytest.warns(UserWarning, match=r"mask is ignored.*\nFix: .*filled"):
        enter(HIDDEN)


def test_a_masked_array_is_said_in_a_later_call_too(default):
    total = ng.jit(ng.sum)
    assert total(HIDDEN.filled(0)) == total(np.ma.array(HIDDEN.filled(0))) == 2
    with pytest.warns(UserWarning, match="mask is ignored"):
        total(HIDDEN)
