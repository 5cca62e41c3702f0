"""`ngraph predict`."""

import csv
import io
import re
import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from ngraph.cli import checkpoints
from ngraph.cli.export import input_dtype
from ngraph.cli.model import log_softmax
from ngraph.cli.output import show_notes
from ngraph.cli.problem import load_features
from ngraph.cli.recipe import Recipe
from ngraph.util.atomic import replacing

# A spreadsheet that splits at semicolons or tabs starts a cell after each of them too.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')


def _as_text(name: str) -> str:
    """`name` as a cell that no spreadsheet takes for a formula."""
    return name if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", name) else _FORMULA.sub(r"\1'", name)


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
    logits = np.concatenate(list(checkpoint.model().logits(features)))
    if (bad := np.flatnonzero(~np.isfinite(logits).all(axis=1))).size:
        raise ValueError(f"{options.data}: example {bad[0] + 1} is too large for the model's dtype")

    if options.inputs:
        with replacing(options.inputs) as file:
            np.save(file, features.astype(input_dtype(coding)))

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    if coding.classes is None:
        amounts = logits[:, 0] * coding.target_spread + coding.target_mean
        writer.writerows([["prediction"], *([f"{x:.12g}"] for x in amounts)])
    else:
        names, chances = list(map(_as_text, coding.classes)), np.exp(log_softmax(logits).max(1))
        writer.writerow(["prediction", "probability"])
        writer.writerows([names[n], f"{p:.6g}"] for n, p in zip(logits.argmax(axis=1), chances))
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
