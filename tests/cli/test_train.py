import json

import pytest

from ngraph.cli.main import main
from tests.idx_files import write_folder


def train(capsys, *arguments):
    assert main(["train", "mlp", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_default_run_learns_the_digits(capsys):
    outcome = train(capsys)
    assert set(outcome) == {
        *("backend", "final_loss", "seconds"),
        *("test_accuracy", "test_balanced_accuracy", "baseline_accuracy"),
    }
    assert outcome["backend"] == "cpu"
    assert outcome["test_accuracy"] >= 0.95


def test_a_seed_fixes_the_run_on_every_back_end(capsys):
    first, again, reference, other = (
        train(capsys, "--epochs", "1", "--seed", seed, "-b", backend)["final_loss"]
        for seed, backend in [("3", "cpu"), ("3", "cpu"), ("3", "numpy"), ("4", "cpu")]
    )
    assert first == again != other
    assert first == pytest.approx(reference, rel=1e-3)


@pytest.mark.parametrize("batch_size", ["1", "4", "100"])
def test_any_batch_size_trains_on_a_folder(capsys, tmp_path, batch_size):
    outcome = train(capsys, "--data", str(write_folder(tmp_path)), "--batch-size", batch_size)
    assert outcome["test_accuracy"] == 1


def test_people_get_a_bar_and_a_summary(capsys):
    assert main(["train", "mlp", "--epochs", "1"]) == 0
    out, err = capsys.readouterr()
    assert "test accuracy" in out
    assert "23/23" in err


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--data", "absent"], "absent: No such"), (["-b", "tpu"], "'tpu'")]
)
def test_a_failure_is_one_line(capsys, arguments, cause):
    assert main(["train", "mlp", *arguments]) == 1
    out, err = capsys.readouterr()
    [line] = err.splitlines()
    assert cause in line
    assert not out


@pytest.mark.parametrize("option", ["--epochs=0", "--batch-size=-1", "--seed=x"])
def test_bad_numbers_are_refused(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "mlp", option])
    assert "is not a whole number" in capsys.readouterr().err
