import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ngraph as ng
from tests.cli import signalled
from tests.processes import KILL, KILLED

# Adam, dropout, shuffling, a schedule, and three batches of which the last is short.
RUN = ["mlp", "--data", "table.csv", "--target", "kind", "--width", "8", "--dropout", "0.3"]
RUN += ["--epochs", "5", "--batch-size", "16", "--warmup", "0.2", "--checkpoint-every", "4"]


def tensors(path):
    with np.load(path) as saved:
        return {key: saved[key].tobytes() for key in saved if key != "__ngraph__"}


@pytest.mark.parametrize(
    ("number", "status", "saved_step"),
    [
        (KILL, KILLED, 4),
        (signal.SIGINT, 130, 7),
        (getattr(signal, "SIGBREAK", signal.SIGTERM), 130, 7),
    ],
)
def test_a_killed_run_resumes_bit_for_bit(ngraph, number, status, saved_step):
    unbroken = ngraph.train(*RUN, "--checkpoint", "whole.npz")
    command = [sys.executable, signalled.__file__, str(int(number)), "train", *RUN]
    killed = subprocess.run([*command, "--checkpoint", "run.npz"], capture_output=True)
    assert killed.returncode == status
    assert ng.load("run.npz", {}, strict=False)["progress"]["step"] == saved_step

    resumed = ngraph.train(*RUN, "--checkpoint", "run.npz", "--resume")

    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}
    assert tensors("run.npz") == tensors("whole.npz")
    assert ng.load("run.npz", {}, strict=False) == ng.load("whole.npz", {}, strict=False)


def test_a_checkpoint_is_kept_from_mistakes(ngraph):
    run = [*RUN, "-b", "numpy", "--checkpoint", "run"]
    assert "no checkpoint to resume" in ngraph.error("train", *run, "--resume")
    first = ngraph.train(*run)
    before = Path("run").read_bytes()
    Path("other.csv").write_text(Path("table.csv").read_text().replace("\n7,", "\n8,"))

    for arguments, cause in [
        (run, "exists; give --resume"),
        ([*run, "--resume", "--epochs", 6], "has --epochs 5, not --epochs 6"),
        ([*run, "--resume", "--lr", 0.1], "has no --learning-rate, not --learning-rate 0.1"),
        ([*run, "--resume", "--data", "other.csv"], "other data"),
        (["logreg", "--resume", "run"], "its recipe is mlp"),
        ([*run, "--checkpoint", "table.csv", "--overwrite"], "also uses"),
    ]:
        assert cause in ngraph.error("train", *arguments)
    assert Path("run").read_bytes() == before

    again = ngraph.train("mlp", "--data", "table.csv", "--resume", "run")
    assert again["final_loss"] == first["final_loss"]
    ngraph.train(*run, "--seed", 1, "--overwrite")
    assert Path("run").read_bytes() != before


def test_other_files_are_not_taken_for_checkpoints(ngraph):
    ng.save("plain.npz", {"w": ng.variable(initial_value=[1.0])})
    assert "not written by ngraph train" in ngraph.error("predict", "plain.npz")
    for name in ("table.csv", "images.npz", "absent"):
        assert name in ngraph.error("generate", name)


def test_a_run_of_format_version_1_predicts(ngraph):
    # It is logreg on table.csv, in which the price is 3 * n, and 100 more for the letter b.
    saved = Path(__file__).with_name("version-1-run.npz")
    Path("new.csv").write_text("n,letter\n10,b\n2,a\n")
    found = ngraph("predict", saved, "--data", "new.csv").split()[1:]
    assert list(map(float, found)) == pytest.approx([130, 6], abs=0.1)


def test_resuming_without_the_data_asks_for_it(ngraph):
    ngraph("train", "logreg", "--data", "table.csv", "--target", "kind", "--checkpoint", "run.npz")

    assert "give the same --data" in ngraph.error("train", "logreg", "--resume", "run.npz")
