"""Runs the contestants on one workload, never two at a time."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tools.bench.contestants import OURS, environment
from tools.bench.precision import LOSS_TOLERANCES
from tools.bench.process import Dropout, Worker

# Each batch is met again, so that a wrong update shows in the loss.
CHECKED_EPOCHS = 2
# A median of fewer steps would count a round's first one, which finds the threads asleep.
LEAST_STEPS = 3


@dataclass(frozen=True)
class Settings:
    backend: str = "cpu"
    odd: bool = False
    rounds: int = 10
    round_seconds: float = 0.5
    batch_scale: int = 1
    times_starts: bool = True
    # Idle threads of OpenMP and OpenBLAS spin for up to 0.2 s before they sleep.
    pause_seconds: float = 0.3
    # These two are for the real networks. `sizes` is "large" or "tiny".
    precision: str = "float32"
    sizes: str | None = None


@dataclass
class Entry:
    """What became of one contestant. `status` is "ok", "disagrees", or that of a `Dropout`."""

    name: str
    status: str = "ok"
    reason: str = ""
    version: str | None = None
    step_seconds: float | None = None
    # The fastest peer's step over this one.
    times_as_fast: float | None = None
    cold_seconds: float | None = None
    warm_seconds: float | None = None
    peak_bytes: int | None = None
    round_medians: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)


def dissenters(losses: Mapping[str, Sequence[float]], precision: str = "float32") -> list[str]:
    """Those whose losses are not finite, or are not shared by a majority."""
    tolerance = LOSS_TOLERANCES[precision]

    def supporters(own: Sequence[float]) -> int:
        return sum(np.allclose(own, other, tolerance, 0) for other in losses.values())

    return [
        name
        for name, own in losses.items()
        if not np.isfinite(own).all() or 2 * supporters(own) <= len(losses)
    ]


def set_speeds(entries: Sequence[Entry]) -> None:
    steps = {e.name: e.step_seconds for e in entries if e.status == "ok" and e.step_seconds}
    peers = [seconds for name, seconds in steps.items() if name not in OURS]
    for entry in entries:
        if peers and entry.name in steps:
            entry.times_as_fast = min(peers) / steps[entry.name]


@contextmanager
def _turn(entry: Entry, settings: Settings) -> Iterator[None]:
    time.sleep(settings.pause_seconds)
    try:
        yield
    except Dropout as dropout:
        entry.status, entry.reason = dropout.status, str(dropout)


def _start(entry: Entry, workload: str, settings: Settings, stack: ExitStack) -> tuple[Worker, int]:
    """Start with an empty cache, with the cache that this left, and then to be timed.

    Gives that last process, and the number of its batches.
    """
    cache = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ngraph-bench-")))
    variables = environment(entry.name, settings.backend, cache, settings.precision)
    seconds, task = [], (workload, entry.name, settings.odd, settings.sizes, settings.batch_scale)
    for _ in range(2 * settings.times_starts):
        with closing(Worker([*task, False], variables)) as worker:
            seconds.append(worker.answer()["seconds"])
    entry.cold_seconds, entry.warm_seconds = seconds or (None, None)
    # Our peak memory includes compiling.
    variables["NGRAPH_CACHE_DIR"] = ""
    timed = Worker([*task, True], variables)
    first = stack.enter_context(closing(timed)).answer()
    entry.version = first["version"]
    entry.losses = [first["loss"]]
    return timed, first["batches"]


def _time(running: Sequence[tuple[Entry, Worker]], steps: int, settings: Settings) -> None:
    seconds: dict[str, list[float]] = {entry.name: [] for entry, _ in running}
    for number in range(settings.rounds):
        # The order turns, so that nobody always follows the same neighbour.
        for entry, worker in running[::-1] if number % 2 else running:
            if entry.status == "ok":
                with _turn(entry, settings):
                    answer = worker.run(steps)
                    if not np.isfinite(answer["results"]).all():
                        raise Dropout("failed", "the loss stopped being finite")
                    seconds[entry.name] += answer["seconds"]
                    entry.round_medians.append(statistics.median(answer["seconds"]))
                    entry.peak_bytes = answer["peak_bytes"]
    for entry, _ in running:
        if entry.status == "ok":
            entry.step_seconds = statistics.median(seconds[entry.name])


def hold(workload: str, names: Sequence[str], settings: Settings) -> list[Entry]:
    entries = [Entry(name) for name in names]
    running, slowest = [], 0.0
    with ExitStack() as stack:
        for entry in entries:
            with _turn(entry, settings):
                worker, batches = _start(entry, workload, settings, stack)
                answer = worker.run(CHECKED_EPOCHS * batches)
                entry.losses += answer["results"]
                slowest = max(slowest, statistics.median(answer["seconds"]))
                running.append((entry, worker))
        outvoted = dissenters(
            {entry.name: entry.losses for entry, _ in running}, settings.precision
        )
        for entry in entries:
            if entry.name in outvoted:
                entry.status = "disagrees"
                entry.reason = f"losses {np.round(entry.losses, 5).tolist()}"
        if running:
            # All make as many steps, so that each round finds their models in the same state.
            steps = max(LEAST_STEPS, batches, round(settings.round_seconds / slowest))
            _time(running, steps, settings)
    set_speeds(entries)
    return entries
