"""Inference, not training: the sentence encoder all-MiniLM-L6-v2, from its ONNX file.

The file comes from the Hugging Face hub. A step's "loss" is a sum over some of its outputs.
"""

import functools
import os

import numpy as np

from tools.bench.workloads import BATCHES, Array, Problem, Step

IS_INFERENCE = True
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


@functools.cache
def _path() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def problem(odd: bool, scale: int = 1) -> Problem:
    _path()  # before the clock starts
    batch, tokens = (7 * scale, 101) if odd else (8 * scale, 128)
    rng, batches = np.random.default_rng(0), []
    for _ in range(BATCHES):
        mask = np.arange(tokens) < rng.integers(tokens // 2, tokens + 1, (batch, 1))
        ids = rng.integers(1000, 30000, (batch, tokens)) * mask
        batches.append((ids, mask.astype(np.int64), np.zeros_like(ids)))
    return Problem([], batches)


def _summary(states: Array) -> float:
    return float(np.abs(states[:, 1, :8]).sum())


def with_ngraph(problem: Problem) -> Step:
    from ngraph.frontends.onnx import load

    model = load(_path())
    return lambda *batch: _summary(model(**dict(zip(INPUTS, batch))))


def with_onnxruntime(problem: Problem) -> Step:
    import onnxruntime

    provider = f"{os.environ.get('BENCH_DEVICE', 'cpu').upper()}ExecutionProvider"
    options = onnxruntime.SessionOptions()
    if hasattr(os, "sched_getaffinity"):
        # By default it counts the machine's cores, not those that the process may use.
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(_path(), options, providers=[provider])
    if provider not in session.get_providers():
        raise RuntimeError(f"this build of ONNX Runtime has no {provider}")
    return lambda *batch: _summary(session.run(None, dict(zip(INPUTS, batch)))[0])
