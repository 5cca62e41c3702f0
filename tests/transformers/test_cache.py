import os
import subprocess
import sys

import numpy as np
import pytest

import ngraph as ng
from ngraph.transformers import allocate_transformer, cache
from ngraph_cpu import executable, linker
from ngraph_cpu.machine import Machine
from tests.marks import posix_only

KEY = cache.key_of("an entry")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def lookup(values, prefix):
    index = ng.placeholder([], "int32")
    picked = ng.take(ng.constant(values, {"A": 3}), "A", index)
    linker._recent.clear()
    return allocate_transformer("cpu").computation(ng.PrintOp(picked * 2, prefix), index)


def test_equal_programs_share_code_but_keep_their_own_arrays_and_prints(
    folder, monkeypatch, capsys
):
    assert lookup([1, 2, 3], "first")(1) == 4
    monkeypatch.setattr(executable, "object_code", None)
    second = lookup([7, 8, 9], "second")
    assert second(1) == 16
    assert capsys.readouterr().out == "first 4.0\nsecond 16.0\n"
    with pytest.raises(IndexError, match="index 3"):
        second(3)


def test_programs_that_differ_in_a_number_a_dtype_or_a_body_do_not_share(folder):
    def looped(factor):
        return ng.jit(lambda x: ng.scan(lambda c, _: (c * factor, None), x, length=2)[0])

    with allocate_transformer("cpu").as_default():
        results = [looped(k)(np.array(100, dtype)) for k in (2, 3) for dtype in ("i1", "i4")]
    assert results == [-112, 400, -124, 900]


def test_systems_that_share_a_folder_and_a_processor_share_no_code(folder):
    x = ng.placeholder({"A": 3})
    program = allocate_transformer("numpy").computation(x + 1, x).program
    triples = "x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc", "x86_64-apple-darwin23"

    def code_for(triple):
        linker._recent.clear()
        machine = Machine("avx2", triple, "x86-64-v3")
        return executable.CPUExecutable(program, machine, machine.target(2), False, None)._plan.code

    compiled = list(map(code_for, triples))
    assert len(set(compiled)) == len(list(folder.iterdir())) == 3
    assert list(map(code_for, triples)) == compiled


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:-1] + b"\x55"])
def test_a_damaged_entry_is_compiled_again(folder, damage):
    lookup([1, 2, 3], "")
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert lookup([1, 2, 3], "")(2) == 6


def test_a_folder_that_cannot_be_made_costs_nothing(folder):
    folder.write_text("a file")
    assert lookup([1, 2, 3], "")(2) == 6
    assert folder.read_text() == "a file"


@posix_only("modes")
def test_entries_are_private_and_others_are_not_trusted(folder):
    cache.store(KEY, b"code")
    [path] = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    assert cache.fetch(KEY) == b"code"
    path.chmod(0o666)
    assert cache.fetch(KEY) is None


def test_the_oldest_entries_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 50_000)
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    for n in range(9):
        cache.store(cache.key_of(n), bytes(10_000))
        os.utime(folder / f"{cache.key_of(n)}.code", (n, n))
    assert [n for n in range(9) if cache.fetch(cache.key_of(n))] == [5, 6, 7, 8]
    assert (folder / "notes.txt").exists()


def test_a_new_process_runs_without_the_compiler_or_slow_imports(folder):
    program = (
        "import sys, ngraph as ng\n"
        "print(ng.jit(lambda x: x + 1)(1), {'ngraph_cpu.generate', 'ml_dtypes'} & set(sys.modules))"
    )
    runs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert runs == ["2 {'ngraph_cpu.generate'}\n", "2 set()\n"]
