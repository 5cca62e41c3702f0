"""How ngraph's own costs grow. Each check is a ratio of two measurements."""

import argparse
import itertools
import multiprocessing
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import ngraph as ng
from ngraph import nn
from ngraph.optim import Adam
from tools.bench import workloads
from tools.bench.report import Ratio
from tools.bench.worker import memory_bytes, reset_peak_memory
from tools.bench.workloads import embedding, lazy_adam

NETWORKS = ("mlp", "convnet", "lstm", "attention")
ATTENTION_TOKENS = (2048, 4096, 8192, 16_384)


def _compared(title: str, work: Callable[[], Any], base: Callable[[], Any], rounds: int) -> Ratio:
    seconds: list[list[float]] = [[], []]
    for _ in range(rounds):
        for own, function in zip(seconds, (work, base)):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return Ratio(title, *map(statistics.median, seconds))


def checks_in_a_call() -> Ratio:
    """What it takes to see that a step's model, optimizer, loss and two numbers are as traced."""
    net, adam = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1)), Adam()
    scale, options = 2.0, argparse.Namespace(margin=0.5)

    def loss(x: ng.Op) -> ng.Op:
        return (scale * net(x) + options.margin).sum()

    step = ng.jit(lambda x: adam.update(net.train_vars(), ng.grad(loss, net.train_vars())(x)))
    step(np.zeros((2, 3), np.float32))
    [[entry]] = step._cache.values()
    seconds = statistics.median(timeit.repeat(entry.holds, number=10_000, repeat=21)) / 10_000
    return Ratio("the checks that keep a small jitted step current, over 1 us", seconds, 1e-6)


def _differentiate_and_compile(cost: ng.Op) -> None:
    gradients = [ng.deriv(cost, w) for w in cost.variables()]
    ng.transformers.make_transformer().computation(gradients, "all")


def _unseen() -> float:
    """A constant that keeps compiled code from being found in a cache."""
    return 1 + np.random.random()


def _recurrence(steps: int) -> None:
    xs, w = ng.placeholder({"T": steps, "N": 8, "H": 32}), ng.variable({"H": 32, "K": 32})

    def step(h: ng.Op, x: ng.Op) -> tuple[ng.Op, ng.Op]:
        return ng.tanh(ng.rename(ng.dot(h, w), {"K": "H"}) + x * _unseen()), h

    _, hs = ng.scan(step, ng.zeros(xs.axes[1:]), xs, axis="T")
    _differentiate_and_compile(ng.sum(hs, out_axes=()))


def _chain(ops: int) -> None:
    h: ng.Op = ng.placeholder({"N": 8, "H": 32})
    factor = _unseen()
    for _ in range(ops // 5):
        h = h + factor * ng.rename(ng.tanh(ng.dot(h, ng.variable({"H": 32, "K": 32}))), {"K": "H"})
    _differentiate_and_compile(ng.sum(h, out_axes=()))


def _lazy_steps(rows: int) -> Callable[[], Any]:
    problem = embedding.problem(False, rows=rows)
    step = lazy_adam.with_ngraph(problem)
    return lambda: [step(*batch) for batch in problem.batches]


def _dense_adam(size: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """An update, and one loop that reads and writes as many tensors but only adds."""
    w, g, a, b, c = (ng.variable({"A": size}, initial_value=1) for _ in range(5))
    results = Adam().apply_gradients([(g, w)]), ng.doall(ng.assign(x, x + g) for x in (a, b, c))
    update, one_pass = map(ng.transformers.make_transformer().computation, results)
    return update, one_pass


def _beside_a_busy_process(name: str) -> Ratio:
    workload = workloads.load(name)
    problem = workload.problem(False)
    step = workload.with_ngraph(problem)

    def seconds() -> float:
        return timeit.timeit(lambda: [step(*batch) for batch in problem.batches], number=5)

    pairs = []
    for _ in range(5):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside = seconds()
            finally:
                busy.kill()
        pairs.append((beside, seconds()))
    title = f"40 steps of {name} beside a busy process, over alone"
    return Ratio(title, *map(statistics.median, zip(*pairs)))


def _memory_over(name: str, steps: int) -> Ratio:
    workload = workloads.load(name)
    problem = workload.problem(False)
    step, sizes = workload.with_ngraph(problem), []
    for count in (len(problem.batches), steps):
        for batch in itertools.islice(itertools.cycle(problem.batches), count):
            step(*batch)
        sizes.append(memory_bytes("VmRSS") / 1e9)
    return Ratio(f"memory after {steps:,} steps of {name}, over before", sizes[1], sizes[0], "MB")


def _attention_peak(tokens: int) -> float:
    """The gigabytes that causal attention and its gradients add, with one head of 64 features."""

    def loss(q: ng.Op, k: ng.Op, v: ng.Op) -> ng.Op:
        position = ng.arange(q.shape[0])
        return ng.square(ng.attention(q, k, v, mask=position[:, None] >= position)).mean()

    gradients = ng.jit(ng.grad(loss, argnums=(0, 1, 2)))
    operands = workloads.normal(np.random.default_rng(0), 3, tokens, 64)
    # This loads the compiler, whose own memory is not attention's.
    gradients(*operands[:, :16])
    before = reset_peak_memory()
    gradients(*operands)
    return (memory_bytes("VmHWM") - before) / 1e9


def attention_memory(lengths: Sequence[int]) -> list[Ratio]:
    """Each length runs in a new process, as a heap that has been larger would hide its peak."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        base, *peaks = pool.map(_attention_peak, lengths)
    title = "peak memory of causal attention and its gradients: {:,} tokens over {:,}"
    return [
        Ratio(title.format(n, lengths[0]), peak, base, "MB") for n, peak in zip(lengths[1:], peaks)
    ]


def _idle() -> Ratio:
    start = time.process_time()
    time.sleep(1)
    return Ratio(
        "processor time while idle, over the time that passed", time.process_time() - start, 1
    )


def measure() -> list[Ratio]:
    _recurrence(5)
    return [
        # These come first, as a heap that has been larger could hide a leak.
        _memory_over("logreg", 100_000),
        *(_memory_over(name, 1000) for name in (*NETWORKS, "embedding")),
        *attention_memory(ATTENTION_TOKENS),
        _compared(
            "compiling a scan and its gradient: 10,000 steps over 10",
            lambda: _recurrence(10_000),
            lambda: _recurrence(10),
            7,
        ),
        _compared(
            "differentiating and compiling a graph: 10,000 ops over 1,000",
            lambda: _chain(10_000),
            lambda: _chain(1000),
            3,
        ),
        _compared(
            "lazy Adam on 4,096 rows: a table of 1,000,000 over one of 100,000",
            _lazy_steps(1_000_000),
            _lazy_steps(100_000),
            50,
        ),
        _compared(
            "dense Adam on 2**25 weights, over one pass through as much memory",
            *_dense_adam(2**25),
            15,
        ),
        *map(_beside_a_busy_process, NETWORKS),
        _idle(),
        checks_in_a_call(),
    ]
