"""One contestant's process. It reads a number of steps on each line, and answers in JSON."""

import importlib
import itertools
import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

from tools.bench import workloads
from tools.bench.contestants import CONTESTANTS


def peak_bytes() -> int:
    if sys.platform == "linux":
        # Here ru_maxrss starts from the parent's size.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def serve(workload_name: str, name: str, odd: bool) -> None:
    # Whatever a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def answer(**fields: Any) -> None:
        print(json.dumps(fields), file=answers, flush=True)

    contestant, workload = CONTESTANTS[name], workloads.load(workload_name)
    build = getattr(workload, f"with_{contestant.library}", None)
    if build is None:
        return answer(missing=f"{workload_name} is not written for {contestant.library}")
    try:
        modules = [importlib.import_module(module) for module in contestant.modules]
    except ModuleNotFoundError as error:
        return answer(missing=f"{error}; install the extra `bench`")
    problem = workload.problem(odd)
    batches, clock = itertools.cycle(problem.batches), time.perf_counter
    start = clock()
    step = build(problem, **contestant.options)
    loss = step(*next(batches))
    answer(seconds=clock() - start, loss=loss, version=str(modules[0].__version__))
    for line in sys.stdin:
        seconds, losses = [], []
        for batch in itertools.islice(batches, int(line)):
            start = clock()
            loss = step(*batch)
            seconds.append(clock() - start)
            losses.append(loss)
        answer(seconds=seconds, losses=losses, peak_bytes=peak_bytes())
    return None


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], sys.argv[3] == "odd")
