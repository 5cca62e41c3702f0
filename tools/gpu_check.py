"""Checks the gpu back end on a real GPU, from a checkout, with no network.

Each stage is a process of its own. Results go to a JSON file as they come, and a table comes last.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "gpu_check"
DEVICE_TESTS = "tests/ngraph_cuda/device"
WORKLOADS = ("logreg", "mlp", "convnet", "lstm", "attention", "embedding")
# A checkout has no entry points, so these register the back ends by importing them.
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "--tb=short",
    "-pxdist.plugin",
    "-pngraph_cuda",
    "-pngraph_cpu",
    "-pngraph_numpy",
]
MEASURE = [sys.executable, "-m", "tools.gpu_measure"]


class Stage(NamedTuple):
    name: str
    command: Sequence[str]
    seconds: float
    environment: dict[str, str] = {}
    # What is missing, if it cannot run here.
    obstacle: str | None = None


def stages() -> Iterator[Stage]:
    spread = ["-n", str(min(os.cpu_count() or 1, 8))]
    yield Stage("device", [*MEASURE, "device"], 60)
    yield Stage("driver", [*PYTEST, f"{DEVICE_TESTS}/test_driver.py"], 60)
    yield Stage("kernels", [*PYTEST, *spread, f"{DEVICE_TESTS}/test_kernels.py"], 90)
    # One of these watches the free memory, so they run alone.
    yield Stage("steps", [*PYTEST, f"{DEVICE_TESTS}/test_steps.py"], 90)
    graphs = {"NGRAPH_RANDOM_BACKENDS": "gpu,small_gpu", "NGRAPH_RANDOM_GRAPHS": "40"}
    tests = [
        f"{DEVICE_TESTS}/test_recipes.py",
        "tests/test_pitfalls.py",
        "tests/random_graphs/test_random_graphs.py::test_back_ends_agree",
    ]
    yield Stage("programs", [*PYTEST, *spread, *tests], 120, graphs)
    for tool in ("memcheck", "racecheck"):
        yield Stage(
            tool,
            [
                "compute-sanitizer",
                f"--tool={tool}",
                "--report-api-errors=no",
                "--error-exitcode=1",
                *MEASURE,
                "sample",
            ],
            90,
            obstacle=None if shutil.which("compute-sanitizer") else "no compute-sanitizer",
        )
    yield Stage(
        "pycuda",
        [*PYTEST, f"{DEVICE_TESTS}/test_steps.py", f"{DEVICE_TESTS}/test_pycuda.py"],
        90,
        {"NGRAPH_CUDA_DRIVER": "pycuda"},
        None if importlib.util.find_spec("pycuda") else "no PyCUDA",
    )
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"
    has_mpi = shutil.which(launcher) and importlib.util.find_spec("mpi4py")
    checks = [sys.executable, "-m", "tests.ngraph_cuda.on_ranks"]
    for name, ranks in [("mpi", "2"), ("nccl", "1")]:
        command = [launcher, "-n", ranks, *checks, name]
        yield Stage(name, command, 60, obstacle=None if has_mpi else "no mpi4py or no mpiexec")
    yield Stage("bandwidth", [*MEASURE, "bandwidth"], 60)
    bench = "--json --backend gpu --steps-only --rounds 3 --seconds 0.1 --contestants ngraph,jax,"
    for scale in ("1", "16"):
        for name in WORKLOADS:
            # torch.compile refuses an LSTM, which PyTorch leaves to cuDNN.
            options = (bench + ("torch" if name == "lstm" else "torch.compile")).split()
            yield Stage(
                f"{name}*{scale}",
                [sys.executable, "tools/bench", name, "--batch-scale", scale, *options],
                120,
            )


def requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [*project["dependencies"], "pytest", "pytest-xdist"]


def is_installed(requirement: str) -> bool:
    return any(importlib.metadata.distributions(name=re.split(r"[^\w.-]", requirement)[0]))


def install_what_is_missing(wheels: Path) -> None:
    sys.path.append(str(WORK / "site"))
    if missing := [x for x in requirements() if not is_installed(x)]:
        options = ["--quiet", "--no-index", f"--find-links={wheels}", f"--target={WORK / 'site'}"]
        if subprocess.run([sys.executable, "-m", "pip", "install", *options, *missing]).returncode:
            version = "{}.{}".format(*sys.version_info)
            command = f"pip download --only-binary=:all: --python-version {version} -d {wheels} "
            command += " ".join(map(repr, missing))
            sys.exit(f"Wheels are missing. Where there is a network, run:\n{command}")


def run(stage: Stage, seconds_left: float) -> dict[str, Any]:
    if stage.obstacle or seconds_left < 10:
        return {"status": "not run", "summary": stage.obstacle or "out of time"}
    paths = [ROOT, ROOT / "transformers", os.environ.get("PYTHONPATH"), WORK / "site"]
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
        "NGRAPH_TEST_BACKENDS": "gpu",
        # Warnings are errors in the tests, and the machine's own plug-ins may give some.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    start, pipe = time.monotonic(), subprocess.PIPE
    with subprocess.Popen(
        stage.command,
        cwd=ROOT,
        env=os.environ | environment | stage.environment,
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=min(stage.seconds, seconds_left))
            status = "failed" if process.returncode else "ok"
        except BaseException as error:
            os.killpg(process.pid, signal.SIGKILL)
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            (output, errors), status = process.communicate(), "timed out"
    last = (output.strip() or errors.strip()).rpartition("\n")[2]
    result = {"status": status, "seconds": round(time.monotonic() - start, 1), "summary": last}
    if last.startswith("{"):
        result |= {"figures": (figures := json.loads(last)), "summary": summary_of(figures)}
    return (
        result
        if status == "ok"
        else result | {"output": output[-20_000:], "errors": errors[-20_000:]}
    )


def summary_of(figures: dict[str, Any]) -> str:
    if "results" not in figures:
        return str(figures["summary"])
    [entries] = figures["results"].values()
    return ", ".join(
        f"{x['name']} {x['ratio']:.2f}" if x["ratio"] else f"{x['name']} {x['status']}"
        for x in entries
    )


def main() -> int:
    parser = argparse.ArgumentParser("python tools/gpu_check.py", description=__doc__)
    add, known = parser.add_argument, {stage.name: stage for stage in stages()}
    add("stages", nargs="*", help=f"any of {', '.join(known)}; by default all")
    add(
        "--wheels",
        type=Path,
        default=ROOT / ".whl",
        help="a folder to install missing packages from",
    )
    add("--json", type=Path, default=WORK / "results.json", help="where the results go")
    add("--minutes", type=float, default=7.5, help="stages that do not start by then are not run")
    add("--rehearse", action="store_true", help="accept the emulator, to test this script")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(known):
        parser.error(f"there is no stage {min(unknown)!r}")
    install_what_is_missing(options.wheels.resolve())
    options.json.parent.mkdir(parents=True, exist_ok=True)
    deadline, results = time.monotonic() + 60 * options.minutes, {}
    for name in dict.fromkeys(["device", *(options.stages or known)]):
        results[name] = run(known[name], deadline - time.monotonic())
        device = results["device"]
        if device.get("figures", {}).get("is_emulated") and not options.rehearse:
            device |= {
                "status": "failed",
                "summary": "this is the emulator, which shows nothing about a GPU",
            }
        options.json.write_text(json.dumps(results, indent=1))
        if device["status"] != "ok":
            print(device.get("errors", ""), end="", file=sys.stderr)
            break
    for name, result in results.items():
        print(f"{name:14}{result['status']:11}{result['summary']}")
    print(f"Times are ratios to the fastest peer. The details are in {options.json}")
    return any(result["status"] in ("failed", "timed out") for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
