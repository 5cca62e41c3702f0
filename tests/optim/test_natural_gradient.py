"""Softmax regression, whose Fisher matrix is known in closed form."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import optim

N, FEATURE, CLASS = ng.make_axis(8, "N"), ng.make_axis(2, "feature"), ng.make_axis(3, "class")
RNG = np.random.default_rng(0)
X, START, LABELS = RNG.normal(size=(8, 2)), RNG.normal(size=(3, 3)), np.eye(3)[np.arange(8) % 3]
# The last row of the parameters is the bias.
INPUTS = np.c_[X, np.ones(8)]
Q = scipy.special.softmax(INPUTS @ START, axis=1)
GRADIENT = (INPUTS.T @ (Q - LABELS) / 8).ravel()
FISHER = sum(np.kron(np.outer(x, x), np.diag(q) - np.outer(q, q)) for x, q in zip(INPUTS, Q)) / 8
DAMPED = FISHER + 0.1 * np.eye(9)
NATURAL = np.linalg.solve(DAMPED, GRADIENT)


def natural(rate=1.0, **options):
    return optim.NaturalGradient(optim.SGD(rate), **{"damp": 0.1, "rtol": 1e-10} | options)


def model():
    w = ng.variable([FEATURE, CLASS], np.float64, START[:2])
    b = ng.variable([CLASS], np.float64, START[2])
    logits = ng.dot(ng.constant(X, [N, FEATURE], np.float64), w) + b
    y = ng.softmax(logits, normalization_axes=[CLASS])
    cost = -ng.log(y) * ng.constant(LABELS, [N, CLASS], np.float64)
    return cost, y, logits, lambda: (START - np.vstack([w.value, b.value])).ravel()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "logits", "solver": "minres", "precond": "jacobi"},
        {"solver": "minres_qlp", "axis": CLASS},
    ],
)
def test_the_step_solves_the_damped_fisher_system(default, options):
    cost, y, logits, moved = model()
    optimizer = natural(**options)
    step = optimizer(cost, output=logits if "kind" in options else y)
    _, flag, count, residual, cosine = default.computation([step, *optimizer.info.values()])()

    # `fvp` adds 1e-8 to probabilities before it divides by them.
    assert_allclose(moved(), NATURAL, rtol=1e-8 if "kind" in options else 1e-5)
    assert flag == 1 and 1 < count <= 9 and residual <= 1e-10
    lengths = np.linalg.norm(GRADIENT) * np.linalg.norm(NATURAL)
    assert_allclose(cosine, GRADIENT @ NATURAL / lengths, rtol=1e-6)


def test_jacobi_divides_by_the_damped_diagonal(default):
    cost, _, logits, moved = model()
    default.computation(natural(kind="logits", precond="jacobi", maxiter=1)(cost, output=logits))()
    z = GRADIENT / np.diag(DAMPED)
    assert_allclose(moved(), z * (z @ GRADIENT) / (z @ DAMPED @ z))


def test_max_kl_gives_the_trust_region_step(default):
    cost, _, logits, moved = model()
    default.computation(natural(kind="logits", max_kl=0.02)(cost, output=logits))()
    assert_allclose(moved(), NATURAL * np.sqrt(0.04 / (NATURAL @ GRADIENT)))


@pytest.mark.parametrize("solver", ["cg", "minres", "minres_qlp"])
def test_a_warm_start_goes_on_from_the_last_solution(default, solver):
    cost, _, logits, _ = model()
    optimizer = natural(0.0, kind="logits", solver=solver, warm_start=True, maxiter=3)
    step = default.computation([optimizer(cost, output=logits), optimizer.info.flag])

    flags = [step()[1] for _ in range(20)]
    assert flags[0] == 8 and flags[-1] <= 1
    x = [optimizer.get_slot(variable, "x").value for variable in cost.variables()]
    assert_allclose(np.vstack(sorted(x, key=np.ndim)[::-1]).ravel(), NATURAL, rtol=1e-6)


@pytest.mark.parametrize(
    "wrapped",
    [
        optim.LossScale,
        optim.EMA,
        lambda inner: optim.Accumulate(inner, 1),
        lambda inner: optim.MultiOptimizer([("*", inner)]),
        lambda inner: inner.replace(inner=optim.EMA(inner.inner)),
    ],
)
def test_it_nests_with_other_wrappers(default, wrapped):
    cost, _, logits, moved = model()
    optimizer = wrapped(natural(kind="logits"))
    step = optimizer(cost, output=logits)
    [solver] = [x for x in optimizer._nested() if isinstance(x, optim.NaturalGradient)]

    assert default.computation([step, solver.info.flag])()[1] == 1
    assert_allclose(moved(), NATURAL)


@pytest.mark.parametrize("wrapped", [lambda inner: inner, optim.LossScale])
def test_in_a_traced_function(default, wrapped):
    w, optimizer = ng.variable(dtype=np.float64, initial_value=START), natural(kind="logits")

    @ng.jit
    def step(x):
        logits = x @ w
        wrapped(optimizer)(-(ng.log_softmax(logits) * LABELS).sum() / 8, output=logits)
        return optimizer.info.flag

    assert step(INPUTS) == 1
    assert_allclose((START - w.value).ravel(), NATURAL)


def test_the_functional_style_takes_a_product(default):
    train = natural(warm_start=True).create({"w": START.ravel()})
    train = train.apply_gradient({"w": GRADIENT}, matvec=lambda v: {"w": FISHER @ v["w"]})
    assert_allclose(START.ravel() - train.target["w"], NATURAL)
    assert_allclose(train.state.slots["w"]["x"], NATURAL)


def test_a_zero_gradient_has_a_cosine_of_zero(default):
    cost, y, _, moved = model()
    optimizer = natural(max_kl=0.1)
    assert default.computation([optimizer(0 * cost, output=y), optimizer.info.cosine])()[1] == 0
    assert not moved().any()


def test_wrong_uses_are_explained():
    cost, y, _, _ = model()
    with pytest.raises(ValueError, match=r"opt\(cost, output=y\)"):
        natural()(cost)
    with pytest.raises(ValueError, match="matvec"):
        natural().create(START).apply_gradient(START)
    with pytest.raises(ValueError, match="put the LossScale outside"):
        optim.NaturalGradient(optim.LossScale(optim.SGD()))
    with pytest.raises(ValueError, match="output"):
        optim.SGD()(cost, output=y)
