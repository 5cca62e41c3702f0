"""Damaged files, failing disks and killed writers."""

import errno
import io
import json
import os
import stat
import subprocess
import sys
import threading
import tracemalloc
import zipfile

import numpy as np
import pytest

import ngraph as ng
from ngraph.checkpoint import SaverFile
from ngraph.util.atomic import replacing
from tests.checkpoint import killed_writers
from tests.marks import posix_only
from tests.processes import KILLED

KILLS = int(os.environ.get("NGRAPH_TEST_KILLS", "10"))


def pair(value, size=3):
    return {key: ng.variable(initial_value=np.full(size, value)) for key in "ab"}


def held(tree):
    return {float(x) for storage in tree.values() for x in np.unique(storage.value)}


@pytest.fixture
def path(tmp_path):
    ng.save(tmp_path / "run.npz", pair(1), "old")
    return tmp_path / "run.npz"


def refusal(path, tree=None):
    tree = tree or pair(0)
    with pytest.raises(ValueError, match=r"^cannot load .*run\.npz: [^\n]+$") as caught:
        ng.load(path, tree)
    assert held(tree) == {0}
    return str(caught.value).partition("run.npz: ")[2]


def rewrite(path, manifest=None, **members):
    """Replace members by arrays or bytes, or drop them with None, keeping checksums valid."""
    with np.load(path) as file:
        arrays = dict(file)
    arrays["__ngraph__"] = json.dumps(json.loads(str(arrays["__ngraph__"])) | (manifest or {}))
    with zipfile.ZipFile(path, "w") as archive:
        for key, x in (arrays | members).items():
            if x is not None:
                with archive.open(f"{key}.npy", "w") as member:
                    member.write(x) if isinstance(x, bytes) else np.save(member, x)


def test_every_truncation_is_refused(path):
    whole, tree = path.read_bytes(), pair(0)
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "truncated" in refusal(path, tree)


def test_a_flipped_bit_is_refused_or_harmless(path):
    whole, tree, refused = path.read_bytes(), pair(0), 0
    positions = [
        *range(100),
        *range(100, len(whole) - 700, 53),
        *range(len(whole) - 700, len(whole)),
    ]
    for position in positions:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            assert ng.load(path, tree) == "old" and held(tree) == {1}
        except ValueError as error:
            assert "run.npz" in str(error) and "\n" not in str(error) and held(tree) == {0}
            refused += 1
        tree["a"].value = tree["b"].value = 0
    assert refused > len(positions) / 2


def test_the_checksum_of_an_unused_entry_is_compared(path):
    ng.save(path, pair(1, 10_000))
    damaged = bytearray(path.read_bytes())
    damaged[-1000] ^= 1
    path.write_bytes(damaged)

    with pytest.raises(ValueError, match=r"'b' is corrupt.*CRC"):
        ng.load(path, {"a": pair(0, 10_000)["a"]}, strict=False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"manifest": {"version": 2, "tensors": 0}}, "newer format version 2"),
        ({"manifest": {"version": "1"}}, "manifest is malformed"),
        ({"manifest": {"tensors": {"a": {}}}}, "manifest is malformed"),
        ({"manifest": {"optimizers": [1]}}, "manifest is malformed"),
        ({"manifest": {"random": {"keys": "1", "numpy": 3}}}, "random state"),
        ({"__ngraph__": "{"}, "manifest is malformed"),
        ({"b": None}, "'b' is in its manifest, but is missing"),
        ({"b": np.ones(3)}, "dtype float64"),
        ({"b": np.ones((3, 1), np.float32)}, "shape (3, 1)"),
        ({"b": b"text"}, "'b' is corrupt"),
    ],
)
def test_a_bad_entry_is_named(path, change, cause):
    rewrite(path, **change)

    assert cause in refusal(path)


def test_a_pickle_is_never_run(path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(path.parent / "ran"),)

    rewrite(path, b=np.array([Marker()]))

    assert "pickled" in refusal(path)
    with pytest.raises(ValueError, match="pickled"):
        SaverFile(path).read_values()
    assert os.listdir(path.parent) == ["run.npz"]


def test_a_declared_size_is_checked_before_allocating(path):
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (2**28,)}
    np.lib.format.write_array_header_1_0(header, description)
    rewrite(path, b=header.getvalue() + bytes(12))

    tracemalloc.start()
    with pytest.raises(ValueError, match="but its size is 12"):
        SaverFile(path).read_values()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@posix_only("limit on the size of a file")
def test_a_full_disk_keeps_the_old_file_and_leaves_nothing_behind(path):
    import resource

    old, tree = path.read_bytes(), pair(2, 100_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*run\.npz"):
            ng.save(path, tree)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert path.read_bytes() == old and os.listdir(path.parent) == ["run.npz"]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_the_file_is_synced_before_it_is_renamed(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)

    with pytest.raises(type(error)):
        ng.save(path, pair(2))
    assert path.read_bytes() == old and os.listdir(path.parent) == ["run.npz"]


@posix_only("modes, and links only for privileged users")
def test_saving_follows_a_link_and_keeps_permissions(path):
    link, plain = path.parent / "latest.npz", path.parent / "plain"
    link.symlink_to(path.name)
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)

    ng.save(link, pair(2), "new")

    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert ng.load(path, pair(0)) == "new"


def test_only_a_regular_file_is_replaced(tmp_path):
    getattr(os, "mkfifo", os.mkdir)(tmp_path / "pipe")

    with pytest.raises(OSError, match="pipe: it is not a regular file"):
        ng.save(tmp_path / "pipe", pair(1))
    with pytest.raises(FileNotFoundError, match=r"absent[/\\]+run\.npz"):
        ng.save(tmp_path / "absent" / "run.npz", pair(1))


def test_a_file_that_another_is_reading_is_replaced(path):
    with path.open("rb") as reader:
        # Windows refuses until the reader is done.
        (closing := threading.Timer(0.5, reader.close)).start()
        ng.save(path, pair(2), "new")
        closing.join()

    assert ng.load(path, pair(0)) == "new"


def test_the_temporary_file_of_a_living_writer_is_left_alone(path):
    with replacing(path.parent / "other") as file:
        ng.save(path, pair(2))
        file.write(b"whole")

    assert (path.parent / "other").read_bytes() == b"whole"


def test_a_writer_killed_at_any_moment_leaves_a_whole_checkpoint(path):
    tree, temporaries = pair(0, 200_000), set()
    command = [sys.executable, killed_writers.__file__, path]
    env = {**os.environ, "NGRAPH_BACKEND": "numpy"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as killer:
        # Kills in two saves, so that some meet a file that the same writer has replaced.
        for fraction in np.linspace(0, 2, KILLS):
            print(fraction, file=killer.stdin, flush=True)
            assert int(killer.stdout.readline()) == KILLED

            count = ng.load(path, tree)
            assert held(tree) == {count}
            left = set(os.listdir(path.parent)) - {"run.npz"}
            assert len(left) <= 1
            temporaries |= left
    assert temporaries, "no kill came while the file was being written"
    (path.parent / ".ngraph-0123456789abcdef.tmp").touch()
    ng.save(path, tree)
    assert os.listdir(path.parent) == ["run.npz"]
