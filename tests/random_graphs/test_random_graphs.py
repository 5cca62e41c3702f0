import os
import random
from functools import partial
from pathlib import Path

import pytest

from tests.marks import slow
from tests.random_graphs import backends
from tests.random_graphs.generate import open_program, random_program, unrolled_program
from tests.random_graphs.program import shortened

GRAPHS = int(os.environ.get("NGRAPH_RANDOM_GRAPHS", "80"))
SEED = int(os.environ.get("NGRAPH_RANDOM_SEED", "0"))
# A shard stops at its first failure, so a long run has many.
SHARDS = range(max(min(8, GRAPHS), GRAPHS // 200))
SHARD_CASES = [*SHARDS[:2], *map(slow, SHARDS[2:])]
# A graph with open lengths is checked at a dozen lengths, so there are fewer. A shard needs a few
# of them for the share that stays open to mean something.
OPEN_GRAPHS = max(GRAPHS // 8, 3)
OPEN_SHARDS = range(max(min(3, OPEN_GRAPHS // 3), OPEN_GRAPHS // 25))
KEPT = Path(__file__).parents[2] / "build" / "random_graphs"

# A function is first run outside a trace, where a result may depend on a write that a trace drops.
pytestmark = pytest.mark.filterwarnings("ignore:.*so the derivative is zero")


def outcomes_of(shard, check, make, graphs=GRAPHS, shards=SHARDS):
    """Run this shard's share of the programs. The first that fails is shortened and reported."""
    path = KEPT / f"{check}_{SEED}_{shard}_{os.getpid()}.py"
    outcomes = []
    for graph in range(shard, graphs, len(shards)):
        program = make(random.Random(f"{check}_{SEED}_{graph}"))
        try:
            outcomes.append(program.run(path))
        except Exception as error:
            program, cause = shortened(program, error, path)
            report = f"{cause!r}\n\n{program.source}\nTo repeat it: PYTHONPATH=. python {path}"
            raise AssertionError(report) from cause
    return outcomes


@pytest.mark.parametrize("shard", SHARD_CASES)
def test_back_ends_agree(shard):
    assert outcomes_of(
        shard, "agreement", partial(random_program, backends=tuple(backends.chosen()))
    )


@pytest.mark.parametrize("shard", SHARD_CASES)
def test_derivatives_match_finite_differences(shard):
    confirmed = [
        flag for outcome in outcomes_of(shard, "derivatives", random_program) for flag in outcome
    ]

    # Kinks and rounding may hide a few derivatives, but must not empty the test.
    assert confirmed.count(False) <= 5 + len(confirmed) // 5


@pytest.mark.parametrize("shard", SHARD_CASES)
def test_control_flow_matches_its_written_out_form(shard):
    assert outcomes_of(shard, "unrolled", unrolled_program)


@pytest.mark.parametrize("shard", [*map(slow, OPEN_SHARDS[:-1]), OPEN_SHARDS[-1]])
def test_open_lengths_match_fixed_ones(shard):
    make = partial(open_program, backends=tuple(backends.chosen()))
    outcomes = outcomes_of(shard, "open", make, OPEN_GRAPHS, OPEN_SHARDS)
    is_shared = [flag for outcome in outcomes for flag in outcome]

    # If most lengths were compiled for by themselves, this would only test fixed ones again.
    assert is_shared.count(True) > len(is_shared) / 2
