"""`ngraph predict`."""

import csv
import io
import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.cli import checkpoints
from ngraph.cli.export import input_dtype
from ngraph.cli.model import Model, log_softmax
from ngraph.cli.output import show_notes
from ngraph.cli.problem import hides_progress, load_features
from ngraph.cli.recipe import Recipe
from ngraph.data.dataset import Lazy, gathered
from ngraph.data.progress import progress_bar, shown_progress
from ngraph.util.atomic import replacing
from ngraph.util.dtypes import Array

# A spreadsheet that splits at semicolons or tabs starts a cell after each of them too.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')


def _as_text(name: str) -> str:
    """`name` as a cell that no spreadsheet takes for a formula."""
    return name if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", name) else _FORMULA.sub(r"\1'", name)


def _logits(model: Model, features: Array | Lazy, options: Namespace) -> Array:
    batches, images = [], len(features) if isinstance(features, Lazy) else 0
    with (
        shown_progress(hides_progress(options)),
        progress_bar("predicting", images, "image") as bar,
    ):
        for batch in model.logits(features):
            batches.append(batch)
            bar.update(len(batch))
    return np.concatenate(batches)


def _file_names(features: Any, given: Path) -> list[str]:
    """Those within a folder are named from there."""
    paths = (x.relative_to(given) if x != given else x for x in features.paths)
    return [_as_text(os.fsencode(x.as_posix()).decode(errors="backslashreplace")) for x in paths]


def predict(options: Namespace, recipes: Sequence[Recipe]) -> None:
    checkpoint, notes = checkpoints.read(options.checkpoint, recipes), list[str]()
    if checkpoint.recipe.inputs == "text":
        raise ValueError(f"{checkpoint.path}: a model of text; use ngraph generate")
    if options.output:
        options.outputs.claim(options.output, options.checkpoint, options.data)
    if options.inputs:
        options.outputs.claim(options.inputs, options.checkpoint, options.data, options.output)
    coding = checkpoint.coding
    features = load_features(coding, options, notes)
    logits = _logits(checkpoint.model(), features, options)
    if (bad := np.flatnonzero(~np.isfinite(logits).all(axis=1))).size:
        raise ValueError(f"{options.data}: example {bad[0] + 1} is too large for the model's dtype")

    if options.inputs:
        with replacing(options.inputs) as file:
            [inputs] = gathered(features, [np.arange(len(features))])
            np.save(file, inputs.astype(input_dtype(coding)))

    columns = {"file": _file_names(features, options.data)} if isinstance(features, Lazy) else {}
    if coding.classes is None:
        amounts = logits[:, 0] * coding.target_spread + coding.target_mean
        columns["prediction"] = [f"{x:.12g}" for x in amounts.tolist()]
    else:
        names, chances = list(map(_as_text, coding.classes)), np.exp(log_softmax(logits).max(1))
        columns["prediction"] = [names[n] for n in logits.argmax(axis=1).tolist()]
        columns["probability"] = [f"{p:.6g}" for p in chances.tolist()]
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values()))
    show_notes(notes)
    text = table.getvalue()
    if options.output is None:
        sys.stdout.write(text)
        return
    path = options.output
    is_stream = path.exists() and not path.is_file()
    try:
        with path.open("wb") if is_stream else replacing(path) as file:
            # Without a byte-order mark, Excel does not read a file as UTF-8.
            file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror or error}") from None
