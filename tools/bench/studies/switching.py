"""What a change of shape costs a model whose compiled steps share one large matrix."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tools.bench.namespaces import Model
from tools.bench.networks import perceptron
from tools.bench.report import Ratio
from tools.bench.studies.trials import Plan, require_agreement, started
from tools.bench.workloads import Array, Step

ROUNDS = 30
USUAL = {"width": 2048, "pairs": [(1, 128), (24, 128)]}


def row_counts(pairs: Sequence[tuple[int, int]]) -> list[int]:
    """The rows of each call in a round."""
    return [rows for few, many in pairs for rows in (few, many, many, few, few)]


def model(width: int, pairs: Sequence[tuple[int, int]]) -> Model:
    counts = row_counts(pairs)
    built = perceptron.sine(max(counts), layers=2, width=width)
    points, colours = built.batches[0]
    return dataclasses.replace(built, batches=[(points[:n], colours[:n]) for n in counts])


def step(model: Model, library: str, trains: bool, dynamic: bool) -> Step:
    from tools.bench.namespaces import ngraph_ops

    run = (ngraph_ops.training_step if trains else ngraph_ops.inference)(model, dynamic=dynamic)
    return lambda *batch: float(run(*batch))


def switch_ratios(title: str, counts: Sequence[int], seconds: Array) -> list[Ratio]:
    """`seconds` has a row for each round, and a column for each of `counts`."""
    medians = np.median(seconds, axis=0)
    return [
        Ratio(
            f"{title}: a batch of {rows} after one of {before}, over a repeat", *medians[n : n + 2]
        )
        for n, (before, rows, after) in enumerate(zip(counts, counts[1:], counts[2:]), start=1)
        if before != rows == after
    ]


def measure(plan: Plan, sizes: Mapping[str, Any]) -> list[Ratio]:
    counts, ratios = row_counts(sizes["pairs"]), []
    for mode, trains in (("inference", False), ("training", True)):
        losses = {}
        for dynamic in (False, True):
            title = f"{mode} {'with' if dynamic else 'without'} dynamic"
            with started(__name__, plan, sizes, trains=trains, dynamic=dynamic) as trial:
                # The first round compiles.
                trial.run(len(counts) * (1 + plan.rounds))
            # On so few points, training soon magnifies differences in rounding.
            losses[title] = trial.results[: len(counts)]
            ratios += switch_ratios(title, counts, np.reshape(trial.seconds, (-1, len(counts)))[1:])
        require_agreement("losses", losses)
    return ratios
