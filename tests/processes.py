"""Python in a process of its own."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# This only turns a hang into a failure. It is far more than a busy machine needs.
HANG_SECONDS = 300
# `os.kill` with this number ends a process at once on every system, with this exit status.
KILL = 9
KILLED = KILL if sys.platform == "win32" else -KILL


def run_python(*arguments):
    """It starts in the checkout, so that code given with `-c` can import from `tests`."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=HANG_SECONDS)
