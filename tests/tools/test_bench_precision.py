import json

import ml_dtypes
import numpy as np
import pytest

from tools.bench import precision
from tools.bench.cli import main
from tools.bench.contest import dissenters
from tools.bench.contestants import environment
from tools.bench.networks import NETWORKS
from tools.bench.networks.layers import Builder

# Halfway and a little more between two bfloat16 numbers.
FACTOR = np.float32(1 + 2**-8 + 2**-10)


@pytest.mark.parametrize("chosen", precision.LOSS_TOLERANCES)
@pytest.mark.parametrize(
    "library", ["ngraph", *(pytest.param(x, marks=pytest.mark.slow) for x in ("torch", "jax"))]
)
def test_a_cpu_rounds_factors_only_in_bfloat16(library, chosen, monkeypatch):
    pytest.importorskip({"jax": "optax"}.get(library, library))
    monkeypatch.setenv("BENCH_PRECISION", chosen)
    build = Builder()
    w = build.filled(4, 1)

    def loss(xp, x, zeros):
        return xp.squared_error(xp.linear(x, xp.weights[w].reshape(2, 2)), zeros)

    model = build.model(loss, lambda: (np.diag([FACTOR] * 2), np.zeros((2, 2), np.float32)))
    options = {"compiled": False} if library == "torch" else {}

    with precision.in_ngraph(chosen):
        found = getattr(NETWORKS["sine"], f"with_{library}")(model, **options)(*model.batches[0])

    factor = FACTOR.astype(ml_dtypes.bfloat16) if chosen == "bfloat16" else FACTOR
    assert found == pytest.approx(float(factor) ** 2, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet", "gpt"])
def test_the_peers_agree_in_bfloat16(name, monkeypatch):
    pytest.importorskip("torch"), pytest.importorskip("optax")
    monkeypatch.setenv("BENCH_PRECISION", "bfloat16")
    network = NETWORKS[name]
    model = network.model("tiny")

    with precision.in_ngraph("bfloat16"):
        steps = (
            network.with_ngraph(model),
            network.with_torch(model, False),
            network.with_jax(model),
        )
        ours, *theirs = ([step(*batch) for batch in model.batches * 2] for step in steps)

    assert theirs == [pytest.approx(ours, rel=precision.LOSS_TOLERANCES["bfloat16"])] * 2


def test_the_command_passes_on_the_precision_and_the_sizes(capsys):
    options = "--contestants ngraph --backend numpy --steps-only --rounds 1 --seconds 0.001 --json"

    assert main(f"sine --sizes tiny --precision bfloat16 {options}".split()) == 0

    [entry] = json.loads(capsys.readouterr().out)["results"]["sine"]
    model = NETWORKS["sine"].model("tiny")
    (x, colours), (w1, _, w2, _, w3, _) = model.batches[0], model.weights

    def product(a, b):
        return np.matmul(*(y.astype(ml_dtypes.bfloat16).astype(np.float32) for y in (a, b)))

    predicted = product(np.sin(product(np.sin(30 * product(x, w1)), w2)), w3)
    assert entry["losses"][0] == pytest.approx(np.mean((predicted - colours) ** 2), rel=1e-5)


@pytest.mark.parametrize(
    ("chosen", "expected"), [("float32", "cde"), ("tf32", "de"), ("bfloat16", "e")]
)
def test_losses_may_differ_by_what_the_precision_explains(chosen, expected):
    losses = dict(zip("xyabcde", [[1]] * 4 + [[1.0015], [1.01], [1.05]]))

    assert dissenters(losses, chosen) == list(expected)


def test_jax_uses_tf32_only_when_all_do(tmp_path):
    found = [
        environment("jax", "gpu", tmp_path, chosen)["JAX_DEFAULT_MATMUL_PRECISION"]
        for chosen in ("float32", "tf32")
    ]

    assert found == ["highest", "default"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--precision tf32", "are only for resnet"),
        ("gpt mlp --sizes large", "are only for resnet"),
        ("gpt --scaling --precision bfloat16", "are only for resnet"),
        ("gpt --odd --sizes tiny", "not both"),
    ],
)
def test_options_that_would_do_nothing_are_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())

    assert message in capsys.readouterr().err
