"""`convnet` on one and on two single-threaded ranks, which share its batch."""

import dataclasses
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tools.bench.contest import CHECKED_EPOCHS, Settings
from tools.bench.contestants import environment
from tools.bench.precision import LOSS_TOLERANCES
from tools.bench.process import ROOT
from tools.bench.workloads import convnet


def _time_a_rank(library: str, scale: int, seconds: float, folder: str) -> None:
    from mpi4py.MPI import COMM_WORLD as world
    from mpi4py.MPI import Finalize

    rank, size = world.rank, world.size
    problem = convnet.problem(False, scale)
    own = [tuple(np.split(x, size)[rank] for x in batch) for batch in problem.batches]
    problem = dataclasses.replace(problem, batches=own)
    if library == "torch":
        import torch

        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/ranks", world_size=size, rank=rank
        )
        step = convnet.with_torch(problem, False, size > 1)
    else:
        step = convnet.with_ngraph(problem, size > 1)
    batches = itertools.cycle(problem.batches)

    def timed(count: int) -> list[tuple[float, float]]:
        clock = time.perf_counter
        runs = [(clock(), step(*x), clock()) for x in itertools.islice(batches, count)]
        return [(end - start, loss) for start, loss, end in runs]

    first, losses = zip(*timed(CHECKED_EPOCHS * len(own)))
    mean_losses = world.allreduce(np.array(losses)) / size
    count = world.bcast(max(round(seconds / statistics.median(first)), 1))
    found = {"seconds": [x for x, _ in timed(count)], "losses": mean_losses.tolist()}
    if not rank:
        Path(folder, "found.json").write_text(json.dumps(found))
    # Gloo's threads can abort the process while Python shuts down.
    Finalize()
    os._exit(0)


def _launch(library: str, ranks: int, settings: Settings) -> dict[str, list[float]]:
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"
    with tempfile.TemporaryDirectory(prefix="ngraph-bench-") as folder:
        task = json.dumps([library, settings.batch_scale, settings.round_seconds, folder])
        variables = environment(library, settings.backend, Path(folder))
        variables |= {"NGRAPH_THREADS": "1", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", "-m", __name__, task]
        subprocess.run(command, cwd=ROOT, env=variables, stdout=sys.stderr, check=True)
        return dict(json.loads(Path(folder, "found.json").read_text()))


def measure(libraries: list[str], settings: Settings) -> dict[str, float]:
    """The median step of each library on each number of ranks. Each turn is a new job."""
    seconds: dict[tuple[str, int], list[float]] = {(x, n): [] for x in libraries for n in (1, 2)}
    expected = None
    for number in range(settings.rounds):
        for library, ranks in list(seconds)[:: -1 if number % 2 else 1]:
            found = _launch(library, ranks, settings)
            expected = expected or found["losses"]
            if not np.allclose(found["losses"], expected, LOSS_TOLERANCES["float32"], 0):
                sys.exit(f"{library} on {ranks} has the losses {found['losses']}, not {expected}")
            seconds[library, ranks] += found["seconds"]
    return {f"{x} on {n}": statistics.median(own) for (x, n), own in seconds.items()}


def table(steps: dict[str, float]) -> str:
    lines = [f"{'ranks':12}{'step ms':>9}{'times as fast':>15}"]
    for name, seconds in steps.items():
        lines.append(f"{name:12}{seconds * 1e3:9.2f}{steps[name[:-1] + '1'] / seconds:15.2f}")
    return "\n".join(lines)


if __name__ == "__main__":
    _time_a_rank(*json.loads(sys.argv[1]))
