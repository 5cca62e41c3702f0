"""The Python packages of another platform, and the programs that fetch them."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FOR_TESTS = ["pytest", "pytest-xdist", "hypothesis", "mpmath", "xarray", "onnxruntime"]
EXTRAS = "images,onnx,plot"


def program(name: str, source: str) -> str:
    """The path of a program, or an exit that says where to get it."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=folders) or sys.exit(f"{name} is missing: install {source}")


def requirements() -> str:
    """Text that changes when `install` would fetch something else."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [project["optional-dependencies"][name] for name in EXTRAS.split(",")]
    return repr([project["dependencies"], project["entry-points"], extras, FOR_TESTS])


def install(folder: Path, platform: str, python_version: str) -> None:
    """Fill a folder with the wheels that ngraph and its tests need on a platform.

    Of ngraph itself it gets only the metadata, which lists the back ends. So one folder serves
    any checkout.
    """
    command = [program("uv", "uv from PyPI"), "pip", "install", "--quiet", "--target", str(folder)]
    command += ["--python", sys.executable, "--python-version", python_version]
    command += ["--python-platform", platform, "--only-binary", ":all:"]
    subprocess.run([*command, "--editable", f"{CHECKOUT}[{EXTRAS}]", *FOR_TESTS], check=True)


def import_path(folder: Path) -> list[Path]:
    return [CHECKOUT, CHECKOUT / "transformers", folder]
