"""Runs a command with a stand-in for the CUDA driver, which executes kernels on the CPU.

It is for tests. It needs g++, x86-64 Linux, and the extra `dev`.
"""

import argparse
import importlib.metadata
import os
import platform
import shutil
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from tools.emulator import build  # noqa: E402


def obstacle() -> str | None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the emulator runs only on x86-64 Linux"
    if not shutil.which("g++"):
        return "the emulator needs g++"
    try:
        build.cuda_headers()
    except importlib.metadata.PackageNotFoundError:
        return "the emulator needs nvidia-cuda-runtime; run pip install '.[dev]' in this clone"
    return None


def main() -> None:
    parser = argparse.ArgumentParser("python tools/emulate_gpu.py", description=__doc__)
    add = parser.add_argument
    add("--order", choices=["forward", "reverse"], help="in which threads run (forward)")
    add("--memory", type=int, help="of the device, in bytes (4 GiB)")
    add("--devices", type=int, help="how many there are (1); a process can use one of them")
    add("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("give a command")
    if cause := obstacle():
        sys.exit(cause)
    library = build.driver()
    for name in ("order", "memory", "devices"):
        if (value := getattr(options, name)) is not None:
            os.environ[f"EMULATED_{name.upper()}"] = str(value)
    for name, first in [("LD_LIBRARY_PATH", library.parent), ("PYTHONPATH", build.HERE / "site")]:
        os.environ[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
    os.environ |= dict.fromkeys(["NGRAPH_CUBLAS", "NGRAPH_NCCL"], str(library))
    os.environ["EMULATED_TWINS"] = str(library.parent / "twins")
    # A cubin from the usual cache would have no twin.
    os.environ["NGRAPH_CACHE_DIR"] = str(library.parent / "cache")
    # Commands are looked for beside this Python first, as its environment may not be active.
    program, *arguments = options.command
    program = shutil.which(program, path=os.path.dirname(sys.executable)) or program
    try:
        os.execvp(program, [program, *arguments])
    except OSError as error:
        sys.exit(f"cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
