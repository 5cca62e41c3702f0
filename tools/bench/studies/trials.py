"""The processes of a study, of which only one runs at a time."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.bench.contest import Settings, dissenters
from tools.bench.contestants import environment
from tools.bench.process import ROOT, Dropout, Worker


@dataclass(frozen=True)
class Plan:
    rounds: int
    backend: str = Settings.backend
    with_torch: bool = True
    beside: Path | None = None
    pause_seconds: float = Settings.pause_seconds


@dataclass
class Trial:
    """A process, with the time and the result of each of its steps so far."""

    worker: Worker
    batches: int
    pause_seconds: float
    seconds: list[float] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    peak_bytes: int = 0

    def run(self, steps: int) -> None:
        time.sleep(self.pause_seconds)
        answer = self.worker.run(steps)
        self.seconds += answer["seconds"]
        self.results += answer["results"]
        self.peak_bytes = answer["peak_bytes"]

    def compile_seconds(self) -> float:
        """Run two passes through the batches, and give how much longer the first took."""
        self.run(2 * self.batches)
        return sum(self.seconds[: self.batches]) - sum(self.seconds[self.batches :])


@contextmanager
def started(
    study: str,
    plan: Plan,
    sizes: Mapping[str, Any],
    library: str = "ngraph",
    checkout: Path = ROOT,
    **options: Any,
) -> Iterator[Trial]:
    """A new process with an empty cache. `sizes` go to `study.model`, `options` to `study.step`."""
    task = study, library, str(checkout.resolve()), sizes, options
    with tempfile.TemporaryDirectory(prefix="ngraph-bench-") as cache:
        variables = environment(library, plan.backend, Path(cache))
        with closing(Worker(task, variables, "tools.bench.studies.worker")) as worker:
            yield Trial(worker, worker.answer()["batches"], plan.pause_seconds)


def alternate(trials: Sequence[Trial], turns: Sequence[int]) -> None:
    """Each of `turns` is a number of steps. The order reverses after each."""
    for number, steps in enumerate(turns):
        for trial in trials[:: -1 if number % 2 else 1]:
            trial.run(steps)


def require_agreement(what: str, values: Mapping[str, Sequence[float]]) -> None:
    if outvoted := dissenters(values):
        problem = f"the {what} of {' and '.join(outvoted)} are not finite, or differ from the rest"
        raise Dropout("disagrees", problem)
