"""The stages of the check, and the runs that they make up, with the most telling first."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tools.gpu import ROOT, verdicts

DEVICE_TESTS = "tests/ngraph_cuda/device"
FIRST_TESTS = ("driver", "kernels", "tensor_cores", "attention", "steps")
# These watch the free memory, or are too short to share out.
SERIAL_TESTS = ("driver", "steps")
WORKLOADS = ("logreg", "mlp", "convnet", "lstm", "attention", "embedding")
MAIN_NETWORKS = ("gpt", "resnet18")
NETWORKS = (
    *MAIN_NETWORKS,
    *("long_context", "vit", "mobilenet", "unet", "resnet", "distilgpt2"),
    *("sine", "graph", "experts"),
)
PRECISIONS = ("bfloat16", "tf32")
# A checkout has no entry points, so these register the back ends by importing them.
PLUG_INS = ("xdist.plugin", "ngraph_cuda", "ngraph_cpu", "ngraph_numpy")
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", *(f"-p{x}" for x in PLUG_INS)]
MEASURE = [sys.executable, "-m", "tools.gpu_measure"]


class Stage(NamedTuple):
    name: str
    command: Sequence[str]
    seconds: float
    judge: Callable[[int, str], verdicts.Verdict]
    environment: Mapping[str, str] = {}
    # What is missing, if it cannot run here.
    obstacle: str | None = None


DEVICE = Stage("device", [*MEASURE, "device"], 60, verdicts.of_measurement)


def _tests(name: str, arguments: Sequence[str], is_serial: bool, **environment: str) -> Stage:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    spread = [] if is_serial or cores == 1 else ["-n", str(min(cores, 8))]
    environment |= {
        "NGRAPH_TEST_BACKENDS": "gpu",
        # Warnings are errors in the tests, and the machine's own plug-ins may give some.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Stage(name, [*PYTEST, *spread, *arguments], 120, verdicts.of_tests, environment)


def _device_tests() -> Iterator[Stage]:
    """One for each file, but for those that other stages run."""
    found = {x.stem.removeprefix("test_") for x in (ROOT / DEVICE_TESTS).glob("test_*.py")}
    for name in dict.fromkeys([*FIRST_TESTS, *sorted(found)]):
        if name in found - {"recipes", "pycuda"}:
            yield _tests(name, [f"{DEVICE_TESTS}/test_{name}.py"], name in SERIAL_TESTS)


def _programs() -> Stage:
    recipes = f"{DEVICE_TESTS}/test_recipes.py"
    tests = [
        # This one reads a table, which takes pyarrow.
        *(recipes, f"--deselect={recipes}::test_a_recipe_trains_as_on_the_cpu[logreg]"),
        "tests/test_pitfalls.py",
        "tests/random_graphs/test_random_graphs.py::test_back_ends_agree",
    ]
    return _tests(
        "programs", tests, False, NGRAPH_RANDOM_BACKENDS="gpu,small_gpu", NGRAPH_RANDOM_GRAPHS="40"
    )


def _sanitized(tool: str) -> Stage:
    options = f"--tool={tool}", "--report-api-errors=no", "--error-exitcode=1"
    return Stage(tool, ["compute-sanitizer", *options, *MEASURE, "sample"], 90, verdicts.of_command)


def _on_ranks(way: str, ranks: int) -> Stage:
    # With -m mpi4py, one rank's exception ends the others.
    checks = [sys.executable, "-m", "mpi4py", "-m", "tests.ngraph_cuda.on_ranks", way]
    return Stage(way, ["mpiexec", "-n", str(ranks), *checks], 60, verdicts.of_command)


def _pycuda() -> Stage:
    tests = [f"{DEVICE_TESTS}/test_steps.py", f"{DEVICE_TESTS}/test_pycuda.py"]
    stage = _tests("pycuda", tests, True, NGRAPH_CUDA_DRIVER="pycuda")
    return stage._replace(obstacle=None if importlib.util.find_spec("pycuda") else "no PyCUDA")


def _contest(name: str, workload: str, *options: str) -> Stage:
    # torch.compile refuses an LSTM, which PyTorch leaves to cuDNN.
    contestants = "ngraph,jax," + ("torch" if workload == "lstm" else "torch.compile")
    usual = (
        f"--json --backend gpu --steps-only --rounds 3 --seconds 0.3 --contestants {contestants}"
    )
    command = [sys.executable, "tools/bench", workload, *usual.split(), *options]
    return Stage(name, command, 240, verdicts.of_contest)


def _networks(names: Sequence[str], sizes: str) -> list[Stage]:
    return [
        _contest(f"{name}-{precision}", name, "--sizes", sizes, "--precision", precision)
        for precision in PRECISIONS
        for name in names
    ]


def runs(sizes: str = "large") -> dict[str, list[Stage]]:
    pycuda = _pycuda()
    return {
        "correctness": [
            *_device_tests(),
            *map(_sanitized, ("memcheck", "racecheck")),
            _programs(),
            _on_ranks("mpi", 2),
            _on_ranks("nccl", 1),
            # It is an option, and has no wheels.
            *([] if pycuda.obstacle else [pycuda]),
        ],
        "speed": [
            Stage("bandwidth", [*MEASURE, "bandwidth"], 60, verdicts.of_measurement),
            *_networks(MAIN_NETWORKS, sizes),
        ],
        "networks": _networks(NETWORKS, sizes),
        "workloads": [
            _contest(f"{name}*{scale}", name, "--batch-scale", scale)
            for scale in ("1", "16")
            for name in WORKLOADS
        ],
    }


def chosen(names: Sequence[str], sizes: str) -> list[Stage]:
    """The stages that these name, alone or by their run, after `DEVICE`."""
    groups = runs(sizes)
    single = {x.name: x for group in ([DEVICE, _pycuda()], *groups.values()) for x in group}
    known = groups | {name: [stage] for name, stage in single.items()}
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"there is no stage {unknown[0]!r}; choose from {', '.join(known)}")
    return list({x.name: x for name in ["device", *names] for x in known[name]}.values())
