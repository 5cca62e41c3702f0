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
    # At a rate of 0.05 plain descent diverges here, and magnifies rounding a hundred times.
    assert_matches_one_process(lambda joint: joint(optim.LossScale(optim.SGD(0.01))), poisoned=True)
    assert_matches_one_process(lambda joint: optim.LossScale(joint(optim.SGD(0.01))), poisoned=True)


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


def own_part(counts):
    return np.arange(sum(counts), dtype=np.float32)[sum(counts[:RANK]) :][: counts[RANK]]


def slope(w, x):
    return ng.grad(lambda w: ng.mean(ng.square(w - x)))(w)


def check_only_the_model_starts_from_the_first_rank():
    data = ng.persistent_tensor({"example": 2}, initial_value=RANK)
    w, frozen = ng.variable([], initial_value=RANK), ng.variable([], initial_value=RANK + 1)
    trained, norm = ng.persistent_tensor([], initial_value=RANK + 2), neon.BatchNorm(rho=0.5)
    loss = ng.mean(ng.square(w - data) * frozen) + ng.sum(norm(ng.zeros({"N": 2, "F": 1})))
    optimizer = optim.EMA(DataParallel(optim.SGD(0.5)), 0.5)
    transformer = ngt.make_transformer()
    step = transformer.computation(optimizer(loss + 0 * trained, [w, trained]))
    transformer.set(norm.gmean, [RANK + 6])
    transformer.set(optimizer.step, RANK + 3)

    step()

    found = [transformer.get(x) for x in (data, frozen, trained, norm.gmean, optimizer.step)]
    assert [x.tolist() for x in found] == [[RANK, RANK], 1, 2, [3], 4]
    assert_allclose(transformer.get(w), (SIZE - 1) / 2, rtol=1e-6)


def check_wrappers_outside_weigh_each_batch_by_itself():
    optimizer = optim.Accumulate(DataParallel(optim.SGD(0.5)), 2)
    state = optimizer.create(np.float32(RANK))
    step = ng.jit(lambda state, x: state.apply_gradient(slope(state.target, x)))
    assert state.target == 0

    for counts in COUNTS:
        state = step(state, own_part(counts))

    assert_allclose(state.target, np.mean([(sum(x) - 1) / 2 for x in COUNTS]), rtol=1e-6)


def check_arrays_start_from_the_first_rank_inside_any_wrapper():
    optimizer, own = optim.EMA(DataParallel(optim.SGD(1.0), examples=1), 0.5), np.float32(RANK + 4)

    w, state = optimizer.apply_gradient(own, optimizer.init_state(own), np.float32(2))

    assert_allclose([w, optimizer.averaged(state)], [2, 3], rtol=1e-6)


def check_two_steps_in_one_call_each_have_their_own_batch():
    @ng.jit
    def steps(state, x, y):
        state = state.apply_gradient(slope(state.target, x))
        return state.apply_gradient(slope(state.target, y))

    state = steps(DataParallel(optim.SGD(0.25)).create(np.float32(0)), *map(own_part, COUNTS))

    first, second = ((sum(x) - 1) / 2 for x in COUNTS)
    assert_allclose(state.target, first / 4 + second / 2, rtol=1e-6)


def check_counts_are_not_guessed():
    state, own = DataParallel(optim.SGD(0.5)).create(np.float32(0)), own_part(COUNTS[0])
    step = ng.jit(lambda state, x: state.apply_gradient(slope(state.target, x)))
    for shape in [(2, RANK + 1), (RANK + 1, RANK + 2)]:
        with pytest.raises(ValueError, match=r"(?s)cannot tell.*examples"):
            step(state, np.ones(shape, np.float32))
    with pytest.warns(UserWarning, match="weigh the same"):
        unweighted = state.apply_gradient(np.float32(RANK))
    closed_over = ng.jit(lambda state: state.apply_gradient(slope(state.target, own)))(state)

    assert_allclose(unweighted.target, -(SIZE - 1) / 4, rtol=1e-6)
    assert_allclose(closed_over.target, (sum(COUNTS[0]) - 1) / 2, rtol=1e-6)


def check_mixed_gradients_are_not_weighted():
    def loss(w, x):
        return ng.mean(x * ng.scan(lambda c, _: (allreduce(c), None), w, np.zeros(1))[0])

    state = DataParallel(optim.SGD(1.0)).create(np.float32(0))
    step = ng.jit(lambda state, x: state.apply_gradient(ng.grad(loss)(state.target, x)))

    assert_allclose(step(state, np.ones(2, np.float32)).target, -SIZE, rtol=1e-6)
    with pytest.raises(ValueError, match=r"(?s)has mixed.*opt\(cost\)"):
        step(state, own_part(COUNTS[0]))


def check_a_rank_without_examples_has_room_for_rows():
    table, optimizer = ng.variable({"V": 2}, initial_value=0), DataParallel(optim.SGD(1.0))
    transformer = ngt.make_transformer()
    for count in (2000, 2000 * (RANK == 0)):
        ids = ng.constant(np.ones(count), {"N": count}, np.int32)
        transformer.computation(optimizer(ng.take(table, "V", ids)))()

    assert_allclose(transformer.get(table), [0, -2], rtol=1e-4)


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
