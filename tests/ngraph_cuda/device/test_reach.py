"""Random graphs reach each family of kernels, and agree there with the reference."""

import itertools
import os
import random

import pytest

from ngraph.schedule.ir import GroupedProduct
from tests.random_graphs import builder
from tests.random_graphs.agreement import Runner, check_agreement
from tests.random_graphs.recipes import RECIPES, lookups, networks, reductions, views
from tests.variants import stressed_gpu

GRAPHS = max(int(os.environ.get("NGRAPH_RANDOM_GRAPHS", "0")) // 16, 1)


def has_kernel(name):
    return lambda own: any(type(x).__name__ == name for x in own.schedule.kernels)


def has_code(text):
    return lambda own: text in own.source.partition("__global__")[2]


def has_grouped_product(own):
    return any(isinstance(x.stages[0].core, GroupedProduct) for x in own.schedule.kernels)


FAMILIES = {
    "bfloat16 tensor cores": (networks.conv, "bfloat16", has_code("WarpSums<bf16")),
    "float16 tensor cores": (networks.conv, "float16", has_code("WarpSums<f16")),
    "16-bit cuBLAS": (reductions.dot, "float16", has_kernel("LibraryCall")),
    "blockwise": (networks.banded_attention, "float32", has_kernel("BlockwiseKernel")),
    "grouped": (networks.experts, "float32", has_grouped_product),
    "sorted scatter": (lookups.put, "float32", has_kernel("SortedScatter")),
    "split scan": (reductions.running, "float32", has_kernel("SplitScan")),
    "transpose": (views.reorder, "float32", has_code("[33])(scratch")),
}


@pytest.mark.parametrize(("recipe", "dtype", "is_reached"), FAMILIES.values(), ids=FAMILIES)
def test_random_graphs_reach(recipe, dtype, is_reached, monkeypatch):
    monkeypatch.setattr(builder, "FLOATS", [dtype])

    def reaching():
        for seed in range(60 * GRAPHS):
            g = builder.Builder(random.Random(seed), RECIPES, smooth=False)
            if g.attempt(recipe):
                results = [g.values[-1].op]
                if is_reached(Runner(stressed_gpu(), results)._computation.executable):
                    yield results

    found = list(itertools.islice(reaching(), GRAPHS))

    assert found
    for results in found:
        check_agreement(results, ["small_gpu"])
