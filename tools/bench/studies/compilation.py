"""Tracing and compiling a deep transformer's training step, with an empty disk cache."""

import dataclasses
import statistics
from collections.abc import Mapping
from typing import Any

from tools.bench.namespaces import Model
from tools.bench.networks import NETWORKS, transformer
from tools.bench.process import ROOT, write_bytecode
from tools.bench.report import Ratio
from tools.bench.studies.trials import Plan, require_agreement, started
from tools.bench.workloads import Step

ROUNDS = 3
# A short step, as its time is subtracted and its noise stays in the difference.
USUAL = {"batch": 4, "tokens": 64, "layers": 24, "width": 128, "heads": 4, "words": 1024}


def model(**sizes: int) -> Model:
    built = transformer.gpt(**sizes)
    return dataclasses.replace(built, batches=built.batches[:1])


def step(model: Model, library: str) -> Step:
    return NETWORKS["gpt"].with_ngraph(model)


def measure(plan: Plan, sizes: Mapping[str, Any]) -> list[Ratio]:
    checkouts = {"this checkout": ROOT}
    if plan.beside:
        write_bytecode(plan.beside)
        checkouts[f"the checkout {plan.beside}"] = plan.beside
    compiling: dict[str, list[float]] = {name: [] for name in checkouts}
    stepping: dict[str, list[float]] = {name: [] for name in checkouts}
    losses = {}
    for number in range(plan.rounds):
        for name in list(checkouts)[:: -1 if number % 2 else 1]:
            with started(__name__, plan, sizes, checkout=checkouts[name]) as trial:
                compiling[name].append(trial.compile_seconds())
            stepping[name].append(trial.seconds[-1])
            losses[name] = trial.results
    require_agreement("losses", losses)
    ours, *others = checkouts
    title = f"tracing and compiling {sizes['layers']} layers"
    bases = {"one step": stepping[ours], **{name: compiling[name] for name in others}}
    return [
        Ratio(f"{title}, over {name}", *map(statistics.median, (compiling[ours], base)))
        for name, base in bases.items()
    ]
