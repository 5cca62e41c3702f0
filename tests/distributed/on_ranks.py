"""Checks that every rank of a job runs: `mpiexec -n 2 python -m tests.distributed.on_ranks`."""

import sys

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import distributed, optim
from ngraph.distributed import DataParallel, allgather, allreduce, broadcast
from ngraph.frontends import neon

RANK, SIZE = distributed.rank(), distributed.size()
# The examples of each rank: uneven, and in the second batch none for the last rank.
COUNTS = [[5, 2, 3][:SIZE], [1, 4][: SIZE - 1] + [0]]


def run(results):
    return ngt.make_transformer().computation(results)()


def assert_same_on_all_ranks(arrays):
    assert len(set(MPI.COMM_WORLD.allgather(b"".join(x.tobytes() for x in arrays)))) == 1


def check_values():
    every = np.array([[[r, -r], [1, 2 * r]] for r in range(SIZE)])
    for dtype in ("float32", "bfloat16", "int64"):
        x = ng.constant(every[RANK], {"A": 2, "B": 2}, dtype)
        ops = [*(allreduce(x, op) for op in ("sum", "max", "min")), allgather(x), broadcast(x, 1)]
        expected = [every.sum(0), every.max(0), every.min(0), every, every[1]]
        for got, wanted in zip(run(ops), expected, strict=True):
            assert (got.dtype, got.tolist()) == (x.dtype, wanted.tolist())
    assert ops[3].axes.names == ("rank", "A", "B")
    assert run(allreduce(ng.constant(RANK), "mean")) == (SIZE - 1) / 2
    assert np.isnan(run(allreduce(ng.constant([0, np.nan][RANK == 1]), "max")))
    assert ng.jit(allgather)(np.arange(3) + RANK).tolist() == [
        [r, r + 1, r + 2] for r in range(SIZE)
    ]


def check_derivatives():
    """Of the sum of the costs, where rank r holds r + 1 and weighs its result by r + 1."""
    x, total = ng.constant(RANK + 1.0), SIZE * (SIZE + 1) / 2
    ys = [
        ng.square(allreduce(x)),
        allreduce(x, "max"),
        ng.sum(ng.square(allgather(x))),
        broadcast(x),
    ]
    slopes = [ng.deriv(y * (RANK + 1), x) for y in ys]
    expected = [
        2 * total**2,
        total * (RANK == SIZE - 1),
        2 * (RANK + 1) * total,
        total * (RANK == 0),
    ]

    assert list(run(slopes)) == expected
    assert run(ng.jvp(ys[0], x, 1.0)) == 2 * total * SIZE


def check_transforms():
    def f(xs):
        last, _ = ng.scan(lambda c, x: (allreduce(c * x), None), np.float64(1), xs)
        return last + ng.sum(ng.vmap(allreduce)(xs))

    value, slope = ng.jit(lambda xs: (f(xs), ng.grad(f)(xs)))(np.array([2.0, 3.0]))

    assert value == 6 * SIZE**2 + 5 * SIZE
    assert slope.tolist() == [3 * SIZE**2 + SIZE, 2 * SIZE**2 + SIZE]


def check_the_order_does_not_follow_the_results():
    ops = [allreduce(ng.constant(1.0)), allreduce(ng.constant(10.0))]
    step = -1 if RANK else 1

    assert list(run(ops[::step])[::step]) == [SIZE, 10 * SIZE]


def check_random_ops_differ():
    ng.seed(0)

    assert len(set(run(allgather(ng.uniform(ng.constant(0.0)))))) == SIZE


def trained(make_optimizer, is_distributed, poisoned=False):
    """All the state of a model with a lookup, batch norm and a large layer, after four steps."""
    np.random.seed(RANK * is_distributed)
    norm = neon.BatchNorm(across_ranks=is_distributed)
    layers = [
        neon.Embedding(40, 6),
        neon.Linear(neon.GlorotInit(), 600),
        norm,
        neon.Activation(ng.tanh),
    ]
    layers += [
        neon.Affine(neon.GlorotInit(), 450, 0, ng.tanh),
        neon.Affine(neon.GlorotInit(), 1, 0),
    ]
    model, optimizer = (
        neon.Sequential(layers),
        make_optimizer(DataParallel if is_distributed else lambda x: x),
    )
    transformer, rng, steps = ngt.make_transformer(), np.random.default_rng(0), []
    for counts in COUNTS:
        own = (
            slice(sum(counts[:RANK]), sum(counts[: RANK + 1]))
            if is_distributed
            else slice(0, sum(counts))
        )
        ids = ng.placeholder({"N": own.stop - own.start, "REC": 3}, np.int32)
        targets = ng.placeholder(ids.axes)
        loss = ng.mean(ng.square(model(ids) - targets), out_axes=())
        steps.append((transformer.computation(optimizer(loss), ids, targets), own, sum(counts)))
    for n, (step, own, count) in enumerate(steps * 2):
        targets = rng.normal(size=(count, 3))
        targets[-1] = np.inf if poisoned and n == 2 else 0
        step(rng.integers(1, 9, size=(count, 3))[own], targets[own])
    # A skipped step still moves the averages of batch norm, and that is all.
    return list(map(transformer.get, model.vars().values()))


def assert_matches_one_process(make_optimizer, **options):
    together, alone = (trained(make_optimizer, flag, **options) for flag in (True, False))

    assert_same_on_all_ranks(together)
    for got, wanted in zip(together, alone, strict=True):
        assert np.isfinite(wanted).all()
        assert_allclose(got, wanted, atol=2e-5)


def check_clipped_training():
    assert_matches_one_process(lambda joint: joint(optim.SGD(0.05, 0.9, gradient_clip_norm=0.5)))


def check_lazy_updates_inside_accumulation():
    assert_matches_one_process(lambda joint: joint(optim.Adam(0.01, eps=0.1, sparse="lazy")))
    assert_matches_one_process(lambda joint: optim.Accumulate(joint(optim.SGD(0.05)), 2))


def check_loss_scaling():
    assert_matches_one_process(lambda joint: joint(optim.LossScale(optim.SGD(0.05))), poisoned=True)
    assert_matches_one_process(lambda joint: optim.LossScale(joint(optim.SGD(0.05))), poisoned=True)


def check_modules_and_trees():
    counts = COUNTS[0]
    data = np.arange(sum(counts), dtype=np.float32)
    own = data[sum(counts[:RANK]) :][: counts[RANK]]
    w, optimizer = ng.variable([], initial_value=RANK + 1), DataParallel(optim.SGD(0.5))

    @ng.jit
    def step(x):
        optimizer.update([w], ng.grad(lambda: ng.mean(ng.square(w - x)), [w])())

    step(own)
    state = DataParallel(optim.SGD(1.0)).create({"w": np.float32(RANK)})
    first = state.apply_gradient({"w": own.mean()}, examples=len(own))

    assert_allclose([w.value, -first.target["w"]], data.mean(), rtol=1e-6)
    assert_same_on_all_ranks([w.value, first.target["w"]])


def check_mistakes():
    x = ng.constant(np.ones(3), {"A": 3})
    others = {
        "sum. of 4 float32": allreduce(ng.constant(np.ones(4), {"A": 4})),
        "sum. of 3 float64": allreduce(ng.cast(x, np.float64)),
        "an allgather of 3 float32": allgather(x),
        "from rank 1": broadcast(x, 1),
    }
    for message, other in others.items():
        with pytest.raises(RuntimeError, match=f"(?s)collectives differ.*{message}.*Fix"):
            run(other if RANK == 1 else allreduce(x))
    table, ids = ng.variable({"V": 9}), ng.constant(np.arange(4), {"N": 4}, np.int32)
    with pytest.raises(IndexError, match=r"5 rows.*max_rows"):
        run(DataParallel(optim.SGD(1.0), max_rows=5)(ng.take(table, "V", ids)))
    assert_array_equal(run(allreduce(x)), [SIZE] * 3)


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_") and any(part in name for part in sys.argv[1:] or [""]):
            check()
    print("checked")
