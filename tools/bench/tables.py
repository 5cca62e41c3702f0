"""`ngraph train` on tables: its cost beside pandas's reader, its scores beside scikit-learn's."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_READ = "import pandas, sys, time; t = time.perf_counter(); pandas.read_csv(sys.argv[1]); "
_READ += "print(time.perf_counter() - t)"
_WRITE = "import sys; from tools.bench.tables import write_table; write_table(*sys.argv[1:])"
_SCIKIT_LEARN = ("iris", "wine", "breast_cancer", "digits", "diabetes")
# Those with at least 50 rows and a column to predict.
_STATSMODELS = {
    "anes96": "vote",
    "cancer": "cancer",
    "ccard": "AVGEXP",
    "co2": "co2",
    "engel": "foodexp",
    "elnino": "DEC",
    "fair": "affairs",
    "grunfeld": "invest",
    "macrodata": "unemp",
    "modechoice": "choice",
    "nile": "volume",
    "randhie": "mdvis",
    "star98": "NABOVE",
    "statecrime": "murder",
    "strikes": "duration",
    "sunspots": "SUNACTIVITY",
}


def write_table(path: str, rows: str, decimals: str) -> None:
    """15 columns of numbers and 5 of 300 categories."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(15, int(rows))), rng.integers(300, size=(5, int(rows)))
    score = numbers[0] + sum(rng.normal(size=300)[column] for column in codes)
    words = pa.array([f"word{n}" for n in range(300)])
    columns = {f"x{n}": column.round(int(decimals)) for n, column in enumerate(numbers)}
    columns |= {f"c{n}": words.take(column) for n, column in enumerate(codes)}
    table = pa.table(columns | {"y": (score > 0).astype(int)})
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def _train(recipe: str, path: Path, *flags: str) -> tuple[dict[str, Any], float, int]:
    """The outcome, and the seconds and peak bytes of the whole process."""
    command = [sys.executable, "-m", "ngraph", "train", recipe, "--data", path, "--json", *flags]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        outcome = json.loads(process.stdout.read())
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    return outcome, time.perf_counter() - start, peak


def costs(folder: Path, rounds: int) -> None:
    print("| Rows | Decimals | Over `read_csv` | Seconds | Peak GB |\n|---|---|---|---|---|")
    for rows, decimals in [(10**6, 4), (10**6, 17), (10**7, 4)]:
        # A child inherits the peak memory of this process, so another one makes the table.
        write = [
            sys.executable,
            "-c",
            _WRITE,
            path := folder / "large.csv",
            str(rows),
            str(decimals),
        ]
        subprocess.run(write, check=True, cwd=Path(__file__).parents[2])
        runs = []
        for _ in range(rounds):
            peer = float(subprocess.check_output([sys.executable, "-c", _READ, path]))
            _, seconds, peak = _train("logreg", path, "--target", "y", "--epochs", "1")
            runs.append((seconds / peer, seconds, peak / 1e9))
        ratio, seconds, peak = map(statistics.median, zip(*runs))
        print(f"| {rows:,} | {decimals} | {ratio:.1f} | {seconds:.1f} | {peak:.2f} |", flush=True)


def _real_tables() -> Iterator[tuple[str, Any, str]]:
    import sklearn.datasets
    import statsmodels.datasets

    for name in _SCIKIT_LEARN:
        yield name, getattr(sklearn.datasets, f"load_{name}")(as_frame=True).frame, "target"
    for name, target in _STATSMODELS.items():
        frame = getattr(statsmodels.datasets, name).load_pandas().data
        frame = frame.reset_index(names="date") if name == "co2" else frame
        yield name, frame.dropna(subset=target), target


def _peer_scores(frame: Any, target: str, is_classes: bool) -> list[float]:
    """Of the default linear model and perceptron, on standardised columns and our split."""
    import pandas as pd
    from sklearn import linear_model, neural_network

    from ngraph.data.coding import hold_out

    y, x = frame[target].to_numpy(), frame.drop(columns=target)
    x = x.astype(dict.fromkeys(x.select_dtypes("datetime"), "int64"))
    x, test = pd.get_dummies(x).to_numpy(float), hold_out(Path(), y)
    x = (x - x[~test].mean(axis=0)) / np.where(spread := x[~test].std(axis=0), spread, 1)
    if is_classes:
        models = linear_model.LogisticRegression(), neural_network.MLPClassifier(random_state=0)
    else:
        y = (y - y[~test].mean()) / y[~test].std()
        models = linear_model.LinearRegression(), neural_network.MLPRegressor(random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [model.fit(x[~test], y[~test]).score(x[test], y[test]) for model in models]


def scores(folder: Path, rounds: int) -> None:
    """One split of a small table says little, so later rounds each take another 90% of its rows."""
    print("| Table | `mlp` | Linear | Perceptron |\n|---|---|---|---|")
    found = []
    for name, whole, target in _real_tables():
        found.append(splits := [])
        for frame in [
            whole,
            *(whole.sample(frac=0.9, random_state=10 + n) for n in range(1, rounds)),
        ]:
            frame.to_csv(path := folder / f"{name}.csv", index=False)
            outcome, *_ = _train("mlp", path, "--target", target)
            is_classes = outcome["test_accuracy"] is not None
            own = outcome["test_accuracy" if is_classes else "test_r2"]
            splits.append([own, *_peer_scores(frame, target, is_classes)])
        print(f"| {name} |", *(f"{x:.3f} |" for x in np.mean(splits, axis=0)), flush=True)
    print("| Mean |", *(f"{x:.3f} |" for x in np.mean(found, axis=(0, 1))))
    print("| Mean of the whole tables alone |", *(f"{x:.3f} |" for x in np.mean(found, axis=0)[0]))


def main(what: str, rounds: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        {"cost": costs, "scores": scores}[what](Path(folder), rounds)
    return 0
