"""Greedy generation after a prompt, with a cache of keys and values."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from tools.bench.namespaces import Model
from tools.bench.networks import NETWORKS, Sizes, transformer
from tools.bench.process import Dropout
from tools.bench.report import Ratio
from tools.bench.studies.trials import Plan, Trial, alternate, require_agreement, started
from tools.bench.workloads import Array

ROUNDS = 5
USUAL = {"gpt": "usual", "room": 1024, "prompt": 64, "new_tokens": 32, "batches": (1, 8)}
# Rounding a weight to bfloat16 changes it by up to 0.4%.
BFLOAT16_TOLERANCE = 2e-2


def model(
    gpt: Sizes, room: int, prompt: int, new_tokens: int, batch: int, bfloat16: bool = False
) -> Model:
    """Its batches are those of one text: the prompt, and then only a position for each token."""
    sizes = {**getattr(NETWORKS["distilgpt2"], gpt), "batch": batch, "tokens": room}
    built = transformer.gpt_with_cache(**sizes)
    weights = built.weights
    if bfloat16:
        import ml_dtypes

        weights = [w.astype(ml_dtypes.bfloat16) if w.ndim == 2 else w for w in weights]
    calls: list[Any] = [(0, built.batches[0][0][:, :prompt].copy())]
    calls += [(position,) for position in range(prompt, prompt + new_tokens)]
    return dataclasses.replace(built, weights=weights, batches=calls)


def step(model: Model, library: str, **options: bool) -> Callable[..., dict[str, Any]]:
    if library == "torch":
        from tools.bench.namespaces import torch_ops

        greedy = torch_ops.greedy_step(model, **options)
    else:
        from tools.bench.namespaces import ngraph_ops

        greedy = ngraph_ops.greedy_step(model)
    tokens: Any = None

    def advance(position: int, prompt: Array | None = None) -> dict[str, Any]:
        nonlocal tokens
        tokens, logits = greedy(tokens[:, None] if prompt is None else prompt, position)
        return {"tokens": tokens.tolist(), "logits": logits.tolist()}

    return advance


def _all(trial: Trial, field: str) -> list[Any]:
    return [x for result in trial.results for x in result[field]]


def _require_the_same_text(ours: Trial, peer: Trial) -> None:
    if _all(ours, "tokens") != _all(peer, "tokens"):
        raise Dropout("disagrees", "ngraph and PyTorch generated different tokens")
    require_agreement("logits", {"ngraph": _all(ours, "logits"), "PyTorch": _all(peer, "logits")})


def _require_similar_logits(ours: Trial, narrow: Trial) -> None:
    """Rounding may change a choice. The texts then part, and their logits cannot be compared."""
    for wide, rounded in zip(ours.results, narrow.results):
        if not np.allclose(rounded["logits"], wide["logits"], BFLOAT16_TOLERANCE, 0):
            problem = f"bfloat16 gives the logits {rounded['logits']}, not {wide['logits']}"
            raise Dropout("disagrees", problem)
        if wide["tokens"] != rounded["tokens"]:
            break


def tokens_a_second(seconds: Array, batch: int) -> float:
    """`seconds` has a row for each text. The first compiles, and each begins with its prompt."""
    timed = seconds[1:, 1:]
    return float(batch * timed.shape[1] / np.median(timed.sum(axis=1)))


def _at_batch(plan: Plan, sizes: Mapping[str, Any], batch: int) -> list[Ratio]:
    with ExitStack() as stack:

        def start(library: str, bfloat16: bool = False, **options: Any) -> Trial:
            own = {**sizes, "batch": batch, "bfloat16": bfloat16}
            return stack.enter_context(started(__name__, plan, own, library, **options))

        ours = start("ngraph")
        narrow = [start("ngraph", bfloat16=True)] if batch == 1 else []
        # Which layout is faster depends on the machine and on the batch.
        peers = [start("torch", outputs_first=x) for x in (True, False) if plan.with_torch]
        alternate([ours, *narrow, *peers], [ours.batches] * (1 + plan.rounds))

    def speed(trial: Trial) -> float:
        return tokens_a_second(np.reshape(trial.seconds, (-1, trial.batches)), batch)

    title, ratios = f"tokens a second at batch {batch}", []
    for peer in peers:
        _require_the_same_text(ours, peer)
    if peers:
        best = max(map(speed, peers))
        ratios.append(Ratio(f"{title}, over eager PyTorch's", speed(ours), best, "tokens/s"))
    for trial in narrow:
        _require_similar_logits(ours, trial)
        ratios.append(
            Ratio(f"{title}: bfloat16 weights over float32", speed(trial), speed(ours), "tokens/s")
        )
    return ratios


def measure(plan: Plan, sizes: Mapping[str, Any]) -> list[Ratio]:
    shared = {name: size for name, size in sizes.items() if name != "batches"}
    # Without PyTorch, only batch 1 has anything to be compared with.
    batches = [n for n in sizes["batches"] if plan.with_torch or n == 1]
    return [ratio for batch in batches for ratio in _at_batch(plan, shared, batch)]
