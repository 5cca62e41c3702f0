import pytest

from ngraph import distributed, optim

CHECKS = ("-m", "tests.distributed.on_ranks")


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "name"), [(2, "cpu"), (3, "cpu"), (3, "numpy")])
def test_ranks_match_one_process(mpiexec, monkeypatch, ranks, name):
    monkeypatch.setenv("NGRAPH_BACKEND", name)

    outcome = mpiexec(ranks, *CHECKS)

    assert (outcome.returncode, outcome.stdout.count("checked")) == (0, ranks), outcome.stderr


def test_a_bucket_travels_while_the_backward_pass_goes_on(mpiexec):
    code = """
import ngraph as ng
from ngraph.schedule import ir, summary
h = x = ng.placeholder({"N": 8, "A": 600})
for _ in range(3):
    h = ng.rename(ng.tanh(ng.dot(h, ng.variable({"A": 600, "B": 600}))), {"B": "A"})
step = ng.distributed.DataParallel(ng.optim.SGD(0.1))(h)
for own in ng.transformers.make_transformer().computation(step, x).executable.schedule.steps:
    print(own.primitive.name if isinstance(own, ir.HostCall) else summary.title(own).split()[0])
"""
    steps = [
        x for x in mpiexec(1, "-c", code).stdout.split() if x in ("contract", "allreduce", "wait")
    ]

    last_product = len(steps) - 1 - steps[::-1].index("contract")
    assert steps[:last_product].count("allreduce") - steps[:last_product].count("wait") == 2


def test_an_optimizer_that_needs_the_whole_batch_is_refused():
    with pytest.raises(ValueError, match="cannot hold a NaturalGradient"):
        distributed.DataParallel(optim.NaturalGradient(optim.SGD(0.1)))
    with pytest.raises(ValueError, match="cannot hold a DataParallel"):
        optim.NaturalGradient(optim.EMA(distributed.DataParallel(optim.SGD(0.1))))


def test_groups_that_would_drift_apart_are_refused():
    with pytest.raises(ValueError, match="differ in their use of DataParallel"):
        optim.MultiOptimizer([("a", distributed.DataParallel(optim.SGD(1))), ("b", optim.SGD(1))])
