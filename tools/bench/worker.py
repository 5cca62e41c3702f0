"""One contestant's process. It reads a number of steps on each line, and answers in JSON."""

import contextlib
import dataclasses
import importlib
import itertools
import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

from tools.bench import catalog, workloads
from tools.bench.contestants import CONTESTANTS, OURS, Contestant


def memory_bytes(field: str) -> int:
    """VmRSS or VmHWM. Other systems than Linux tell only the second."""
    if sys.platform == "linux":
        # Here ru_maxrss starts from the parent's size.
        status = Path("/proc/self/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def reset_peak_memory() -> int:
    """Returns the resident memory, from which the peak now grows."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return memory_bytes("VmRSS")


def _memory_after_a_trivial_step(contestant: Contestant) -> int:
    trivial = workloads.load("logreg")
    build = getattr(trivial, f"with_{contestant.library}", trivial.with_ngraph)
    problem = trivial.sized(2, 2)
    # ONNX Runtime trains nothing, and has no compiler to warm up.
    if contestant.library != "onnxruntime":
        build(problem, **contestant.options)(*problem.batches[0])
    return reset_peak_memory()


def serve(workload_name: str, name: str, odd: bool, scale: int, is_timed: bool) -> None:
    # Whatever a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def answer(**fields: Any) -> None:
        print(json.dumps(fields), file=answers, flush=True)

    contestant, workload = CONTESTANTS[name], catalog.load(workload_name)
    build = getattr(workload, f"with_{contestant.library}", None)
    if build is None:
        return answer(unwritten=f"{workload_name} is not written for {contestant.library}")
    try:
        modules = [importlib.import_module(module) for module in contestant.modules]
    except ModuleNotFoundError as error:
        return answer(missing=f"{error}; install the extra `bench`")
    if name in OURS and os.environ["BENCH_DEVICE"] == "cuda":
        # A GPU machine runs from a checkout, where only an import registers a back end.
        importlib.import_module("ngraph_cuda")
    problem = workload.problem(odd, scale)
    if contestant.library == "layers":
        converted = [workload.batch_last(*batch) for batch in problem.batches]
        problem = dataclasses.replace(problem, batches=converted)
    memory = _memory_after_a_trivial_step(contestant) if is_timed else 0
    batches, clock = itertools.cycle(problem.batches), time.perf_counter
    start = clock()
    step = build(problem, **contestant.options)
    loss = step(*next(batches))
    version = str(modules[0].__version__)
    answer(seconds=clock() - start, loss=loss, version=version, batches=len(problem.batches))
    for line in sys.stdin:
        seconds, losses = [], []
        for batch in itertools.islice(batches, int(line)):
            start = clock()
            loss = step(*batch)
            seconds.append(clock() - start)
            losses.append(loss)
        answer(seconds=seconds, losses=losses, peak_bytes=memory_bytes("VmHWM") - memory)
    return None


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
