"""Schedules of real networks for many threads. Nothing here runs, so nothing is timed."""

import dataclasses

import pytest

import ngraph as ng
from ngraph.schedule.layout import work_of
from ngraph.schedule.pipeline import make_schedule
from ngraph_cpu.code import Module
from ngraph_cpu.kernel import KernelFunction
from ngraph_cpu.machine import Machine
from tests.marks import slow
from tools.bench.networks import NETWORKS, jitted_step


class Scheduled(Exception):
    pass


class Capturing(ng.transformers.Transformer):
    def compile(self, program):
        raise Scheduled(program)


def program_of(name):
    step, batch = jitted_step(name)
    with Capturing().as_default(), pytest.raises(Scheduled) as caught:
        step(*batch)
    return caught.value.args[0]


def figures(program, isa, threads):
    """The kernels, the bytes of the arena, and the share of the work that busies every thread."""
    target = dataclasses.replace(Machine.baseline(isa).target(threads), cache_bytes=2**18)
    schedule, module = make_schedule(program, target), Module(has_fma=True)
    work = {kernel: sum(map(work_of, kernel.stages)) for kernel in schedule.kernels}
    functions = {kernel: KernelFunction(module, kernel, target) for kernel in work}
    shared = sum(work[k] for k, own in functions.items() if own.parallel and own.tasks >= threads)
    return len(work), schedule.arena_bytes, shared / sum(work.values())


@pytest.mark.parametrize("isa", ["avx2", slow("avx512")])
@pytest.mark.parametrize("name", [x if x == "sine" else slow(x) for x in NETWORKS])
def test_more_threads_keep_the_fusion_and_the_arena_and_all_have_tasks(name, isa):
    program = program_of(name)
    kernels, arena, _ = figures(program, isa, 2)

    for threads in (16, 64):
        own_kernels, own_arena, shared = figures(program, isa, threads)

        assert own_kernels <= 1.05 * kernels
        assert own_arena <= 1.15 * arena
        assert shared >= 0.95
