import bz2
import cProfile
import gzip
import io
import lzma
import re
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ngraph.data import DataError
from ngraph.data.tables.examples import Roles, load_table, table_features
from ngraph.data.tables.numbers import Numbers, decimal_mark
from ngraph.data.tables.reading import read_table
from ngraph.data.tables.table import Format, Wanted

ROWS = [
    f"{1000.5 + 7 * n},{('Köln', 'New York', 'Köln', 'Paris')[n % 4]},{n % 3 - 1.25},"
    f"{('low', 'high')[n % 2]}"
    for n in range(20)
]
CLEAN = "\n".join(["net price,city,rate,kind", *ROWS, ""])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(contents):
        path = tmp_path / "table.csv"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


def load(path, notes=None, format=None, **options):
    return load_table(
        path, Roles("kind", **options), format or Format(), [] if notes is None else notes
    )


def each_line(change):
    return "".join(change(n, line) + "\n" for n, line in enumerate(CLEAN.splitlines()))


def zipped(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", text)
        archive.writestr("__MACOSX/._table.csv", "")
    return file.getvalue()


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": re.sub(r"\n1", "\n1.", GERMAN),
    "thousands commas": re.sub(r"\n1([^,]*)", r'\n"$1,\1"', CLEAN),
    "quoted decimal commas": each_line(
        lambda n, line: ",".join(f'"{x.replace(".", ",")}"' for x in line.split(","))
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("ö", "o\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstandard": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
    "twice converted line ends": CLEAN.replace("\n", "\r\r\n"),
    "spaces around quotes": each_line(lambda n, x: " , ".join(f'"{y}"' for y in x.split(","))),
    "some trailing delimiters": CLEAN.replace("high\n", "high,,\n"),
    "trailing delimiters in rows": each_line(lambda n, line: line + "," * bool(n)),
    "title": '"Sales" by kind, 2024\n\n' + CLEAN,
    "padded title": "kind;;;\nTarget;kind;;\n;;;\n" + GERMAN,
    "empty rows": CLEAN.replace("high\n", "high\n\n,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "header case": CLEAN.replace("net price,city,rate,kind", "Net_Price,CITY,Rate, Kind"),
    "value spelling": CLEAN.replace("Paris", "paris.", 1).replace("low", "Low", 1),
    "wide digits": CLEAN.replace("1014.5", "\uff11\uff10\uff11\uff14.5"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "brackets": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "joined": CLEAN.replace(ROWS[9], "net price,city,rate,kind\n" + ROWS[9]),
    "totals and remarks": CLEAN + "Total,,3,\n\nSource: a survey\n",
    "averages": CLEAN + "Average,,0.5,\n",
    "comments": CLEAN.replace("high\n", "high\n# checked\n"),
    "index": each_line(lambda n, line: f"{n or ''},{line}"),
    "ids and names": each_line(lambda n, line: f"{n or 'Id'},{line},name{n}"),
}


@pytest.mark.parametrize("contents", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_is_the_clean_one(write, contents):
    clean = load(write(CLEAN))
    features = table_features(write(CLEAN), clean.coding.table, Format(), [])
    saved = load(path := write(contents))

    assert saved.coding.classes == ["high", "low"]
    for part in ("train", "test"):
        assert_array_equal(getattr(saved.data, part).features, getattr(clean.data, part).features)
        assert_array_equal(getattr(saved.data, part).labels, getattr(clean.data, part).labels)
    # In prediction a row of bare delimiters is a row, all of whose cells are missing.
    found = table_features(path, clean.coding.table, Format(), [])
    assert_array_equal(found[found.any(axis=1)], features)
    assert len(found) == len(features) + 10 * (contents == SAVED["empty rows"])


def numbers(path, decimal=None):
    table = read_table(path, Wanted(["x"]), Format(), [])
    columns = {name: Numbers(table, name, Format(decimal=decimal)) for name in table.columns}
    return columns["x"].read(decimal_mark(table, columns.values(), None), "", [])[0].tolist()


@pytest.mark.parametrize(
    ("contents", "decimal", "expected"),
    [
        ("x;y\n1.234;1\n2,5;1", None, [1234, 2.5]),
        ("x;y\n1.234;1,5", None, [1234]),
        ("x;y\n1,234;1,5", None, [1.234]),
        ("x;y\n1.234;1", ".", [1.234]),
        ("x;y\n1.234;1", ",", [1234]),
        ("x,y\n1.234,1", None, [1.234]),
        ("x;y\n1\xa0234,5;1\n1'000;1\n1,5E-2;1\n5-;1", None, [1234.5, 1000, 0.015, -5]),
        ("x,y\n12%,1\n.5,1", None, [0.12, 0.5]),
        ("x,y\n+2.,1", None, [2]),
        ("x,y\n3 kg,1\nn/a,1\n,1\n-,1", None, [3, np.nan, np.nan, np.nan]),
    ],
)
def test_numbers_have_their_values(write, contents, decimal, expected):
    assert_array_equal(numbers(write(contents), decimal), expected)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        (bytes(range(256)) * 4, "not text"),
        (CLEAN.encode("utf-16")[:-1], "line 21: not utf-16"),
        ("a,kind\n", "line 1: there are no rows"),
        ("a,kind\n1,x\n2,y\n", "too few examples"),
        ("a,kind\n" + "1,x\n2,x\n" * 4, "always 'x'"),
        ("a,kind\n" + "1,2\n3,5\n" * 4 + "\n16,28\n", "line 11: 'kind' is the sum of the rows"),
        ("a;kind\n" + "1.234;x\n2.345;y\n" * 4, "line 2: '1.234' .* 1.234 or 1234; give --decimal"),
        ("Title\n\n" + CLEAN.replace("kind", "sort"), "line 3: no column is named 'kind'.*'sort'"),
        (CLEAN.replace("rate", "city"), "line 1: two columns are named 'city'"),
        (CLEAN.replace("1014.5", "1014,5"), "line 4: .* has 4 cells, but this row has 5"),
        (CLEAN[:-12], "line 21: .* but this row has 2"),
        (CLEAN.replace("Paris", '"Paris', 1), "line 5: a quote"),
        (CLEAN.replace("high", '"high', 1), "line 3: a quote"),
        (CLEAN.replace("high", '"high', 2), "line 3: a quote"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated: the gzip stream"),
        (CLEAN.replace("1014.5", "1O14"), "line 4: '1O14' .* --categorical 'net price'"),
        (CLEAN.replace("1014.5", "inf"), "line 4: 'inf' .* infinite"),
        (GERMAN.replace("1014,5", "1014.5"), "line 4: '1014.5' .* decimal mark ','"),
        (CLEAN.replace("1000.5", "1 kg").replace("1014.5", "2 lb"), "line 4: '2 lb' .* in 'kg'"),
        (CLEAN.replace("1000.5", "9%"), "line 3: '1007.5' .* lacks the '%'"),
        (CLEAN.replace("New York", '"New\nYork"').replace("1014.5", "x"), "line 5: 'x'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_doubtful_table_gets_one_line_with_the_place_and_the_cause(write, contents, message):
    path = write(contents)
    with pytest.raises(DataError, match=message) as caught:
        load(path)
    [line] = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")


def test_another_code_page_is_noted_and_can_be_named(write):
    path, notes = write(CLEAN.replace("ö", "o").replace("low", "низ").encode("cp1251")), []
    load(path, notes)
    assert "give --encoding" in notes[0]
    assert load(path, format=Format("cp1251")).coding.classes == ["high", "низ"]
    with pytest.raises(DataError, match="garbled, give --encoding"):
        load_table(write("x,класс\n1,a\n".encode("cp1251")), Roles("класс"), Format(), [])


def test_prediction_codes_columns_by_name_as_training_did(write):
    rows = "2,red,a\n" * 5 + "8,red,b\n" * 5 + ",blue,c\n" * 5
    coding = load(write("size,colour,kind\n" + rows)).coding
    notes = []
    path = write("colour,other,size\nblue,x,11\ngreen,y,\nRED,z,2\n")

    # Sizes have mean 5 and deviation 3. Then come "is missing", and 1 for red or 2 for blue.
    expected = [[2, 0, 2], [0, 1, 0], [-1, 0, 1]]
    assert_allclose(table_features(path, coding.table, Format(), notes), expected)
    assert "line 3: 'green'" in notes[0]
    with pytest.raises(DataError, match="no column is named 'colour'"):
        table_features(write("size,color\n1,red\n"), coding.table, Format(), [])


@pytest.mark.parametrize(
    ("target", "task", "classes"),
    [
        (lambda n: n % 3 * 5.0, None, ["0", "5", "10"]),
        (lambda n: n % 2 - 0.5, None, ["-0.5", "0.5"]),
        (lambda n: n % 3 / 2, None, None),
        (lambda n: n * n, None, None),
        (lambda n: n % 3, "regression", None),
        (lambda n: n % 3 / 2, "classification", ["0", "0.5", "1"]),
    ],
)
def test_a_numeric_target_is_classes_if_a_few_whole_values_repeat(write, target, task, classes):
    path = write("x,kind\n" + "".join(f"{n},{target(n)}\n" for n in range(30)))
    assert load(path, task=task).coding.classes == classes


def test_rows_without_a_target_are_skipped_with_a_note(write):
    notes = []
    data = load(write(CLEAN + "1,Paris,2,\n1,Paris,2,NA\n"), notes).data
    assert (len(data.train), len(data.test)) == (16, 4)
    assert sorted(data.test.labels) == [0, 0, 1, 1]
    assert "line 22" in notes[0] and "2 in all" in notes[0]


def test_columns_can_be_ignored_or_read_as_categories(write):
    coding = load(write(CLEAN), categorical=["rate"], ignore=["Net Price", "city"]).coding
    [column] = coding.table["columns"]
    assert sorted(column["categories"]) == ["-0.25", "-1.25", "0.75"]


def test_a_column_of_many_categories_is_one_feature(write):
    rows = "".join(f"word{n // 10},{'ab'[n % 2]}\n" for n in range(10_000))
    coded = load(write("name,kind\n" + rows))
    assert coded.coding.shape == [1]
    assert 990 < coded.coding.lookups[0] == coded.data.train.features.max() <= 1000


@pytest.mark.parametrize(
    ("contents", "note"),
    [
        (CLEAN.replace("Paris", "Lyon", 1), "line 5: 'Lyon' in column 'city' was rare.* 1 in all"),
        (CLEAN.replace("high", "hgih", 1), "line 3: classes that have one row only: 'hgih'"),
        (CLEAN + "#7,Paris\n", "line 22: skipped the short rows that start with '#', 1 in all"),
    ],
    ids=["rare category", "lone class", "comment"],
)
def test_what_is_left_out_or_doubtful_gets_a_note(write, contents, note):
    load(write(contents), notes := [])
    [found] = notes
    assert re.search(note, found)


def test_prediction_notes_a_skipped_row_but_not_a_cell_of_two_lines(write):
    how = load(write(CLEAN)).coding.table
    table_features(write(CLEAN.replace("New York", '"New\nYork"')), how, Format(), notes := [])
    assert not notes
    table_features(write(CLEAN.replace(ROWS[2], "")), how, Format(), notes)
    assert "line 4: skipped" in notes[0]


@pytest.mark.parametrize("codes", [["007", "010"], [str(2**53), str(2**53 + 1), str(2**53 + 2)]])
def test_classes_that_are_codes_keep_their_digits(write, codes):
    path = write("x,kind\n" + "".join(f"{n},{codes[n % len(codes)]}\n" for n in range(30)))
    assert load(path).coding.classes == codes


@pytest.mark.slow
def test_ten_times_the_rows_take_about_ten_times_the_calls_and_memory(write):
    def cost(count):
        rows = (f"{n};{n},5;wört{n % 90};n{n};{'ab'[n % 2]}\n\n" for n in range(count))
        path = write(("Title\nid;size;word;name;kind\n" + "".join(rows)).encode("cp1252"))
        tracemalloc.start()
        try:
            with cProfile.Profile() as profile:
                load(path)
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        return sum(entry.callcount for entry in profile.getstats()), peak_bytes

    cost(100)  # The first load also imports.
    call_ratio, memory_ratio = np.divide(cost(10_000), cost(1000))
    assert call_ratio < 12
    assert memory_ratio < 12
