import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tools.bench import report, workloads
from tools.bench.cli import main
from tools.bench.contest import Entry, Settings, dissenters, hold, set_ratios
from tools.bench.contestants import environment
from tools.bench.process import ROOT

QUICK = {"rounds": 1, "round_seconds": 0.001, "pause_seconds": 0}
TRAINING = [name for name in workloads.names() if not hasattr(workloads.load(name), "IS_INFERENCE")]


def test_the_command_trains_logistic_regression():
    options = "logreg --json --odd --contestants ngraph --backend numpy --rounds 2 --seconds 0.001"
    command = [sys.executable, ROOT / "tools" / "bench", *options.split()]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    [entry] = json.loads(printed)["results"]["logreg"]

    problem = workloads.load("logreg").problem(odd=True)
    (w, b), expected = problem.weights, []
    for x, t in (problem.batches * 3)[:17]:
        z = x.astype(float) @ w + b
        expected.append(np.mean(np.logaddexp(0, z) - t * z))
        error = (1 / (1 + np.exp(-z)) - t) / len(t)
        w, b = w - 0.1 * error @ x, b - 0.1 * error.sum()
    np.testing.assert_allclose(entry["losses"], expected, rtol=1e-5)
    assert (entry["status"], entry["ratio"], len(entry["round_medians"])) == ("ok", None, 2)


@pytest.mark.slow
@pytest.mark.parametrize("odd", [False, True])
@pytest.mark.parametrize("name", TRAINING)
def test_a_few_steps_lower_the_loss_of_their_batch(backend, name, odd):
    """One is too few: Adam's first moves each weight by the whole rate, and can overshoot."""
    workload = workloads.load(name)
    problem = workload.problem(odd)
    step = workload.with_ngraph(problem)

    before, *_, after = (step(*problem.batches[0]) for _ in range(6))

    assert type(before) is float
    assert 0 < after < before


@pytest.mark.slow
def test_onnx_runtime_is_the_peer_for_inference():
    workload = workloads.load("minilm")
    problem = workload.problem(odd=True)
    ours, peer = workload.with_ngraph(problem), workload.with_onnxruntime(problem)

    for batch in problem.batches[:2]:
        assert ours(*batch) == pytest.approx(peer(*batch), rel=1e-5)


@pytest.mark.parametrize("name", ["attention", "convnet", "lstm"])
def test_layers_train_the_same_model(name):
    workload = workloads.load(name)
    problem = workload.problem(odd=True)
    turned = [workload.batch_last(*batch) for batch in problem.batches]
    plain, layered = (
        workload.with_ngraph(problem),
        workload.with_layers(replace(problem, batches=turned)),
    )

    for n in (0, 1, 0):
        assert layered(*turned[n]) == pytest.approx(plain(*problem.batches[n]), rel=1e-4)


def test_missing_and_crashing_contestants_are_reported(tmp_path, monkeypatch):
    (tmp_path / "jax.py").write_text("import a_module_that_is_absent")
    (tmp_path / "torch.py").write_text("print('chatter'); raise RuntimeError('broken build')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    entries = hold("logreg", ["jax", "torch"], Settings(**QUICK))

    assert [entry.status for entry in entries] == ["missing", "failed"]
    assert "a_module_that_is_absent" in report.table("logreg", entries)
    assert "RuntimeError: broken build" in report.table("logreg", entries)


@pytest.mark.parametrize(
    ("last_losses", "expected"),
    [
        ([1, 1.0001, 1], ""),
        ([1, 1.01, 1], "b"),
        ([1, 1.01], "ab"),
        ([np.nan, 1, 1], "a"),
        ([np.inf, np.inf], "ab"),
    ],
)
def test_losses_need_a_majority(last_losses, expected):
    assert dissenters({name: [2, x] for name, x in zip("abc", last_losses)}) == list(expected)


def test_ratios_are_to_the_fastest_peer_that_finished():
    entries = [Entry(n, step_seconds=s) for n, s in {"ngraph": 1, "jax": 4, "torch": 2}.items()]
    entries.append(Entry("pytensor", "disagrees", step_seconds=0.5))

    set_ratios(entries)

    assert [entry.ratio for entry in entries] == [0.5, 2, 1, None]


def test_openblas_is_left_to_choose_its_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")

    assert "OPENBLAS_CORETYPE" not in environment("torch", "cpu", tmp_path)


@pytest.mark.parametrize("arguments", [["lgoreg"], ["--contestants", "jax,lgoreg"]])
def test_an_unknown_name_is_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments)

    assert "there is no 'lgoreg'; choose from" in capsys.readouterr().err
