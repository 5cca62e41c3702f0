"""The verifier of the kernel IR, on schedules that are damaged on purpose."""

import pytest

import ngraph as ng
from ngraph.ir.passes.verify import MalformedIR
from ngraph.schedule.verify import verify
from tests.variants import stressed


@pytest.fixture
def schedule():
    x = ng.placeholder({"A": 64, "B": 64})
    centred = ng.exp(x) - ng.sum(ng.exp(x), over="A")
    y = ng.softmax(ng.dot(centred, ng.rename(ng.tanh(centred), {"B": "C"})), over="C")
    return stressed().computation(y, x).executable.schedule


def leave_a_buffer(schedule):
    stage = schedule.kernels[0].stages[0]
    stage.extents = tuple(2 * n for n in stage.extents)


def lose_a_loop(schedule):
    stage = schedule.kernels[0].stages[0]
    stage.order = stage.order[1:]


def run_backwards(schedule):
    schedule.steps.reverse()


def overlap_buffers(schedule):
    schedule.offsets.update(dict.fromkeys(schedule.offsets, 0))


def transpose_within_a_region(schedule):
    kernel = next(k for k in schedule.kernels if len(k.stages) > 1)
    stage = kernel.stages[0]
    [store] = stage.stores
    store.index = store.index[::-1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (leave_a_buffer, "leaves"),
        (lose_a_loop, "loop order"),
        (run_backwards, "read before it is written"),
        (overlap_buffers, "no room of its own"),
        (transpose_within_a_region, "tiles share"),
    ],
)
def test_damage_is_found(schedule, damage, message):
    verify(schedule)
    damage(schedule)

    with pytest.raises(MalformedIR, match=message):
        verify(schedule)
