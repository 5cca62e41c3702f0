import math

import numpy as np
import pytest

import ngraph as ng
from tools.bench import catalog
from tools.bench.contest import Settings, hold
from tools.bench.imported import IMPORTED
from tools.bench.namespaces import ngraph_ops
from tools.bench.networks import NETWORKS, jitted_step
from tools.bench.networks.layers import Builder, batch_norm
from tools.bench.operations import OPERATIONS, fingerprinted


def mixture_by_token(weights, x):
    router, up, down = weights
    erf = np.vectorize(math.erf)
    result = np.zeros_like(x)
    for row, token in zip(result, x):
        scores = np.exp(token @ router)
        chosen = scores.argsort()[-2:]
        for expert in chosen:
            h = token @ up[expert]
            share = scores[expert] / scores[chosen].sum()
            row += share * (h * (1 + erf(h / 2**0.5)) / 2) @ down[expert]
    return result


EXPECTED = {
    "one_row": lambda weights, x: x @ sum(weights),
    "few_rows": lambda weights, x: x @ sum(weights),
    "square_product": lambda _, a, b: a @ b,
    "sixth_power": lambda _, x: x**6,
    "inverse_square": lambda _, x: 1 / (x * x),
    "cos": lambda _, x: np.cos(x),
    "top_k": lambda _, x: np.argsort(-x)[:, :50],
    "sort": lambda _, x: np.sort(x),
    "argsort": lambda _, x: np.argsort(x),
    "experts_forward": mixture_by_token,
    # The equation's exact solution.
    "adaptive_loop": lambda _, rates: (1 + 2 * rates) ** -0.5,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_few_steps_lower_a_networks_loss(name):
    step, batch = jitted_step(name, "tiny")

    before, *_, after = (float(step(*batch)) for _ in range(6))

    assert 0 < after < before


@pytest.mark.parametrize("name", ["resnet18", "mobilenet", "unet", "gpt", "vit"])
def test_standard_layers_make_up_the_same_network(name):
    network = NETWORKS[name]
    model = network.model("tiny")

    with ng.transformers.allocate_transformer("numpy").as_default():
        steps = network.with_nn(model), network.with_ngraph(model)
        found, expected = ([step(*batch) for batch in model.batches] for step in steps)

    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_gives_its_known_result(name):
    model = OPERATIONS[name].model("tiny")

    result = ngraph_ops.inference(model)(*model.batches[0])

    expected = EXPECTED[name](model.weights, *model.batches[0])
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


def test_batch_norm_moves_its_running_statistics():
    build, x = Builder(), np.random.default_rng(0).normal(2, 3, (4, 3, 2, 2)).astype(np.float32)
    layer = batch_norm(build, 3)
    xp = ngraph_ops.Namespace(build.model(layer, lambda: (x,)))

    ng.jit(ng.grad(lambda x: layer(xp, x).sum(), xp.weights))(x)

    mean, variance = (running.value for running in xp.statistics)
    np.testing.assert_allclose(mean, 0.1 * x.mean((0, 2, 3)), rtol=1e-5)
    np.testing.assert_allclose(variance, 0.9 + 0.1 * x.var((0, 2, 3), ddof=1), rtol=1e-5)


def test_a_fingerprint_tells_the_order_of_values():
    fingerprint, positions = fingerprinted(lambda x: x), np.arange(4096)

    assert fingerprint(positions) != pytest.approx(fingerprint(positions[::-1]), rel=0.1)


def test_no_name_hides_another():
    assert len(set(catalog.names())) == len(catalog.names())


def test_a_contest_checks_each_batch_twice():
    settings = Settings(rounds=1, round_seconds=0.001, times_starts=False, pause_seconds=0)

    [entry] = hold("cos", ["ngraph"], settings)

    batches = OPERATIONS["cos"].problem(odd=False).batches
    first, second = (fingerprinted(np.cos)(*batch) for batch in batches)
    assert entry.losses == pytest.approx([first, second, first, second, first], rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("peer", ["torch", "jax"])
@pytest.mark.parametrize("name", [*NETWORKS, *OPERATIONS])
def test_the_peers_agree(name, peer):
    pytest.importorskip({"torch": "torch", "jax": "optax"}[peer])
    workload = catalog.load(name)
    model = workload.model("tiny")
    ours = workload.with_ngraph(model)
    theirs = workload.with_jax(model) if peer == "jax" else workload.with_torch(model, False)

    for batch in model.batches * 2:
        assert ours(*batch) == pytest.approx(theirs(*batch), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", IMPORTED)
def test_imported_models_agree_with_pytorch_and_our_own(name):
    workload = IMPORTED[name]
    builders = [workload.with_ngraph, workload.with_written]
    steps = [build(workload.model("tiny")) for build in builders if build]
    theirs = workload.with_torch(model := workload.model("tiny"), False)

    for batch in model.batches * 2:
        expected = theirs(*batch)
        assert [step(*batch) for step in steps] == pytest.approx([expected] * len(steps), rel=1e-4)
