import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tools import gpu_check
from tools.gpu import packages, wheels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the check needs Linux")


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "some wheels").mkdir()
    return path


def add_wheel(folder, name, version, files=None, needs=()):
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    records = {
        "METADATA": "\n".join(fields + [f"Requires-Dist: {x}" for x in needs]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "RECORD": "",
    }
    files = (files or {}) | {f"{stem}.dist-info/{x}": text for x, text in records.items()}
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def printed(code, variables):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, text=True).split()


def test_the_needs_come_from_the_project_without_pyarrow():
    names = set(map(packages.name_of, packages.for_python()))

    assert {"ml-dtypes", "configargparse", "cuda-pathfinder", "pytest", "pytest-xdist"} <= names
    assert not {"pyarrow", "nvidia-cublas", "ruff"} & names


def test_what_is_absent_or_too_old_is_installed_apart(folder, tmp_path, monkeypatch):
    add_wheel(folder, "absent", "1", {"absent.py": "from its_need import x"}, ["its-need"])
    add_wheel(folder, "its-need", "1", {"its_need.py": "x = 'found'"})
    add_wheel(folder, "tqdm", "999", {"tqdm.py": "__version__ = '999'"})
    monkeypatch.setattr(packages, "for_python", lambda: ["absent", "tqdm>=999", "numpy"])
    monkeypatch.setattr(packages, "HEADERS", ())

    installed, variables = packages.provide(folder, tmp_path)

    assert installed == ["absent", "its-need", "tqdm"]
    code = "import absent, tqdm; print(absent.x, tqdm.__version__)"
    assert printed(code, variables) == ["found", "999"]
    assert printed("import tqdm; print(tqdm.__version__)", {}) != ["999"]


def test_headers_are_found_and_hide_none_of_the_machines_libraries(folder, tmp_path, monkeypatch):
    include = "nvidia/cu13/include"
    add_wheel(folder, "nvidia-cuda-runtime", "13.0.1", {f"{include}/cuda_runtime.h": ""})
    add_wheel(folder, "absent-crt", "13.0.1", {f"{include}/crt/mma.h": "ours"})
    monkeypatch.setattr(packages, "HEADERS", ("nvidia-cuda-runtime", "absent-crt"))
    monkeypatch.setattr(packages, "for_python", lambda: ["numpy"])
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    _, variables = packages.provide(folder, tmp_path)

    _, *own = printed("import nvidia; print(*nvidia.__path__)", {})
    *found, last = printed("import nvidia; print(*nvidia.__path__)", variables)
    assert found == ["customized", *own]
    assert Path(last, "cu13/include/crt/mma.h").read_text() == "ours"


def test_mpi_comes_with_its_launcher_and_its_library(folder, tmp_path, monkeypatch):
    files = {f"an_mpi-1.data/data/{path}": "" for path in ("bin/mpiexec", "lib/libmpi.so.12")}
    add_wheel(folder, "an-mpi", "1", files)
    monkeypatch.setattr(packages, "for_mpi", lambda: ["an-mpi"])
    monkeypatch.setattr(packages, "for_python", lambda: ["numpy"])
    monkeypatch.setattr(packages, "HEADERS", ())

    _, variables = packages.provide(folder, tmp_path)

    for variable, file in {"PATH": "mpiexec", "LD_LIBRARY_PATH": "libmpi.so.12"}.items():
        assert file in os.listdir(variables[variable].split(os.pathsep)[0])


def test_a_missing_wheel_is_named_with_the_fix(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(packages, "for_python", lambda: ["an-absent-package"])

    code = gpu_check.main(["--wheels", str(folder), "--json", str(tmp_path / "report.json")])

    report = json.loads((tmp_path / "report.json").read_text())
    assert (code, report["device"]["status"]) == (1, "not run")
    assert "an-absent-package" in report["packages"]["errors"]
    assert "make gpu-wheels" in capsys.readouterr().out


def test_gathering_takes_what_small_wheels_need_but_no_large_one(
    folder, tmp_path, monkeypatch, capsys
):
    add_wheel(folder, "small", "1", needs=["numpy", "smaller"])
    for name in ("smaller", "numpy", "mpi4py", "mpich"):
        add_wheel(folder, name, "9")
    for name in packages.HEADERS:
        for version in ("13.0.1", "13.9.1"):
            add_wheel(folder, name, version)
    monkeypatch.setattr(packages, "for_python", lambda: ["small", "scipy"])
    offline = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": folder.as_uri()}
    for name, value in offline.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    monkeypatch.delenv("PIP_CONSTRAINT", raising=False)

    wheels.main([str(target := tmp_path / "to carry")])

    assert sorted(x.name.removesuffix("-py3-none-any.whl") for x in target.iterdir()) == [
        *("mpi4py-9", "mpich-9", "nvidia_cuda_crt-13.0.1", "nvidia_cuda_runtime-13.0.1"),
        *("small-1", "smaller-9"),
    ]
    assert f"gpu_check.py speed --wheels '{target}' --json" in capsys.readouterr().out
