"""Containers, as folders that have the layout of the kernel's."""

import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.util import cgroups, system
from tests.marks import posix_only

pytestmark = posix_only("control groups")

VERSION_2 = "0::/pod/job", [("/", "all", "cgroup2", "rw")]
VERSION_1 = (
    "3:cpuset:/other\n2:cpu,cpuacct:/pod/job\n1:memory:/pod/job\n0::/",
    [
        ("/", "cpuset", "cgroup", "rw,cpuset"),
        ("/", "cpu", "cgroup", "rw,cpu,cpuacct"),
        ("/", "memory", "cgroup", "rw,memory"),
        ("/", "all", "cgroup2", "rw"),
    ],
)
# Docker mounts only the container's own part of the tree.
DOCKER = "2:cpu:/docker/1f/job", [("/docker/1f", "cpu", "cgroup", "rw,cpu")]


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Puts the process in a group with these files, on a host of 64 cores."""

    def enter(layout, files):
        memberships, mounts = layout
        lines = [
            f"36 27 0:32 {root} {tmp_path / at} rw shared:9 - {kind} none {options}"
            for root, at, kind, options in [("/", "disk", "ext4", "rw"), *mounts]
        ]
        for name, text in {"cgroup": memberships, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(cgroups, "_groups", cgroups._groups.__wrapped__)
    monkeypatch.setattr(system, "core_count", lambda: 64)
    monkeypatch.setattr(system, "own_cores", lambda: set(range(64)))
    monkeypatch.delenv("NGRAPH_THREADS", raising=False)
    return enter


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("layout", "files", "threads"),
    [
        (VERSION_2, {"all/pod/job/cpu.max": "200000 100000"}, 2),
        (VERSION_2, {"all/cpu.max": "150000 50000"}, 3),
        (VERSION_2, {"all/pod/job/cpu.max": "250000 100000"}, 3),
        (VERSION_2, {"all/pod/job/cpu.max": "10000 100000"}, 1),
        (VERSION_2, {"all/pod/job/cpu.max": "max 100000"}, 64),
        (VERSION_2, {"all/pod/job/cpu.max": "9900000 100000"}, 64),
        (VERSION_2, {"all/pod/job/cpu.max": "800 100", "all/pod/cpu.max": "400 100"}, 4),
        (VERSION_2, {"all/pod/neighbour/cpu.max": "100 100"}, 64),
        (VERSION_1, quota("cpu/pod/job", 200_000), 2),
        (VERSION_1, quota("cpu/pod/job", -1), 64),
        (VERSION_1, quota("cpu/pod/job", -1) | quota("cpu/pod", 500_000), 5),
        (DOCKER, quota("cpu", 600_000), 6),
        (DOCKER, quota("cpu", 600_000) | quota("cpu/job", 200_000), 2),
        (("0::/../outside", VERSION_2[1]), {"all/x": "", "outside/cpu.max": "100 100"}, 64),
    ],
)
def test_threads_keep_to_the_quota(container, layout, files, threads):
    container(layout, files)

    assert ngt.allocate_transformer("cpu").threads == threads


def test_without_the_files_there_is_no_limit(container):
    assert (ngt.allocate_transformer("cpu").threads, cgroups.memory_limit()) == (64, None)


def test_ranks_share_the_quota(container, monkeypatch):
    container(VERSION_2, {"all/pod/cpu.max": "600 100"})
    monkeypatch.setenv("MPI_LOCALNRANKS", "2")

    assert ngt.allocate_transformer("cpu").threads == 3


@pytest.mark.parametrize(
    ("layout", "own", "outer"),
    [
        (VERSION_2, {"all/pod/job/memory.max": "max"}, "all/pod/memory.max"),
        (VERSION_2, {"all/pod/job/memory.max": 2**40}, "all/memory.max"),
        (
            VERSION_1,
            {"memory/pod/job/memory.limit_in_bytes": 2**63 - 4096},
            "memory/pod/memory.limit_in_bytes",
        ),
    ],
)
def test_the_least_limit_on_memory_refuses_a_computation(container, layout, own, outer):
    container(layout, own | {outer: 2**29})
    x = ng.placeholder({"A": 2**27})

    with pytest.raises(MemoryError, match=r"needs 1\.0 GiB, of 0\.5 GiB"):
        ngt.allocate_transformer("cpu").computation(x + 1, x)


def test_paths_may_hold_any_character(container):
    mounts = [("/", "odd\u2028disk", "ext4", "rw"), ("/my\\134x2djob", "cpu", "cgroup", "rw,cpu")]
    files = {"cpu/cpu.cfs_quota_us": 200_000, "cpu/cpu.cfs_period_us": 100_000}

    container(("2:cpu:/my\\x2djob", mounts), files)

    assert cgroups.core_limit() == 2
