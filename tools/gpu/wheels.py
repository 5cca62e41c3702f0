"""Gathers the wheels that gpu_check.py needs on an x86-64 Linux machine with no network."""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from tools.gpu import ROOT, packages

# These take tens of megabytes each, and come with JAX and Numba.
LARGE = ("numpy", "scipy", "llvmlite")
# pip takes each tag literally. The newest is that of Ubuntu 22.04, whose glibc is 2.35.
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 36))]


def gather(folder: Path, python: str) -> list[Path]:
    wanted = [*packages.for_python(), *packages.for_headers(), *packages.for_mpi()]
    small = [x for x in wanted if packages.name_of(x) not in LARGE]
    options = ["--only-binary=:all:", f"--python-version={python}", "--implementation=cp"]
    options += [f"--platform={tag}" for tag in PLATFORMS]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as downloads:
        packages.pip("download", *options, "--dest", downloads, *small)
        # Some of the small ones bring a large one along.
        kept = [x for x in Path(downloads).iterdir() if packages.wheel_name(x) not in LARGE]
        return [Path(shutil.copy(x, folder)) for x in kept]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.gpu.wheels", description=__doc__)
    parser.add_argument("folder", type=Path, help="where they go")
    parser.add_argument("--python", default="3.12", help="that machine's version (%(default)s)")
    options = parser.parse_args(arguments)
    try:
        wheels = gather(options.folder, options.python)
    except (packages.PipError, OSError) as error:
        sys.exit(f"cannot gather the wheels in {options.folder}: {error}")
    size = sum(x.stat().st_size for x in wheels) / 2**20
    folder = options.folder.resolve()
    shown = shlex.quote(os.path.relpath(folder, ROOT) if ROOT in folder.parents else str(folder))
    print(f"{len(wheels)} wheels for Python {options.python}, {size:.0f} MiB, are in {shown}.")
    print(f"The machine needs its own PyTorch, JAX, {', '.join((*LARGE, *packages.LIBRARIES))}.")
    print("Copy this checkout and that folder to it, and run in the checkout:")
    for run in ("correctness", "speed"):
        print(f"  python3 tools/gpu_check.py {run} --wheels {shown} --json {run}.json")


if __name__ == "__main__":
    main()
