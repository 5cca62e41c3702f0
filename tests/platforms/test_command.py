"""The command as a process of its own, on whichever system runs the tests."""

import csv
import io
import json
import math
import os
import subprocess
import sys

import pytest

from ngraph.cli.main import main
from ngraph.cli.recipes import RECIPES
from tests.platforms.data import CLASSES, SMALL, TABLE, write_data
from tests.processes import HANG_SECONDS

COMMAND = sys.executable, "-m", "ngraph"


@pytest.fixture(autouse=True)
def _in_a_folder_of_data(tmp_path, monkeypatch):
    (folder := tmp_path / "données 数据").mkdir()
    monkeypatch.chdir(write_data(folder))
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)


def output_of(*arguments, status=0):
    outcome = subprocess.run([*COMMAND, *arguments], capture_output=True, timeout=HANG_SECONDS)
    assert outcome.returncode == status, outcome.stderr
    return (outcome.stderr if status else outcome.stdout).decode("utf-8")


def train(recipe, *options):
    assert main(["train", recipe, *SMALL[recipe], *options, "--json"]) == 0


@pytest.mark.parametrize("recipe", [x.name for x in RECIPES])
def test_a_few_steps_of_a_recipe_match_the_reference(recipe, capsys):
    for backend in ("cpu", "numpy"):
        train(recipe, "--epochs", "2", "--optimizer", "sgd", "--lr", "0.05", "-b", backend)

    native, reference = map(json.loads, capsys.readouterr().out.splitlines())
    assert native["backend"] == "cpu" and math.isfinite(native["final_loss"])
    assert native["final_loss"] == pytest.approx(reference["final_loss"], rel=1e-4)


def test_predictions_reach_a_pipe_in_utf_8_with_plain_line_ends():
    train("logreg", "--checkpoint", "模型.npz", "-b", "numpy")

    text = output_of("predict", "模型.npz", *TABLE[:2], "-b", "numpy")

    assert "\r" not in text
    found = [row["prediction"] for row in csv.DictReader(io.StringIO(text))]
    assert found == [CLASSES[n % 2] for n in range(50)]


def test_generated_text_and_errors_reach_a_pipe_in_utf_8():
    train("char-lstm", "--epochs", "1", "--checkpoint", "run.npz", "-b", "numpy")
    generate = "generate", "run.npz", "-b", "numpy", "--prompt"

    assert output_of(*generate, "猫\n🙂", "--length", "3").startswith("猫\n🙂")
    assert "--prompt has '犬'" in output_of(*generate, "犬", status=1)


def test_a_reader_that_leaves_early_causes_no_message():
    train("logreg", "--epochs", "1", "--checkpoint", "run.npz", "-b", "numpy")
    command = [*COMMAND, "predict", "run.npz", *TABLE[:2], "-b", "numpy"]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_predictions_may_go_to_the_null_device():
    train("logreg", "--epochs", "1", "--checkpoint", "run.npz", "-b", "numpy")
    before = os.listdir()

    assert main(["predict", "run.npz", *TABLE[:2], "-b", "numpy", "-o", os.devnull]) == 0
    assert os.listdir() == before
