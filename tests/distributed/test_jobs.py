"""Whole jobs under mpiexec: how they train, fail and resume."""

import json
import signal
import sys

import numpy as np
import pytest

import ngraph as ng
from tests.cli import signalled
from tests.processes import run_python

FAILING = """
import os, sys
import ngraph as ng
step = ng.transformers.make_transformer().computation(ng.distributed.allreduce(ng.constant(1.0)))
step()
if ng.distributed.rank() == 1:
    %s
step()
"""
TRAIN = ("-m", "ngraph", "train", "mlp", "--width", 16, "--batch-size", 500, "--json")


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("raise KeyError('no such colour')", "no such colour"),
        ("sys.exit(0)", "has ended"),
        ("os.kill(os.getpid(), 9)", "Killed"),
    ],
)
def test_the_job_ends_with_a_rank_and_says_why(mpiexec, failure, cause):
    outcome = mpiexec(3, "-c", FAILING % failure)

    assert outcome.returncode
    assert cause in outcome.stdout + outcome.stderr


def test_a_killed_job_resumes_on_another_number_of_ranks(mpiexec, tmp_path):
    path, options = tmp_path / "run.npz", ("--epochs", 10, "--optimizer", "sgd")
    saving = (*TRAIN, *options, "--checkpoint", path, "--checkpoint-every", 4, "--distributed")
    doomed = (sys.executable, signalled.__file__, int(signal.SIGKILL), *saving[2:])
    killed = mpiexec(1, *saving, ":", "-n", 1, *doomed)
    assert killed.returncode
    assert ng.load(path, {}, strict=False)["progress"]["step"] == 4

    resumed = mpiexec(3, *TRAIN, "--resume", path, "--distributed")
    alone = mpiexec(1, *TRAIN, *options)

    ours, theirs = (json.loads(x.stdout) for x in (resumed, alone))
    assert ours["final_loss"] == pytest.approx(theirs["final_loss"], rel=1e-4)
    assert ours["test_accuracy"] == theirs["test_accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["convnet", "char-lstm"])
def test_a_recipe_ends_as_in_one_process(mpiexec, tmp_path, recipe):
    """The 41 images to train on leave a last batch of one, so two ranks have none."""
    labels, path = (
        np.arange(51) % 2,
        tmp_path / ("images.npz" if recipe == "convnet" else "text.txt"),
    )
    images = np.random.default_rng(0).normal(size=(51, 6, 6)) + labels[:, None, None]
    np.savez(
        tmp_path / "images.npz",
        x_train=images[:41],
        y_train=labels[:41],
        x_test=images[41:],
        y_test=labels[41:],
    )
    (tmp_path / "text.txt").write_text("abcbd" * 300)
    options = ["-m", "ngraph", "train", recipe, "--data", path, "--json", "--optimizer", "sgd"]
    options += ["--width", 4, "--dropout", 0, "--epochs", 2, "--batch-size", 10]

    together, alone = mpiexec(3, *options, "--distributed"), mpiexec(1, *options)

    assert together.returncode == 0, together.stderr
    ours, theirs = (json.loads(x.stdout) | {"seconds": 0} for x in (together, alone))
    assert ours.pop("backend") == theirs.pop("backend")
    assert ours == pytest.approx(theirs, rel=1e-4)


def test_a_mistake_in_the_arguments_ends_all_ranks(mpiexec):
    outcome = mpiexec(2, *TRAIN, "--distributed", "--data", "absent.npz")

    assert outcome.returncode
    assert "absent.npz" in outcome.stderr


@pytest.mark.parametrize("failure", ["raise KeyError('no data')", "sys.exit('no data')"])
def test_a_rank_that_fails_before_its_first_call_ends_the_job(mpiexec, failure):
    code = f"""
import os, sys
from ngraph import distributed, optim
if os.environ["PMI_RANK"] == "1":
    {failure}
distributed.DataParallel(optim.SGD(1)).create(1.0)
"""
    outcome = mpiexec(2, "-c", code)

    assert outcome.returncode
    assert "no data" in outcome.stderr


WITH_WORKERS = """
import multiprocessing, os, sys
from ngraph import distributed
import ngraph as ng

place = distributed.rank(), distributed.size()

def where():
    return place

def collective():
    return ng.transformers.make_transformer().computation(distributed.allreduce(ng.constant(1.0)))()

if __name__ == "__main__":
    # From Python 3.14 on, a fork server imports the program. Earlier ones have to be told.
    os.environ["PYTHONPATH"] += os.pathsep + os.path.dirname(__file__)
    multiprocessing.set_forkserver_preload(["main"])
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.apply(where) == place, end=" ")
        try:
            pool.apply(collective)
        except RuntimeError as error:
            print(error)
    print(f"<{collective()}>")
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_worker_of_a_rank_is_no_rank(mpiexec, tmp_path, method):
    (tmp_path / "main.py").write_text(WITH_WORKERS)

    outcome = mpiexec(2, tmp_path / "main.py", method)

    assert outcome.returncode == 0, outcome.stderr
    assert [outcome.stdout.count(x) for x in ("True", "cannot join", "<2.0>")] == [2, 2, 2]


def test_ranks_that_train_alone_are_told_so(mpiexec):
    outcome = mpiexec(2, *TRAIN, "--epochs", 1)

    assert (outcome.returncode, outcome.stderr.count("did you mean --distributed")) == (0, 2)


def test_ranks_that_mpi_cannot_see_are_refused(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")

    outcome = run_python(*TRAIN, "--distributed")

    assert outcome.returncode == 1
    assert outcome.stderr.startswith("ngraph: error: the launcher has started 4 ranks")


def test_ranks_with_other_settings_are_refused(mpiexec):
    first = (*TRAIN, "--distributed")

    outcome = mpiexec(1, *first, ":", "-n", 1, sys.executable, *first, "--seed", 1)

    assert outcome.returncode
    assert "ranks 0 and 1 differ in" in outcome.stderr
    assert "--seed" in outcome.stderr
