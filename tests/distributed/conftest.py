import os
import shutil
import subprocess
import sys

import pytest

from tests.processes import HANG_SECONDS, ROOT


@pytest.fixture
def mpiexec(monkeypatch):
    """Runs Python on so many ranks."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"

    def run(ranks, *arguments):
        command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)

    return run
