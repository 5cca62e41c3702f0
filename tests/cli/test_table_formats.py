"""The formats of tables, and input that is too large."""

import csv
import datetime
import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ngraph.data import limits
from ngraph.data.tables import examples

RNG = np.random.default_rng(0)
COLUMNS = {
    'size"; DROP TABLE t; --': [None, *RNG.uniform(1, 9, 59).round(3).tolist()],
    "count": RNG.integers(9, size=60).tolist(),
    "zip": ["02134", "10001", None] * 20,
    "day": [datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=12 * n) for n in range(60)],
    "member": [True, False] * 30,
    "kind": ["é", "b, c", "b, c"] * 20,
}
ROWS = [list(COLUMNS), *zip(*COLUMNS.values())]


def as_csv(path):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(ROWS)


def as_parquet(path):
    name = next(iter(COLUMNS))
    own = {name: pa.array(COLUMNS[name], pa.float32()), "list": [[1]] * 60}
    own |= {"zip": pa.array(COLUMNS["zip"]).dictionary_encode(), "__index_level_0__": range(60)}
    pq.write_table(pa.table(COLUMNS | own), path, row_group_size=25)


def as_json_lines(path):
    lines = (json.dumps(dict(zip(COLUMNS, row)), default=str) + "\n" for row in ROWS[1:])
    text = "".join(lines).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def as_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], *ROWS]:
        sheet.append(row)
    for [cell] in sheet["C4:C63"]:
        if cell.value:
            cell.value, cell.number_format = int(cell.value), "00000"
    book.save(path)


WRITERS = {"a.parquet": as_parquet, "a.xlsx": as_workbook, "a.jsonl": as_json_lines}
WRITERS |= {"a.jsonl.gz": as_json_lines, "lines.json": as_json_lines, "no-suffix": as_parquet}


@pytest.mark.parametrize("target", ["kind", "member", next(iter(COLUMNS))])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_model(ngraph, name, target):
    as_csv(Path("a.csv"))
    WRITERS[name](Path(name))
    found = []
    for data in ("a.csv", name):
        flags = "--target", target, "--epochs", 2, "--checkpoint", "run.npz", "--overwrite"
        outcome = ngraph.train("logreg", "--data", data, *flags, "-b", "numpy")
        answers = [
            ngraph("predict", "run.npz", "--data", x, "-b", "numpy") for x in ("a.csv", name)
        ]
        found.append((outcome | {"seconds": 0}, *answers))

    assert found[0] == found[1]
    assert found[0][1] == found[0][2] and len(found[0][1].splitlines()) == 61


def error(ngraph, name, *flags):
    return ngraph.error("train", "logreg", "--data", name, "--target", "kind", "--json", *flags)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.xls", b"\xd0\xcf\x11\xe0", "old or encrypted Excel workbook"),
        ("a.csv", b"SQLite format 3\0", "SQLite database"),
        ("a.feather", b"ARROW1\0\0", "Feather"),
        ("a.sav", b"", "SPSS"),
        ("a.tar.gz", b"", "tar archive"),
        ("a.json", b'[{"kind": 1}]', "JSON that is not one object to a line"),
        ("a.json", b'{"kind": {"0": 1}}', "JSON that is not one object to a line"),
        ("a.csv", b"<!DOCTYPE html>\n<html>", "HTML page"),
        ("a.parquet", b"PAR1\x15\0\0\0\0\0\0\0\0", "damaged Parquet"),
        ("a.xlsx", b"PK\x03\x04 and no more", "truncated or damaged"),
        ("a.jsonl", b'{"kind": 1}\n{"kind": "a"}\n', "row 2: .*changed from number to string"),
        ("a.jsonl", b'{"kind": 1}\n{"kind": ', "not JSON Lines"),
    ],
)
def test_what_cannot_be_read_is_named(ngraph, name, contents, cause):
    Path(name).write_bytes(contents)

    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        raise ValueError(error(ngraph, name))


def test_a_sheet_can_be_chosen(ngraph):
    as_workbook(Path("a.xlsx"))

    assert "no column is named 'kind'" in error(ngraph, "a.xlsx", "--sheet", "Sheet")
    assert "it has 'Sheet', 'Data'" in error(ngraph, "a.xlsx", "--sheet", "Other")
    assert "--sheet does not apply" in error(ngraph, "table.csv", "--sheet", "Data")


def test_reading_shows_progress(ngraph):
    Path("a.csv").write_text("x,kind\n" + "1.2500000000,even\n2.5000000000,odd\n" * 130_000)

    ngraph(
        "train",
        "logreg",
        "--data",
        "a.csv",
        "--target",
        "kind",
        "--epochs",
        1,
        "--batch-size",
        9999,
    )

    assert "reading a.csv: 100%" in ngraph.notes and "coding columns: 100%" in ngraph.notes


def test_running_out_of_memory_names_the_file(ngraph, monkeypatch):
    monkeypatch.setattr(examples, "read_table", lambda *_: np.empty(2**60, np.uint8))

    assert "table.csv: ran out of memory" in error(ngraph, "table.csv")


def test_what_memory_cannot_hold_is_refused(ngraph, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 2**20)
    Path("a.csv").write_text("x,kind\n" + "1,a\n" * 100_000)
    Path("b.csv").write_text("x,kind\n" + "1,a\n" * 20_000)
    Path("a.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes()))
    pq.write_table(pa.table({"kind": ["a" * 10_000] * 100}), "a.parquet")

    assert "too large for" in error(ngraph, "a.csv")
    assert "20,000 rows of 2 cells" in error(ngraph, "b.csv")
    assert "it expands to" in error(ngraph, "a.gz")
    assert "too large for" in error(ngraph, "a.parquet")


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from ngraph.cli.main import main
sys.exit(main())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("block", "cause"), [(b"1,a\n", "250 times its size"), (b"aaaa", "line is longer")]
)
def test_a_gzip_of_16_gigabytes_is_refused_under_a_cap(tmp_path, block, cause):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(block * 2**22) * 1024)
    command = [sys.executable, "-c", CAPPED, "train", "logreg", "--data", path, "--target", "a"]

    done = subprocess.run([*command, "--json"], capture_output=True, text=True)

    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert cause in line or "too large for" in line
