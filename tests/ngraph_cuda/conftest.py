import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.variants import BACKENDS

ROOT = Path(__file__).parents[2]

collect_ignore = [] if "gpu" in BACKENDS else ["device"]
if os.environ.get("NGRAPH_CUDA_DRIVER") != "pycuda":
    collect_ignore.append("device/test_pycuda.py")
if sys.platform != "linux":
    # NVIDIA has no wheels for macOS.
    collect_ignore_glob = ["*"]


@pytest.fixture
def emulated():
    """Runs Python code under the emulator, with its options."""

    def run(code, *options):
        command = [sys.executable, ROOT / "tools" / "emulate_gpu.py", *options, sys.executable]
        return subprocess.run([*command, "-c", code], capture_output=True, text=True)

    return run
