"""What the check needs, and installing it from a folder of wheels, outside the machine's Python."""

import importlib.metadata
import json
import os
import re
import site
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tools.gpu import ROOT

# It is large, and only reads tables.
UNUSED = ("pyarrow",)
# The back end may find these in a CUDA toolkit, and names the fix if they are nowhere.
LIBRARIES = ("nvidia-cuda-nvrtc", "nvidia-cublas")
# mma.h is in the first and includes files of the second, so they are installed together.
HEADERS = ("nvidia-cuda-runtime", "nvidia-cuda-crt")


class PipError(Exception):
    """The message is pip's own."""


def name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _project() -> Any:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def _extra(name: str) -> list[str]:
    return list(_project()["optional-dependencies"][name])


def for_python() -> list[str]:
    testing = [x for x in _extra("dev") if name_of(x).startswith("pytest")]
    wanted = [*_project()["dependencies"], *_extra("cuda"), *testing]
    return [x for x in wanted if name_of(x) not in (*UNUSED, *LIBRARIES, *HEADERS)]


def for_headers() -> list[str]:
    """Those of the oldest CUDA that the project takes, as an NVRTC may refuse later ones."""
    [nvrtc] = (x for x in _extra("cuda") if name_of(x) == "nvidia-cuda-nvrtc")
    [major] = re.findall(r">=(\d+)", nvrtc)
    return [f"{name}=={major}.0.*" for name in HEADERS]


def for_mpi() -> list[str]:
    return _extra("mpi")


def pip(*arguments: object, environment: dict[str, str] | None = None) -> None:
    command = [sys.executable, "-m", "pip", *map(str, arguments), "--quiet"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise PipError(done.stderr.strip())


def _install_offline(wheels: Path, *arguments: object) -> None:
    # The machine's settings could name other sources, or another place to install to.
    options = ["--isolated", "--disable-pip-version-check", "--no-index", "--find-links", wheels]
    environment = os.environ | {"PIP_CONFIG_FILE": os.devnull}
    pip("install", *options, *arguments, environment=environment)


def _lacking(requirements: Sequence[str], wheels: Path, report: Path) -> list[str]:
    """Those that are absent or too old, with what they need in turn."""
    _install_offline(wheels, "--dry-run", "--report", report, *requirements)
    found = json.loads(report.read_bytes())["install"]
    return ["{name}=={version}".format(**x["metadata"]) for x in found]


def _install(requirements: Sequence[str], wheels: Path, prefix: Path) -> None:
    # Without --ignore-installed, pip would remove the machine's older version. With --target in
    # place of --prefix, it would lose MPICH's libraries.
    options = "--ignore-installed", "--no-deps", "--no-compile", "--prefix", prefix
    if requirements:
        _install_offline(wheels, *options, *requirements)


def _are_installed(requirements: Iterable[str]) -> bool:
    return all(any(importlib.metadata.distributions(name=name_of(x))) for x in requirements)


def wheel_name(path: Path) -> str:
    return name_of(path.name.partition("-")[0])


def _before(variable: str, *folders: object) -> dict[str, str]:
    return {variable: os.pathsep.join(map(str, filter(None, [*folders, os.environ.get(variable)])))}


def provide(wheels: Path, folder: Path) -> tuple[list[str], dict[str, str]]:
    """Installs what is lacking in `folder`. Gives its names, and the variables that select it."""
    prefix, paths = folder / "python", [ROOT, ROOT / "transformers"]
    packages = _lacking(for_python(), wheels, folder / "lacking.json")
    # The machine's own mpi4py may be built for another MPI, so the two are replaced together.
    gathered = set(map(wheel_name, wheels.glob("*.whl")))
    if not _are_installed(for_mpi()) and gathered.issuperset(map(name_of, for_mpi())):
        packages += for_mpi()
    _install(packages, wheels, prefix)
    paths += [x for x in map(Path, site.getsitepackages([str(prefix)])) if x.is_dir()]
    # Debian's Python adds a level to the prefix.
    launchers = [x.parent for x in prefix.glob("**/bin/mpiexec")]
    variables = _before("PATH", *launchers, Path(sys.executable).parent)
    if launchers:
        variables |= _before("LD_LIBRARY_PATH", launchers[0].parent / "lib")
    if not _are_installed(HEADERS):
        _install(for_headers(), wheels, folder / "headers")
        packages += for_headers()
        paths.append(ROOT / "tools" / "gpu" / "site")
        variables["GPU_CHECK_HEADERS"] = str(folder / "headers")
    return sorted(map(name_of, packages)), variables | _before("PYTHONPATH", *paths)
