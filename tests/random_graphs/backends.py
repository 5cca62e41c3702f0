"""The transformers that are compared with `numpy` without passes."""

import os
import platform
from functools import partial

import ngraph.transformers as ngt
from tests.variants import like_neon, stressed, stressed_gpu

reference = partial(ngt.allocate_transformer, "numpy", passes=False)

BACKENDS = {
    "numpy": partial(ngt.allocate_transformer, "numpy"),
    "cpu": partial(ngt.allocate_transformer, "cpu"),
    "threads1": partial(stressed, threads=1),
    "threads2": partial(stressed, threads=2),
    "threads5": partial(stressed, threads=5),
    "wide": partial(stressed, vector_bytes=64),
    "like_neon": lambda: like_neon(stressed()),
}
if platform.machine().lower() in ("x86_64", "amd64"):
    BACKENDS["avx2"] = partial(stressed, isa="avx2")

USUAL = list(BACKENDS)
BACKENDS |= {"gpu": partial(ngt.allocate_transformer, "gpu"), "small_gpu": stressed_gpu}

BIT_IDENTICAL = ("threads1", "threads2", "threads5")


def chosen():
    given = os.environ.get("NGRAPH_RANDOM_BACKENDS")
    names = [name.strip() for name in given.split(",")] if given else USUAL
    if unknown := [name for name in names if name not in BACKENDS]:
        raise ValueError(f"NGRAPH_RANDOM_BACKENDS names {unknown}; choose from {list(BACKENDS)}")
    return names
