import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng

X = np.array([-1.0, 0.5, 2.0])


@ng.custom_jvp
def spike(v):
    return (v > 0).astype(v.dtype), lambda dv: dv / (1 + abs(v)) ** 2


@ng.custom_jvp
def growth(x):
    """Its value has no derivative, so every order has to come from the rule."""
    y = ng.stop_gradient(ng.exp(2 * x))
    return y, lambda dx: 2 * y * dx


def test_a_surrogate_serves_both_modes_and_curvature(default):
    def f(v):
        cost = (spike(v) * v).sum()
        ones = ng.ones_like(v)
        return spike(v), ng.jvp(spike(v), v, ones), ng.deriv(cost, v), ng.hvp(cost, v, ones)

    slope, bend = 1 / (1 + abs(X)) ** 2, -2 * np.sign(X) / (1 + abs(X)) ** 3
    assert_allclose(ng.jit(f)(X), [X > 0, slope, (X > 0) + slope * X, 2 * slope + bend * X])


def test_a_rule_that_uses_its_result_holds_at_every_order(default):
    assert_allclose(ng.grad(ng.grad(ng.grad(growth)))(0.5), 8 * np.e)
    assert_allclose(ng.vmap(ng.grad(growth))(X), 2 * np.exp(2 * X))
    assert_allclose(ng.grad(lambda x: ng.vmap(growth)(x).sum())(X), 2 * np.exp(2 * X))


def test_it_works_in_a_loop(default):
    def f(x):
        return ng.scan(lambda c, _: (growth(c) / 10, None), x, length=2)[0]

    inner = np.exp(1) / 10
    assert_allclose(ng.grad(f)(0.5), 4 * inner * np.exp(2 * inner) / 10)


def test_trees_and_a_result_that_is_an_argument(default):
    @ng.custom_jvp
    def f(x, pair):
        return {"same": x, "other": pair[0]}, lambda dx, d: {"same": dx * x + d[1], "other": None}

    slopes = ng.grad(lambda *args: sum(f(*args).values()), argnums=(0, 1))(3.0, (1.0, 1.0))
    assert slopes == (3, (0, 1))


def test_a_tensor_that_is_no_argument_has_no_derivative(default):
    def f(x, w):
        return ng.custom_jvp(lambda x: (x * w, lambda dx: dx * w))(x)

    assert ng.grad(f)(2.0, 3.0) == 3
    for derivative in (ng.grad(f, argnums=1), ng.jacobian(f, 1, mode="forward")):
        with pytest.raises(NotImplementedError, match="not its argument"):
            derivative(2.0, 3.0)


@pytest.mark.parametrize("mode", ["forward", "reverse", None])
def test_both_modes_give_the_same_jacobian(default, mode):
    def f(p):
        return {"outer": p["x"][:, None] * X * p["s"], "sum": p["x"].sum()}

    x = np.float32([1, 2])
    found = ng.jacobian(f, mode=mode)({"x": x, "s": 2.0})
    assert_allclose(found["outer"]["x"], 2 * np.einsum("ik,j->ijk", np.eye(2), X))
    assert_allclose(found["outer"]["s"], np.outer(x, X))
    assert_array_equal(found["sum"]["x"], np.ones(2, np.float32), strict=True)
    assert found["sum"]["s"] == 0


def test_a_long_trajectory_is_differentiated_forward(default):
    def f(rates):
        return ng.scan(lambda y, _: (y + rates, y), np.zeros(3), length=2000)[1]

    assert "6000" not in str(ng.jit(ng.jacobian(f)).explain(X))
    assert_allclose(ng.jacobian(f)(X)[-1], 1999 * np.eye(3))


def test_a_jacobian_takes_the_mode_that_exists(default):
    doubled = ng.custom_gradient(lambda x: (x, lambda g: 2 * g))
    assert_array_equal(ng.jacobian(lambda s: doubled(s * X))(1.0), 2 * X)
    assert_array_equal(
        ng.jacobian(lambda x: ng.while_loop(lambda s: s < 5, lambda s: 2 * s, x.sum()))(X), [4] * 3
    )
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        ng.jacobian(lambda s: doubled(s * X), mode="forward")(1.0)


def test_a_rule_that_forgets_its_tangent_is_refused():
    with pytest.raises(ValueError, match="does not use its tangents"):
        ng.custom_jvp(lambda x: (x, lambda dx: ng.cos(x)))(1.0)
