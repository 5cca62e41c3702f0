import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph.frontends import neon
from ngraph.frontends.common.learning_rate_policies import lr_policies

START = np.array([[0.5, -1.0], [2.0, 0.1], [-0.3, 0.8], [1.0, 1.0], [0.2, 0.4]])
IDS = np.array([2, 0, 2])
CLIPS = {"gradient_clip_norm": 0.5, "gradient_clip_value": 0.4, "weight_clip_value": 0.9}


def momentum(coefficient, decay=0.0, nesterov=False):
    def step(w, g, s, t, state):
        d = -0.1 * (s * g + decay * w)
        state["v"] = v = coefficient * state.get("v", 0) + d
        return w + (coefficient * v + d if nesterov else v)

    return step


def rmsprop(w, g, s, t, state):
    state["r"] = r = 0.9 * state.get("r", 1) + 0.1 * g**2
    state["v"] = 0.5 * state.get("v", 0) + 0.1 * s * g / np.sqrt(r + 0.01) + 0.1 * 0.2 * w
    return w - state["v"]


def adam(w, g, s, t, state):
    state["m"] = m = 0.8 * state.get("m", 0) + 0.2 * g
    state["v"] = v = 0.9 * state.get("v", 0) + 0.1 * g**2
    return w - s * 0.1 * np.sqrt(1 - 0.9**t) / (1 - 0.8**t) * m / (np.sqrt(v) + 0.01)


def adagrad(w, g, s, t, state):
    state["r"] = state.get("r", 0) + g**2
    return w - s * 0.1 * g / np.sqrt(state["r"] + 0.01)


CASES = [
    (lambda **k: neon.GradientDescentMomentum(0.1, **k), momentum(0)),
    (lambda **k: neon.GradientDescentMomentum(0.1, 0.9, 0.2, **k), momentum(0.9, 0.2)),
    (
        lambda **k: neon.GradientDescentMomentum(0.1, 0.9, nesterov=True, **k),
        momentum(0.9, 0, True),
    ),
    (lambda **k: neon.RMSProp(0.9, 0.1, 0.01, wdecay=0.2, momentum_coef=0.5, **k), rmsprop),
    (lambda **k: neon.Adam(0.1, 0.8, 0.9, 0.01, **k), adam),
    (lambda **k: neon.Adagrad(0.1, 0.01, **k), adagrad),
]


def lookup_cost():
    table = neon.Embedding(5, 2, START)
    return ng.sum(ng.square(table(ng.tensor(IDS, ["N"])))), table.W


@pytest.mark.parametrize("make, rule", CASES)
@pytest.mark.parametrize("clips", [{}, CLIPS, CLIPS | {"weight_clip_value": None}])
def test_steps_follow_the_formulas(backend, make, rule, clips):
    cost, variable = lookup_cost()
    step = backend.computation(ng.sequential([make(**clips)(cost), cost]))
    norm, value, weight = (clips.get(name) or 1e9 for name in CLIPS)

    w, state = START, {}
    for t in 1, 2, 3:
        assert_allclose(step(), (w[IDS] ** 2).sum(1), rtol=1e-5)
        g = 2 * w * np.bincount(IDS, minlength=5)[:, None] / 3
        s = norm / max(np.linalg.norm(g), norm)
        w = rule(w, g.clip(-value, value), s, t, state).clip(-weight, weight)
    assert_allclose(backend.get(variable), w, rtol=1e-5)


@pytest.mark.parametrize("kind", [neon.GradientDescentMomentum, neon.Adagrad])
def test_the_gradient_of_a_lookup_stays_sparse(kind):
    table = neon.LookupTable(5, 2, START, pad_idx=0)
    cost = ng.sum(table(ng.tensor(IDS, ["N"])))
    ops = ng.Op.ordered_ops([kind(0.1, gradient_clip_norm=1)(cost)])
    wholes = [op for op in ops if op.axes == table.W.axes and not op.is_persistent]

    # All that has the size of the table is storage, or storage with some rows replaced.
    assert wholes and all(op.args and op.args[0].axes == table.W.axes for op in wholes)
    assert not {op.kind.name for op in wholes} & {"add", "subtract", "multiply"}


class Three(neon.LearningRateOptimizer):
    def variable_update(self, variable, grad, scale_factor):
        return ng.assign(variable, variable - 2 * self.lrate * scale_factor * grad)


class Four(neon.LearningRateOptimizer):
    def variable_update(self, variable, grad, scale_factor, weight_clip_value):
        assert weight_clip_value == 3
        return ng.assign(variable, variable - 2 * self.lrate * scale_factor * grad)


class ThreeOverSuper(neon.GradientDescentMomentum):
    def variable_update(self, variable, grad, scale_factor):
        return super().variable_update(variable, 2 * grad, scale_factor)


class FourOverSuper(neon.GradientDescentMomentum):
    def variable_update(self, variable, grad, scale_factor, weight_clip_value):
        return super().variable_update(variable, grad, 2 * scale_factor, weight_clip_value)


@pytest.mark.parametrize("kind", [Three, Four, ThreeOverSuper, FourOverSuper])
def test_hooks_of_both_signatures_see_the_old_weights_and_are_clipped(backend, kind):
    a, b = ng.variable([], initial_value=1), ng.variable([], initial_value=5)
    step = kind(0.25, weight_clip_value=3)(a * b)
    assert backend.computation([step, a, b])() == (0, -1.5, 3)


def test_all_calls_of_adam_share_one_count(backend):
    a, b, optimizer = ng.variable([]), ng.variable([]), neon.Adam(0.5, epsilon=0)
    both = ng.doall([optimizer(a), optimizer(-b)])
    t, ell, _ = backend.computation([optimizer.t, optimizer.ell, both])()
    assert t == 1 and ell == pytest.approx(0.5 * 0.001**0.5 / 0.1)

    backend.computation(optimizer(a))()
    backend.computation(optimizer.variable_update(b, ng.constant(-1), 1))()
    assert backend.get(optimizer.t) == 3 and len(optimizer.vars()) == 5
    assert backend.get(a) == pytest.approx(-1)
    assert optimizer.vars()["slots/0/m"].name == f"{optimizer.name}/{a.name}_m"


def test_momentum_that_is_turned_on_later_gets_its_slot(backend):
    w, optimizer = ng.variable([]), neon.GradientDescentMomentum(1)
    backend.computation(optimizer(w))()
    optimizer.momentum_coef = 0.5
    step = backend.computation([optimizer(w), w])
    assert [step()[1] for _ in range(2)] == [-2, -3.5]


def test_choosing_variables(backend, caplog):
    layer, other, unused = neon.Bias(0), ng.variable([]), ng.variable([])
    cost, optimizer = layer(other + 1), neon.GradientDescentMomentum(1)
    step = optimizer(cost, subgraph=layer)
    assert backend.computation([step, layer.W, other])() == (0, -1, 0)

    optimizer(cost, [other, unused], warning=True)
    assert caplog.messages == [f"the cost does not depend on the variables {[unused.name]}"]
    with pytest.raises(ValueError, match="not both"):
        optimizer(cost, [other], layer)


def test_a_step_in_a_trace_and_in_a_copy(backend):
    def stepper(w, optimizer):
        return ng.jit(lambda: optimizer(ng.square(w), [w]))

    policy = {"name": "exp", "base_lr": 0.25, "gamma": 1}
    pair = ng.variable([], initial_value=1), neon.GradientDescentMomentum(policy, 0.5)
    stepper(*pair)()
    other = copy.deepcopy(pair)
    stepper(*other)()
    assert (pair[0].value, other[0].value) == (0.5, 0)


def test_clipping_functions(backend):
    x = ng.constant([-3, 4], {"F": 2})
    results = [neon.clip_gradient_value(x, -2), neon.clip_weight_value(x, 2, 0)]
    assert_allclose(backend.computation(results)(), [[-2, 2], [0, 2]])
    scales = [neon.clip_gradient_norm([x, ng.constant(12)], limit) for limit in (6.5, 20)]
    assert backend.computation(scales)() == (0.5, 1) and neon.clip_gradient_norm([x]) == 1


STEPS = np.arange(8)


@pytest.mark.parametrize(
    "name, keys, factors",
    [
        ("fixed", {}, np.ones(8)),
        ("step", {"gamma": 0.5, "step": 3}, 0.5 ** (STEPS // 3)),
        ("schedule", {"gamma": 0.5, "schedule": [2, 6]}, [1, 1, 0.5, 0.5, 0.5, 0.5, 0.25, 0.25]),
        ("schedule", {"gamma": [2, 3], "schedule": [1, 7]}, [1, 2, 2, 2, 2, 2, 2, 6]),
        ("schedule", {"gamma": [3, 2], "schedule": [7, 1]}, [1, 2, 2, 2, 2, 2, 2, 6]),
        ("exp", {"gamma": 0.9}, 0.9**STEPS),
        ("inv", {"gamma": -0.1, "power": 2}, (1 - 0.1 * STEPS) ** -2),
        ("poly", {"max_iter": 4, "power": 2}, (1 - STEPS / 4) ** 2),
        ("inv", {"gamma": 0.1, "power": 2}, (1 + 0.1 * STEPS) ** -2),
        ("poly", {"max_iter": 10, "power": 0.5}, (1 - STEPS / 10) ** 0.5),
        ("sigmoid", {"gamma": 0.5, "step_size": 4}, 1 / (1 + np.exp(-0.5 * (STEPS - 4)))),
    ],
)
def test_policies(backend, name, keys, factors):
    policy = {"name": name, "base_lr": 0.1, "extra": None, **keys}
    given, i = copy.deepcopy(policy), ng.placeholder((), np.uint32)
    rates = [neon.LearningRateOptimizer(given, *iteration).lrate for iteration in ([i], [])]
    run = backend.computation(rates, i)

    assert_allclose([run(n) for n in STEPS], [(0.1 * f, 0.1 * factors[0]) for f in factors], 1e-6)
    assert given == policy and set(lr_policies[name]["args"]) == {"base_lr", *keys}


def test_provided_and_faulty_policies():
    rate = ng.placeholder(())
    assert neon.Adam({"name": "provided", "lr_placeholder": rate}).lrate is rate
    with pytest.raises(ValueError, match="gamma"):
        neon.Adam({"name": "exp", "base_lr": 1})
    with pytest.raises(ValueError, match="gamma"):
        neon.Adam({"name": "schedule", "base_lr": 1, "gamma": [1], "schedule": [1, 2]})
    with pytest.raises(NotImplementedError, match="cosine"):
        neon.Adam({"name": "cosine"})
