import sys

import pytest

from tests.processes import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the emulator needs Linux")


@pytest.fixture
def on_devices(mpiexec):
    def run(devices, way, prefix=()):
        emulator = ROOT / "tools" / "emulate_gpu.py", "--devices", devices, *prefix
        return mpiexec(2, *emulator, sys.executable, "-m", "tests.ngraph_cuda.on_ranks", way)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "way"), [(1, "mpi"), (2, "nccl")])
def test_nccl_is_used_where_each_rank_has_a_device(on_devices, devices, way):
    outcome = on_devices(devices, "either")

    assert outcome.stdout.count(f"checked by {way}") == 2, outcome.stderr


@pytest.mark.slow
def test_a_missing_library_is_reported(on_devices):
    outcome = on_devices(2, "either", ["env", "NGRAPH_NCCL=absent.so"])

    assert outcome.stdout.count("checked by mpi") == 2, outcome.stderr
    assert "NCCL cannot be loaded on rank 0" in outcome.stderr


def test_nccl_is_refused_on_a_shared_device(on_devices):
    outcome = on_devices(1, "nccl")

    assert outcome.returncode
    assert "NCCL needs a device for each rank" in outcome.stderr
