"""The random graphs must reach each mechanism of the scheduler, at their tiny sizes."""

import random

import pytest

from tests.random_graphs.agreement import Runner
from tests.random_graphs.builder import Builder
from tests.random_graphs.recipes import RECIPES, lookups, networks
from tests.variants import stressed


def siblings(schedule):
    cores = (stage.core for kernel in schedule.kernels for stage in kernel.stages)
    return any(getattr(core, "function", "") == "add" and core.args[1:] for core in cores)


def skipped_blocks(schedule):
    return any(
        k.band != (-k.queries.length, k.keys.length) for k in schedule.kernels if hasattr(k, "band")
    )


def several_dims(schedule):
    return any(k.loops[1:] for k in schedule.kernels if not hasattr(k, "band"))


@pytest.mark.parametrize(
    ("recipe", "mechanism"),
    [
        (networks.three_by_three, "winograd"),
        (networks.depthwise_and_batch_norm, "dot"),
        (networks.depthwise_and_batch_norm, siblings),
        (networks.depthwise_and_batch_norm, several_dims),
        (networks.banded_attention, "blockwise"),
        (networks.banded_attention, skipped_blocks),
        (networks.experts, "grouped"),
        (lookups.ordered, "sort"),
    ],
)
def test_a_recipe_reaches(recipe, mechanism):
    def reaches(seed):
        g = Builder(random.Random(seed), RECIPES, smooth=False)
        if not g.attempt(recipe):
            return False
        runner = Runner(stressed(5), [g.values[-1].op])
        schedule = runner._computation.executable.schedule
        return mechanism(schedule) if callable(mechanism) else mechanism in runner.mechanisms()

    assert any(map(reaches, range(12)))
