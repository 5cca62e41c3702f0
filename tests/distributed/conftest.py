import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def command(ranks, *arguments):
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"
    return [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]


@pytest.fixture
def mpiexec(monkeypatch):
    """Runs Python on so many ranks."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)

    def run(ranks, *arguments):
        return subprocess.run(
            command(ranks, *arguments), capture_output=True, text=True, timeout=180
        )

    return run
