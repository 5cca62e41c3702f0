import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import optim
from ngraph.solvers import find_fixed_points


def test_the_three_points_of_a_switch_and_their_slopes(default):
    candidates = np.array([[-1.5], [-1.2], [0.1], [0.9], [1.3]])
    optimizer = optim.SGD(1.0)
    found = find_fixed_points(lambda h: ng.tanh(2 * h), candidates, "discrete", optimizer, 1e-20)
    unique = found.filter_loss().keep_unique()

    root = scipy.optimize.brentq(lambda h: np.tanh(2 * h) - h, 0.5, 2)
    assert unique.ids.tolist() == [0, 2, 3] and len(found) == 5
    assert_allclose(unique.points.ravel(), [-root, 0, root], atol=1e-9)
    assert_allclose(unique.jacobians(), 2 * (1 - unique.points[:, None] ** 2), rtol=1e-8)
    assert len(found.history) == 100 and found.history[-1] < 1e-20
    assert candidates[0] == -1.5 and optimizer.step.value == 0


def test_a_continuous_system_with_variables_and_the_default_optimizer(default):
    a = ng.variable(initial_value=[[-1.0, 2.0], [0.0, -3.0]])
    found = find_fixed_points(lambda h: a @ h + 3, np.eye(2, dtype=np.float32), "continuous")

    assert found.points.dtype == np.float32
    assert_allclose(found.points, [[5, 1]] * 2, atol=0.01)
    assert_array_equal(found.jacobians(), [a.value] * 2)
    assert found.filter_loss(0).jacobians().shape == (0, 2, 2)


@pytest.mark.parametrize("steps", [0, 3, 7])
def test_it_makes_exactly_max_steps(default, steps, capsys):
    options = {"max_steps": steps, "check_every": 3, "verbose": True}
    found = find_fixed_points(lambda h: h, [[8.0]], "continuous", optim.SGD(0.25), 0, **options)

    assert found.points == 8 / 2**steps and found.losses == 64 / 4**steps
    assert_array_equal(found.history, 64 / 4 ** np.arange(steps))
    assert capsys.readouterr().out.count("mean loss") == -(-steps // 3)


def test_named_candidates_give_f_named_states(default):
    candidates = ng.tensor(np.array([[3.0, 1.0]]), ["row", "unit"])
    found = find_fixed_points(lambda h: ng.mean(h, over="unit") + 0 * h, candidates)
    assert_allclose(found.points, [[2, 2]], atol=0.01)
    assert_allclose(found.jacobians(), np.full((1, 2, 2), 0.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "flow"}, "kind"),
        ({"optimizer": "adam"}, "optimizer"),
        ({"optimizer": optim.LossScale(optim.SGD())}, "cannot hold a LossScale"),
        ({"check_every": 0}, "check_every"),
        ({"tolerance": -1}, "tolerance"),
        ({"candidates": np.ones((0, 2))}, "candidates"),
        ({"f": lambda h: h[:1]}, "the result of f"),
        ({"f": None}, "f must be a function"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        find_fixed_points(**{"f": ng.tanh, "candidates": np.ones((3, 2))} | options)
