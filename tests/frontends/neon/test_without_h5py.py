"""Python 3.15 installs without h5py."""

from tests.processes import run_python

PROGRAM = """
import sys
sys.modules["h5py"] = None
from ngraph.cli.main import main
from ngraph.frontends import neon
assert main(["train", "logreg", "--epochs", "1", "-b", "numpy"]) == 0
neon.CallbackContainer(None, None, 1)
"""


def test_only_the_callbacks_need_it():
    outcome = run_python("-c", PROGRAM)

    assert "test accuracy" in outcome.stdout
    assert outcome.stderr.endswith("neon's callbacks need h5py: run pip install h5py\n")
