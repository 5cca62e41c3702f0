"""The cores that a rank takes."""

import pytest

import ngraph.transformers as ngt
from ngraph.util import cgroups, launch, system


@pytest.fixture
def threads(monkeypatch):
    """The default for a rank that may use `own` of a machine's cores."""

    def count(own, total, quota=None, **variables):
        monkeypatch.setattr(system, "own_cores", lambda: set(range(own)))
        monkeypatch.setattr(system, "parents_cores", lambda: set(range(total)))
        monkeypatch.setattr(system, "core_count", lambda: total)
        monkeypatch.setattr(cgroups, "core_limit", lambda: quota)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return ngt.allocate_transformer("cpu").threads

    monkeypatch.delenv("NGRAPH_THREADS", raising=False)
    return count


@pytest.mark.parametrize(("ranks", "each"), [(1, 8), (2, 4), (3, 2), (16, 1)])
def test_ranks_share_the_cores_of_their_machine(threads, ranks, each):
    assert threads(8, 8, MPI_LOCALNRANKS=ranks) == each


@pytest.mark.parametrize(("second", "each"), [(range(8), 4), (range(8, 16), 8)])
def test_ranks_share_only_the_cores_that_they_have_in_common(threads, monkeypatch, second, each):
    monkeypatch.setattr(launch, "local_cores", [set(range(8)), set(second)])

    assert threads(8, 128) == each


def open_mpi(ranks):
    return {"OMPI_COMM_WORLD_SIZE": ranks, "OMPI_COMM_WORLD_LOCAL_SIZE": ranks}


@pytest.mark.parametrize(("ranks", "own"), [(1, 1), (2, 1), (2, 2)])
def test_a_binding_that_leaves_cores_idle_is_said(threads, ranks, own):
    with pytest.warns(UserWarning, match=f"(?s)to {own} of 16 cores.*--bind-to none"):
        assert threads(own, 16, **open_mpi(ranks)) == own


@pytest.mark.parametrize(
    ("own", "settings", "each"),
    [
        (16, open_mpi(2), 8),
        (8, open_mpi(4), 4),
        (1, open_mpi(16), 1),
        (1, open_mpi(2) | {"quota": 2}, 1),
        (1, open_mpi(2) | {"NGRAPH_THREADS": 1}, 1),
        (1, open_mpi(2) | {"OMPI_COMM_WORLD_LOCAL_RANK": 1}, 1),
        (1, {}, 1),
    ],
)
@pytest.mark.filterwarnings("error")
def test_other_bindings_pass_in_silence(threads, own, settings, each):
    assert threads(own, 16, **settings) == each
