"""What the columns of ordinary tables mean, from the file to the predictions."""

import csv
import datetime
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import ngraph as ng

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, 200).round(2)


def write(name, delimiter=",", **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([columns, *zip(*columns.values())])


def train(ngraph, *flags, delimiter=",", **columns):
    """The outcome, with the notes and the coding."""
    write("train.csv", delimiter, **columns)
    data = "--data", "train.csv", "--target", "y", "--checkpoint", "run.npz", "--overwrite"
    outcome = json.loads(ngraph("train", "logreg", *data, "--json", *flags))
    coding = ng.load("run.npz", {}, strict=False)["coding"]
    kinds = {column["name"]: column["kind"] for column in coding["table"]["columns"]}
    return outcome | {"notes": ngraph.notes, "classes": coding["classes"], "kinds": kinds}


def predict(ngraph, *flags, **columns):
    if columns:
        write("new.csv", **columns)
    rows = csv.DictReader(ngraph("predict", "run.npz", "--data", "new.csv", *flags).splitlines())
    return [row["prediction"] if "probability" in row else float(row["prediction"]) for row in rows]


def cycled(*values):
    return [values[n % len(values)] for n in range(len(X))]


@pytest.mark.parametrize("delimiter", [",", "\t", "|"])
@pytest.mark.parametrize(
    "choices", [("1,3", "2", "4,2"), ("1,3", "1,2,3", "2", "10,12"), ("1,3", "2", "4", "Other")]
)
def test_lists_of_choices_set_no_decimal_mark(ngraph, delimiter, choices):
    y = [f"{3 + n / 1000:.3f}" for n in range(len(X))]
    found = train(ngraph, delimiter=delimiter, n=range(len(X)), picks=cycled(*choices), y=y)

    assert found["kinds"]["picks"] == "category"
    assert predict(ngraph, n=[100], picks=["1,3"]) == pytest.approx([3.1], abs=0.01)


def test_choices_leave_a_file_with_semicolons_in_doubt(ngraph):
    write("a.csv", ";", picks=cycled("1,3", "2"), y=cycled("3.512", "3.100", "3.777"))

    assert "--decimal" in ngraph.error("train", "logreg", "--data", "a.csv", "--target", "y")


@pytest.mark.parametrize(("then", "now"), [("", "%"), ("%", ""), ("", " k"), (" M", "")])
def test_another_scale_in_prediction_is_refused(ngraph, then, now):
    train(ngraph, x=[f"{10 * x:.1f}{then}" for x in X], y=X)
    write("new.csv", x=[f"50{now}"])

    assert "'x'" in ngraph.error("predict", "run.npz", "--data", "new.csv")


def test_a_share_may_be_a_percentage_in_prediction(ngraph):
    train(ngraph, x=X / 10, y=X)

    assert predict(ngraph, x=["50%"]) == pytest.approx([5], abs=0.01)
    assert "'x' is in '%'" in ngraph.notes


def test_numbers_with_and_without_a_unit_are_said(ngraph):
    write("a.csv", x=cycled("900", "1.5 k"), y=X)
    assert "lacks the 'k'" in ngraph.error("train", "logreg", "--data", "a.csv", "--target", "y")
    assert "taken to be in 'kg'" in train(ngraph, x=cycled("900", "1.5 kg"), y=X)["notes"]


@pytest.mark.parametrize("flags", [("--task", "classification"), ("--categorical", "y"), ()])
def test_classes_keep_their_final_zeros(ngraph, flags):
    found = train(ngraph, *flags, x=cycled(0, 1), y=cycled("250.1", "250.10"))

    assert (found["classes"], found["test_accuracy"]) == (["250.1", "250.10"], 1)


def test_na_is_a_class_among_codes(ngraph):
    found = train(ngraph, x=cycled("NA", "", "DE", "FR"), y=cycled("NA", "EU", "AS", "AS"))

    assert found["classes"] == ["AS", "EU", "NA"]
    assert predict(ngraph, x=["NA", "n/a"]) == ["NA", "EU"]


def test_missing_names_the_words_that_mean_missing(ngraph):
    columns = {"x": cycled(1, 2, 3, -999.0, "lost"), "y": cycled("yes", "no", "NA", "unsure")}
    flags = "--missing", "unsure", "--missing=-999", "--missing", "lost"
    assert train(ngraph, *flags, **columns)["classes"] == ["NA", "no", "yes"]
    assert len(set(predict(ngraph, x=["-999", "lost", ""]))) == 1

    found = train(ngraph, x=X, y=columns["y"])
    assert found["classes"] == ["no", "unsure", "yes"]
    assert "'NA' means missing, unless --missing" in found["notes"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("grade,x\nGood,1\nAverage,2\n", 2),
        ("grade,x\nGood,1\nTotal,2\n", 2),
        ("name,grade,x\nAnn,Good,1\nMean,Good,2\n", 2),
        ("grade,x\nGood,1\n,\nGood,2\n,\n\n", 4),
        ("grade,x\nGood,1\n,\nAverage,\n", 3),
        ("x,grade\n1,Good\n2,Good\nTotal,\n", 2),
    ],
)
def test_every_row_gets_a_prediction(ngraph, text, count):
    train(ngraph, grade=cycled("Average", "Good"), x=X, y=X)
    Path("new.csv").write_text(text)

    assert len(predict(ngraph)) == count


def test_an_empty_line_is_a_row_of_a_table_with_one_column(ngraph):
    train(ngraph, x=X, y=X)
    Path("new.csv").write_text("x\n2\n\n4\n\n")

    assert predict(ngraph) == pytest.approx([2, X.mean(), 4], abs=0.1)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (
            cycled(113803, 373450, 17463, 349909, 347742, 237736, "PC 17599", "A/5 2117", "LINE"),
            "category",
        ),
        (cycled(0, 1, 2, 0, 1, 2, "3+"), "category"),
        (cycled("02134", "10001", "94110"), "category"),
        (cycled("007", 12, 5, 1300), "number"),
        (cycled("1.2.3", "1.10.2", "2.0.11"), "category"),
        (cycled("2-1", "0-0", "3-2"), "category"),
        (cycled("May", "June", "March"), "category"),
        (cycled(2019.01, 2020.12, 2021.05), "number"),
        (cycled(12345678, 23456789, 34567890), "number"),
    ],
    ids=lambda x: x if isinstance(x, str) else str(x[0]),
)
def test_the_kind_of_a_column(ngraph, cells, kind):
    assert train(ngraph, "--epochs", 1, x=cells, y=X)["kinds"] == {"x": kind}


def test_numeric_overrules_leading_zeros(ngraph):
    found = train(ngraph, "--numeric", "x", x=[f"{100 * x:05.0f}" for x in X], y=X)

    assert found["test_r2"] > 0.999


DAYS = [datetime.datetime(2019, 1, 1, 9, 30) + datetime.timedelta(5 * n) for n in range(len(X))]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"),
        *("%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%S.000Z"),
        *("%Y-%m-%d %H:%M:%S+02:00", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT"),
        *(
            "%d/%m/%y",
            "%Y-%m-%d %H:%M:%S EST",
            "%a %b %d %H:%M:%S %Y",
            "%a %b %d %H:%M:%S +0000 %Y",
        ),
    ],
)
def test_a_trend_by_date_is_found_and_goes_on(ngraph, spelling):
    found = train(ngraph, day=[x.strftime(spelling) for x in DAYS], y=np.arange(len(X)) * 5.0)

    assert found["test_r2"] > 0.999
    assert predict(ngraph, day=["2021-09-27", "Jan 1 2022"]) == pytest.approx([1000, 1096], abs=2)


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%m/%Y", "%b-%y", "%d.%m.%Y"])
def test_months_are_dates(ngraph, spelling):
    months = [datetime.date(2000 + n // 12, n % 12 + 1, 1) for n in range(len(X))]

    assert train(ngraph, x=[x.strftime(spelling) for x in months], y=range(200))["test_r2"] > 0.999


def test_dates_have_cycles(ngraph):
    moments = [datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=47 * n) for n in range(600)]
    y = [
        np.sin(x.hour * np.pi / 12)
        + np.cos(x.timetuple().tm_yday * np.pi / 182.6)
        + np.sin((x.weekday() + x.hour / 24) * np.pi / 3.5)
        for x in moments
    ]

    assert train(ngraph, x=moments, y=y)["test_r2"] > 0.999


def test_an_ambiguous_date_is_never_guessed(ngraph):
    days = [f"01/{n % 12 + 1:02}/{2000 + n // 12}" for n in range(len(X))]
    write("a.csv", day=days, y=range(200))
    assert "--dates" in ngraph.error("train", "logreg", "--data", "a.csv", "--target", "y")
    assert (
        "'01/02/2000' in column 'day' is an ambiguous" in train(ngraph, day=days, x=X, y=X)["notes"]
    )

    assert train(ngraph, "--dates", "day-first", day=days, y=range(200))["test_r2"] > 0.999
    assert predict(ngraph, day=["01/07/2001"]) == pytest.approx([18], abs=0.2)

    train(ngraph, day=DAYS, y=X)
    write("new.csv", day=["01/07/2020"])
    assert "--dates" in ngraph.error("predict", "run.npz", "--data", "new.csv")


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ([5, 5e4], "line 3: '50000.0' in column 'x' lies far outside"),
        (["", ""], "column 'x' is empty"),
        ([5, ""], "line 3: '' in column 'x' is missing"),
        (X / 255, "column 'x' varies far less"),
    ],
)
def test_values_unlike_those_of_training_get_a_note(ngraph, cells, note):
    train(ngraph, x=X, other=X[::-1], y=X)

    predict(ngraph, x=X, other=X)
    assert not ngraph.notes
    predict(ngraph, x=cells, other=X)
    assert note in ngraph.notes and "'other'" not in ngraph.notes


def test_arrays_on_another_scale_get_a_note(ngraph):
    pixels = RNG.integers(256, size=(50, 4, 4), dtype=np.uint8)
    np.savez("a.npz", x=pixels, y=np.arange(50) % 2)
    np.savez("b.npz", x=pixels / 255)
    ngraph.train("logreg", "--data", "a.npz", "--epochs", 1, "--checkpoint", "run.npz")

    ngraph("predict", "run.npz", "--data", "a.npz")
    assert not ngraph.notes
    ngraph("predict", "run.npz", "--data", "b.npz")
    assert "another scale" in ngraph.notes


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("row", range(3))
def test_one_typo_in_training_ruins_no_prediction(ngraph, column, row):
    columns = {"x": X.copy(), "y": 2 * X}
    columns[column][row] = 1e9

    assert (
        f"line {row + 2}: '1000000000.0' in column '{column}'" in train(ngraph, **columns)["notes"]
    )
    assert predict(ngraph, x=[2, 8]) == pytest.approx([4, 16], abs=0.4)


@pytest.mark.parametrize("link", [np.log, np.positive])
def test_a_heavy_tail_fits_both_ways_and_bounds_a_typo(ngraph, link):
    income = np.random.default_rng(1).lognormal(10, 1.5, 2000)

    assert train(ngraph, income=income, y=link(income))["test_r2"] > 0.99
    assert predict(ngraph, income=[1e15])[0] < 1.3 * link(income.max())


def test_the_outcome_shows_a_class_that_is_never_found(ngraph):
    write("a.csv", x=np.arange(3000) // 150 % 2, y=["rare", *["usual"] * 149] * 20)

    found = ngraph.train("logreg", "--data", "a.csv", "--target", "y")
    assert found["test_accuracy"] == found["baseline_accuracy"] == 149 / 150
    assert found["test_balanced_accuracy"] == 0.5
    text = ngraph("train", "logreg", "--data", "a.csv", "--target", "y")
    assert "99.33% for the commonest class), balanced accuracy 50.00%" in text


def test_the_baseline_of_regression_is_the_mean(ngraph):
    assert train(ngraph, x=X, y=cycled(-1.5, 0.5, -1.5, 0.5, 0.25, -1.25))[
        "baseline_rmse"
    ] == pytest.approx(np.std([-1.5, 0.5, -1.5, 0.5, 0.25, -1.25]), rel=0.05)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_many_categories_are_learned_and_exported(ngraph, dtype):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(600, size=12_000), rng.normal(size=600)
    columns = {"shop": [f"s{n}" for n in codes], "side": ["ab"[n % 2] for n in codes]}

    assert (
        train(ngraph, "--dtype", dtype, "--epochs", 5, **columns, y=effects[codes])["test_r2"]
        > 0.99
    )
    found = predict(ngraph, "--inputs", "x.npy", shop=["s1", "s599"], side=["b", "b"])
    assert found == pytest.approx(effects[[1, 599]], abs=0.15)
    if dtype == "float32":
        ngraph("export", "run.npz", "-o", "model.onnx")
        session = onnxruntime.InferenceSession("model.onnx")
        assert_allclose(session.run(None, {"input": np.load("x.npy")})[0][:, 0], found, atol=1e-5)


def test_a_table_needs_no_header(ngraph):
    Path("a.csv").write_text(
        "".join(f"{x};{2 * x};a{n % 2}\n".replace(".", ",") for n, x in enumerate(X))
    )
    flags = "train", "logreg", "--data", "a.csv", "--checkpoint", "run.npz"
    assert "--no-header" in ngraph.error(*flags, "--target", "price")

    assert "on 40 examples" in ngraph(*flags, "--no-header", "--target", 2)
    for text in ("2.5,0,a1\n4,0,a0\n", "2.5,a1\n4,a0\n"):
        Path("new.csv").write_text(text)
        assert predict(ngraph) == pytest.approx([5, 8], abs=0.05)


def test_a_bare_point_between_commas_is_a_decimal_point(ngraph):
    y = [f"{3 + n / 1000:.3f}" for n in range(len(X))]
    train(ngraph, n=range(len(X)), place=cycled("120,45", "7,0"), y=y)

    assert predict(ngraph, n=[100], place=["7,0"]) == pytest.approx([3.1], abs=0.01)


def test_rare_large_values_are_no_typos(ngraph):
    is_rare = np.arange(3000) % 100 == 0
    x = np.random.default_rng(0).uniform(0, 100, 3000)

    assert train(ngraph, x=x + 5000 * is_rare, y=is_rare)["test_balanced_accuracy"] == 1
    assert train(ngraph, x=x, z=1 * is_rare, y=x + 9000 * is_rare)["test_r2"] > 0.99


@pytest.mark.parametrize("typo", ["1900-01-01", "9999-12-31", "0001-01-01T00:00:00+01:00"])
def test_a_trend_goes_on_despite_a_mistyped_date(ngraph, typo):
    train(ngraph, day=[typo, *DAYS[1:]], y=np.arange(len(X)) * 5.0)

    assert predict(ngraph, day=["2022-01-01"]) == pytest.approx([1096], rel=0.03)
    write("new.csv", day=[1640995200000])
    assert "is not a date" in ngraph.error("predict", "run.npz", "--data", "new.csv")


def test_a_short_year_that_may_come_first_is_asked_about(ngraph):
    write("a.csv", day=[x.strftime("%y/%m/%d") for x in DAYS], y=X)

    assert "--dates" in ngraph.error("train", "logreg", "--data", "a.csv", "--target", "y")


@pytest.mark.parametrize(
    ("cells", "flags", "classes"),
    [
        (("2,5", "3", "1,5"), (), None),
        ([f"{n:03}" for n in range(50, 90)], (), None),
        (("1", "1.00", "0", "0.00"), ("--task", "classification"), ["0", "1"]),
        (("1", "2", "3", "4+"), ("--task", "classification"), ["1", "2", "3", "4+"]),
    ],
)
def test_the_classes_of_a_numeric_target(ngraph, cells, flags, classes):
    assert train(ngraph, *flags, "--epochs", 1, x=X, y=cycled(*cells))["classes"] == classes


def test_amounts_in_another_dress_make_no_categories(ngraph):
    write("a.csv", x=[*["<0.1", "<0.5", "n.d.", "1.5k"] * 5, *X[20:]], y=X)

    assert "'<0.1'" in ngraph.error("train", "logreg", "--data", "a.csv", "--target", "y")
