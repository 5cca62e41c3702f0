"""Commands that run at the same time never write one file."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import ngraph as ng
from ngraph.cli.output import Outputs

RUN = ["logreg", "--data", "table.csv", "--target", "kind", "--epochs", "2", "-b", "numpy"]
# A run that waits, before it has saved anything, until its input ends.
WAITING = """
import sys
from ngraph.cli import main, train

def waiting(*args, run=train._run):
    print(flush=True)
    sys.stdin.read()
    return run(*args)

train._run = waiting
sys.exit(main.main(sys.argv[1:]))
"""


@contextmanager
def another_run(*arguments):
    command = [sys.executable, "-c", WAITING, "train", *RUN, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process
        process.communicate()


def test_the_second_of_two_runs_is_refused(ngraph):
    before = set(os.listdir())
    # Windows ignores the case of names, and has links only for privileged users.
    alias = "RUN.npz" if sys.platform == "win32" else "link"
    if alias == "link":
        Path(alias).symlink_to("run.npz")
    with another_run("--checkpoint", "run.npz", "--seed", "7") as first:
        for flags in (["run.npz"], [alias], ["run.npz", "--overwrite"], ["run.npz", "--resume"]):
            assert "another ngraph command" in ngraph.error("train", *RUN, "--checkpoint", *flags)
        ngraph.train(*RUN, "--checkpoint", "other.npz")

    assert first.returncode == 0
    assert ng.load("run.npz", {}, strict=False)["settings"]["seed"] == 7
    assert set(os.listdir()) - before - {alias} == {"run.npz", "other.npz"}


def test_a_killed_run_blocks_nothing(ngraph):
    with another_run("--checkpoint", "run.npz") as first:
        first.kill()

    ngraph.train(*RUN, "--checkpoint", "run.npz")

    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    "command",
    [
        ["train", *RUN, "--plot"],
        ["predict", "run.npz", "--data", "table.csv", "-o"],
        ["predict", "run.npz", "--data", "table.csv", "--inputs"],
        ["export", "run.npz", "-o"],
        ["explain", "logreg", "--html"],
    ],
)
def test_every_output_is_claimed(ngraph, command):
    ngraph.train(*RUN, "--checkpoint", "run.npz")
    with Outputs() as outputs:
        outputs.claim(Path("out.png"))

        assert "another ngraph command" in ngraph.error(*command, "out.png")
