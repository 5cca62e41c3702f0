"""What the system says of its cores, caches and memory."""

import ctypes
import os
from types import SimpleNamespace

import pytest

from ngraph.util import system
from tests.marks import posix_only
from tests.processes import run_python

KIB, MIB = 2**10, 2**20


def apple(cores, sharers, cache):
    names = "logicalcpu", "physicalcpu", "cpusperl2", "l2cachesize"
    return {f"hw.perflevel0.{k}": x for k, x in zip(names, (cores, cores, sharers, cache))}


@posix_only("sysctl")
@pytest.mark.parametrize(
    ("answers", "cores", "cache"),
    [
        (apple(8, 4, 12 * MIB), 8, 3 * MIB),
        (apple(12, 6, 9 * MIB), 12, 1536 * KIB),
        (apple(4, 2, MIB) | {"hw.perflevel0.logicalcpu": 8}, 8, MIB),
        ({"hw.l2cachesize": 256 * KIB}, 20, 256 * KIB),
    ],
    ids=["clusters of 4", "clusters of 6", "two threads a core", "no levels of performance"],
)
def test_macos_gives_its_fast_cores_and_their_share_of_a_cache(monkeypatch, answers, cores, cache):
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_void_p] * 4)
    def sysctlbyname(name, value, *_):
        if name.decode() not in answers:
            return -1
        ctypes.c_int32.from_address(value).value = answers[name.decode()]
        return 0

    with monkeypatch.context() as patch:
        patch.setattr(system, "_libc", SimpleNamespace(sysctlbyname=sysctlbyname))
        patch.setattr(system, "sys", SimpleNamespace(platform="darwin"))
        patch.setattr(os, "cpu_count", lambda: 20)

        assert (len(system.own_cores()), system._second_level_share()) == (cores, cache)


@pytest.mark.parametrize(
    ("index", "size", "sharers", "threads", "share"),
    [
        (2, "1024K", "00000001,00000001", "00000001,00000001", MIB),
        (2, "4096K", "0f", "01", MIB),
        (1, "2048K", "1", "1", 2 * MIB),
        (2, "768K", "1", "1", 768 * KIB),
        (2, "16384K", "3", "1", 2 * MIB),
        (2, None, "1", "1", 512 * KIB),
    ],
)
def test_linux_gives_a_core_its_share(tmp_path, monkeypatch, index, size, sharers, threads, share):
    files = {"topology/thread_siblings": threads, "cache/index0/level": 1, "cache/index3/level": 3}
    for name, text in {"level": 2, "size": size, "shared_cpu_map": sharers}.items():
        files[f"cache/index{index}/{name}"] = text
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(system, "_FIRST_CORE", tmp_path)
    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="linux"))

    assert system.second_level_cache.__wrapped__() == share


def test_windows_gives_a_core_its_share(monkeypatch):
    def information(table, size):
        # Two cores of two threads each, with a first-level cache and then a second of 3 MiB.
        rows = [(0b0011, 0, 0), (0b1100, 0, 0), (0b0011, 2, 1 | 48 * KIB << 32)]
        rows += [(0b1111, 2, 2 | 3 * MIB << 32), (0b110000, 0, 0)]
        words = [word for row in rows for word in (*row, 0)]
        ctypes.memmove(table, (ctypes.c_uint64 * len(words))(*words), 8 * len(words))

    kernel = SimpleNamespace(GetLogicalProcessorInformation=information)
    monkeypatch.setattr(system, "_kernel", kernel, raising=False)
    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="win32"))

    assert system.second_level_cache.__wrapped__() == 1536 * KIB


def test_this_machine_has_cores_and_memory():
    assert 1 <= len(system.own_cores()) <= os.cpu_count()
    assert 256 * MIB < system.host_memory() < 2**46


@pytest.mark.parametrize(("offset", "crashes"), [(0, False), (99, False), (100, True)])
def test_a_guard_page_stops_a_read_beyond_a_buffer(offset, crashes):
    program = f"""
import ctypes
from ngraph_cpu.allocation import address_of, allocate_guarded
buffer = allocate_guarded(100)
print("allocated", flush=True)
print(ctypes.c_uint8.from_address(address_of(buffer) + {offset}).value)
"""
    outcome = run_python("-c", program)

    assert outcome.stdout.split() == ["allocated", "255"][: 2 - crashes]
    assert bool(outcome.returncode) == crashes
