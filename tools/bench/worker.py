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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tools.bench import catalog, precision, workloads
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


def memory_after_a_trivial_step(contestant: Contestant) -> int:
    trivial = workloads.load("logreg")
    build = getattr(trivial, f"with_{contestant.library}", trivial.with_ngraph)
    problem = trivial.sized(2, 2)
    # ONNX Runtime trains nothing, and has no compiler to warm up.
    if contestant.library != "onnxruntime":
        build(problem, **contestant.options)(*problem.batches[0])
    return reset_peak_memory()


def open_answers() -> Callable[..., None]:
    """A function that sends its keywords to the parent."""
    # Whatever a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return lambda **fields: print(json.dumps(fields), file=answers, flush=True)


def import_library(name: str, answer: Callable[..., None]) -> str:
    """The version of a contestant's library. If that is missing, this says so and exits."""
    try:
        modules = [importlib.import_module(module) for module in CONTESTANTS[name].modules]
    except ModuleNotFoundError as error:
        answer(missing=f"{error}; run pip install '.[bench]' in this clone")
        sys.exit()
    if name in OURS and os.environ["BENCH_DEVICE"] == "cuda":
        # A GPU machine runs from a checkout, where only an import registers a back end.
        importlib.import_module("ngraph_cuda")
    return str(modules[0].__version__)


def answer_with_steps(
    answer: Callable[..., None], step: Callable[..., Any], batches: Iterator[Any], memory: int
) -> None:
    """Run as many steps as each line asks for. The peak is counted from `memory`."""
    clock = time.perf_counter
    for line in sys.stdin:
        seconds, results = [], []
        for batch in itertools.islice(batches, int(line)):
            start = clock()
            result = step(*batch)
            seconds.append(clock() - start)
            results.append(result)
        answer(seconds=seconds, results=results, peak_bytes=memory_bytes("VmHWM") - memory)


def serve(
    workload_name: str, name: str, odd: bool, sizes: str | None, scale: int, is_timed: bool
) -> None:
    answer = open_answers()
    contestant, workload = CONTESTANTS[name], catalog.load(workload_name)
    build = getattr(workload, f"with_{contestant.library}", None)
    if build is None:
        return answer(unwritten=f"{workload_name} is not written for {contestant.library}")
    version = import_library(name, answer)
    problem = workload.scaled(sizes, scale) if sizes else workload.problem(odd, scale)
    if contestant.library == "layers":
        converted = [workload.batch_last(*batch) for batch in problem.batches]
        problem = dataclasses.replace(problem, batches=converted)
    memory = memory_after_a_trivial_step(contestant) if is_timed else 0
    batches, clock = itertools.cycle(problem.batches), time.perf_counter
    with precision.in_ngraph(precision.chosen()) if name in OURS else contextlib.nullcontext():
        start = clock()
        step = build(problem, **contestant.options)
        loss = step(*next(batches))
        answer(seconds=clock() - start, loss=loss, version=version, batches=len(problem.batches))
        return answer_with_steps(answer, step, batches, memory)


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
