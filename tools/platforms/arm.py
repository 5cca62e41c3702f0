"""Debian's Python for 64-bit Arm Linux, under qemu."""

import os
import shlex
import subprocess
from pathlib import Path

from tools.platforms import packages


def set_up(folder: Path) -> None:
    qemu = packages.program("qemu-aarch64", "Debian's qemu-user")
    root = folder / "root"
    for archive in _download(folder / "apt", ["python3", "libstdc++6"]):
        subprocess.run(["dpkg", "--extract", archive, root], check=True)
    python = (root / "usr/bin/python3").resolve()
    packages.install(folder / "site", "aarch64-manylinux_2_28", python.name.removeprefix("python"))

    # The script passes for the interpreter, so that `sys.executable` starts an emulated one too.
    script = root / "usr/bin/python"
    emulate = shlex.join([qemu, "-L", str(root), "-0", str(script), str(python)])
    script.write_text(f'#!/bin/sh\nexec {emulate} "$@"\n', encoding="utf-8")
    script.chmod(0o755)


def run(folder: Path, arguments: list[str]) -> int:
    path = os.pathsep.join(map(str, packages.import_path(folder / "site")))
    command = [str(folder / "root/usr/bin/python"), *arguments]
    # OpenBLAS's kernels for SVE raise false floating-point flags there, which NumPy reports.
    settings = {"PYTHONPATH": path, "OPENBLAS_CORETYPE": "ARMV8"}
    # Pointer authentication is slow to emulate, and generated code has none.
    settings["QEMU_CPU"] = os.environ.get("QEMU_CPU", "max,pauth=off")
    return subprocess.run(command, env=os.environ | settings).returncode


def _download(state: Path, names: list[str]) -> list[Path]:
    """Fetch arm64 packages and all that they depend on, without touching the system's state."""
    for partial in ("lists/partial", "cache/archives/partial"):
        (state / partial).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
        "Debug::NoLocking": "true",
    }
    apt = [packages.program("apt-get", "Debian or Ubuntu"), "-qq"]
    apt += [f"--option={name}={value}" for name, value in options.items()]
    subprocess.run([*apt, "update"], check=True)
    fetch = ["install", "--download-only", "--no-install-recommends"]
    subprocess.run([*apt, *fetch, *names], check=True)
    return sorted((state / "cache/archives").glob("*.deb"))
