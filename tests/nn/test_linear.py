import pytest

from tests.nn import harness
from tests.nn.harness import Case

CASES = {
    "matrix": Case(lambda nn: nn.Linear(4, 3), (5, 4), axes=["N F"]),
    "sequences": Case(lambda nn: nn.Linear(4, 3), (2, 5, 4), axes=["N REC F"]),
    "channels": Case(lambda nn: nn.Linear(4, 4), (2, 4, 4), axes=["N W C"]),
    "vector": Case(lambda nn: nn.Linear(4, 1, bias=False), (4,), axes=["F"]),
    "empty batch": Case(lambda nn: nn.Linear(4, 3), (0, 4)),
    "function": Case(lambda nn: nn.functional.linear, (2, 4), (3, 4), (3,)),
    "identity": Case(lambda nn: nn.Identity(3, unused=1), (2, 3)),
    "sequential": Case(
        lambda nn: nn.Sequential(nn.Linear(4, 3), nn.Dropout(0), nn.LayerNorm(3), nn.Linear(3, 2)),
        (5, 4),
        axes=["N F"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    harness.check("linear", name, CASES[name])


def test_matches_pytorch_in_native_code():
    harness.check_jitted("linear", {"sequential": CASES["sequential"]}, "cpu")
