"""conda-forge's Python for Windows on x86-64, under Wine."""

import io
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import BinaryIO

from tools.platforms import packages

PYTHON_VERSION = "3.11"


def set_up(folder: Path) -> None:
    create = [packages.program("micromamba", "micromamba from conda-forge"), "create", "--quiet"]
    create += ["--yes", "--root-prefix", str(folder / "mamba"), "--prefix", str(folder / "python")]
    create += ["--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, f"python={PYTHON_VERSION}"], check=True)
    packages.install(folder / "site", "x86_64-pc-windows-msvc", PYTHON_VERSION)
    if status := _wine(folder, ["wineboot", "--init"]):
        sys.exit(f"Wine could not make its drive, and ended with status {status}")


def run(folder: Path, arguments: list[str]) -> int:
    return _wine(folder, [str(folder / "python/python.exe"), *arguments])


def _wine(folder: Path, command: list[str]) -> int:
    settings = {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        # No .NET, no browser, no debugger that waits after a crash, and Microsoft's own C library.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",
        "PYTHONPATH": ";".join(f"Z:{path}" for path in packages.import_path(folder / "site")),
    }
    # Python for Windows starts on pipes, but not on every kind of file or terminal.
    with subprocess.Popen(
        [packages.program("wine", "Debian's wine and wine64"), *command],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdin.close()
        errors = threading.Thread(target=_pass_on, args=(process.stderr, sys.stderr.buffer))
        errors.start()
        _pass_on(process.stdout, sys.stdout.buffer)
        errors.join()
    return process.returncode


def _pass_on(source: io.BufferedReader, destination: BinaryIO) -> None:
    while chunk := source.read1():
        destination.write(chunk)
        destination.flush()
