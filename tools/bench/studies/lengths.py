"""A GPT that trains on batches of many shapes: with `dynamic`, without it, and in eager PyTorch."""

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

import numpy as np

from tools.bench.namespaces import Model, Tensor
from tools.bench.networks import NETWORKS, Sizes
from tools.bench.report import Ratio
from tools.bench.studies.trials import Plan, Trial, alternate, require_agreement, started
from tools.bench.workloads import Array

Shape: TypeAlias = tuple[int, int]

ROUNDS = 3
USUAL = {"gpt": "usual", "count": 50, "shortest": 8, "longest": 512, "most_tokens": 2048}
# A whole pass takes seconds, in which the host's speed can change.
STEPS_IN_A_TURN = 10


def draw_shapes(count: int, shortest: int, longest: int, most_tokens: int) -> list[Shape]:
    """Different batch sizes and lengths, both log-uniform and with the extremes, shuffled."""
    if count > sum(most_tokens // length for length in range(shortest, longest + 1)):
        raise ValueError(f"there are not {count} shapes with at most {most_tokens} tokens")
    rng = np.random.default_rng(0)

    def between(least: int, most: int) -> int:
        return int(least * ((most + 1) / least) ** rng.random())

    shapes = {(1, shortest), (most_tokens // longest, longest)}
    while len(shapes) < count:
        length = between(shortest, longest)
        shapes.add((between(1, most_tokens // length), length))
    return [(batch, length) for batch, length in rng.permutation(sorted(shapes)).tolist()]


def model(gpt: Sizes, shapes: Sequence[Shape]) -> Model:
    built = NETWORKS["gpt"].model(gpt, tokens=max(length for _, length in shapes))
    rng, words = np.random.default_rng(0), getattr(NETWORKS["gpt"], gpt)["words"]
    texts = [rng.integers(words, size=(batch, length + 1)) for batch, length in shapes]
    return dataclasses.replace(built, batches=[(x[:, :-1].copy(), x[:, 1:].copy()) for x in texts])


def step(model: Model, library: str, **jit_options: Any) -> Callable[..., dict[str, float]]:
    traces = 0

    def counted(*arguments: Any) -> Tensor:
        nonlocal traces
        traces += 1
        return model.function(*arguments)

    if library == "torch":
        train = NETWORKS["gpt"].with_torch(model, compiled=False)
    else:
        from tools.bench.namespaces import ngraph_ops

        train = ngraph_ops.training_step(
            dataclasses.replace(model, function=counted), **jit_options
        )
    return lambda *batch: {"loss": train(*batch), "traces": traces}


def _largest_alone(plan: Plan, gpt: Sizes, largest: Shape) -> tuple[float, float]:
    """The seconds that it takes to compile, and its peak memory."""
    found = []
    for _ in range(plan.rounds):
        with started(__name__, plan, {"gpt": gpt, "shapes": [largest]}) as trial:
            found.append((trial.compile_seconds(), trial.peak_bytes))
    seconds, peak_bytes = map(statistics.median, zip(*found))
    return seconds, peak_bytes


def step_ratios(peer: str, shapes: Sequence[Shape], ours: Array, theirs: Array) -> list[Ratio]:
    """`ours` and `theirs` are seconds, with a row for each round and a column for each shape."""
    ours, theirs = np.median(ours, axis=0), np.median(theirs, axis=0)
    worst, title = (ours / theirs).argmax(), f"steps with dynamic over {peer}"
    batch, length = shapes[worst]
    return [
        Ratio(f"{title}: all shapes", ours.sum(), theirs.sum()),
        Ratio(f"{title}: the worst shape, {batch} x {length}", ours[worst], theirs[worst]),
    ]


def measure(plan: Plan, sizes: Mapping[str, Any]) -> list[Ratio]:
    shapes = draw_shapes(*(sizes[x] for x in ("count", "shortest", "longest", "most_tokens")))
    count, task = len(shapes), {"gpt": sizes["gpt"], "shapes": shapes}
    largest = max(shapes, key=lambda shape: (shape[0] * shape[1], shape[1]))
    one_compilation, least_bytes = _largest_alone(plan, sizes["gpt"], largest)
    with ExitStack() as stack:
        dynamic = stack.enter_context(started(__name__, plan, task, dynamic=True))
        compiling = dynamic.compile_seconds()
        fixed = stack.enter_context(started(__name__, plan, task))
        peers = {"those compiled for each shape": fixed}
        if plan.with_torch:
            peers["eager PyTorch's"] = stack.enter_context(started(__name__, plan, task, "torch"))
        for peer in peers.values():
            peer.run(count)
        turns = [min(STEPS_IN_A_TURN, count - done) for done in range(0, count, STEPS_IN_A_TURN)]
        alternate([dynamic, *peers.values()], turns * plan.rounds)
    trials = {"the steps with dynamic": dynamic, **peers}
    # With `dynamic` there was one pass more, which has nothing to be compared with.
    shared = len(fixed.results)
    losses = {name: [x["loss"] for x in own.results[:shared]] for name, own in trials.items()}
    require_agreement("losses", losses)

    def rounds(trial: Trial) -> Array:
        return np.reshape(trial.seconds[-plan.rounds * count :], (plan.rounds, count))

    traces = dynamic.results[-1]["traces"], fixed.results[-1]["traces"]
    ratios = [
        Ratio(f"compilations for {count} shapes: with dynamic over without", *traces, "traces"),
        Ratio(
            "first pass minus second with dynamic, over one compilation", compiling, one_compilation
        ),
    ]
    for name, peer in peers.items():
        ratios += step_ratios(name, shapes, rounds(dynamic), rounds(peer))
    for name, trial in (("with", dynamic), ("without", fixed)):
        title = f"peak memory {name} dynamic, over that of {largest[0]} x {largest[1]} alone"
        ratios.append(Ratio(title, trial.peak_bytes / 1e9, least_bytes / 1e9, "MB"))
    return ratios
