"""The data that a command was given, in the form that a recipe takes."""

import hashlib
import json
from argparse import Namespace
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ngraph.cli.recipe import Recipe
from ngraph.data import DataError, Dataset, Examples, load_digits, load_idx
from ngraph.data.coding import Coded, Coding, feature_scaling
from ngraph.data.columns import load_table, table_features
from ngraph.data.idx import idx_images
from ngraph.data.npz import load_npz, npz_features
from ngraph.data.table import Format
from ngraph.data.text import Text, load_text, sample_text, trigram_loss
from ngraph.util.dtypes import Array

# The label of the positions that fill up a text's last window.
PADDING = -1
_READER_FLAGS = {
    "images": (),
    "npz": ("target", "task"),
    "table": ("target", "task", "categorical", "ignore", "encoding", "delimiter", "decimal"),
    "text": ("encoding",),
}


@dataclass(frozen=True)
class Problem:
    data: Dataset
    coding: Coding
    # A text has other training windows in each epoch.
    text: Text | None = None

    def epoch(self, rng: np.random.Generator) -> Examples:
        if self.text is None:
            return self.data.train
        slack = self.text.split - 1 - self.data.train.features.size
        ids = self.text.ids[rng.integers(slack + 1) :]
        return _windows(ids, *self.data.train.features.shape)

    def baselines(self) -> dict[str, float]:
        return {} if self.text is None else {"trigram_loss": trigram_loss(self.text)}

    @cached_property
    def fingerprint(self) -> str:
        """Of the values, so that a file may be moved or saved in another form."""
        digest = hashlib.sha256(json.dumps(asdict(self.coding) | {"table": None}).encode())
        train, test = self.data.train, self.data.test
        arrays = [train.features, train.labels, test.features, test.labels]
        for array in arrays if self.text is None else [self.text.ids]:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _windows(ids: Array, count: int, length: int) -> Examples:
    """Rows of characters, each labelled with the next."""
    size = count * length
    ids = np.pad(ids[: size + 1], (0, max(size + 1 - len(ids), 0)), constant_values=PADDING)
    return Examples(ids[:-1].clip(0).reshape(count, length), ids[1:].reshape(count, length))


def _text_problem(text: Text, context: int) -> Problem:
    length = min(context, text.split - 1)
    # One window less leaves room to start each epoch at another character.
    train = _windows(text.ids, max((text.split - 1) // length - 1, 1), length)
    held_out = len(text.ids) - text.split
    test = _windows(text.ids[text.split - 1 :], -(-held_out // length), length)
    return Problem(Dataset(train, test), Coding([length], text.vocabulary), text)


def _kind(path: Path | None) -> str:
    """How to read `path`, unless the recipe takes a text."""
    if path is None or path.is_dir():
        return "images"
    try:
        with path.open("rb") as file:
            # A pipe can be read only once.
            is_zip = path.is_file() and file.read(4) == b"PK\x03\x04"
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path}: a workbook; save its sheet as CSV")
    if path.suffix.lower() == ".npz" or is_zip:
        return "npz"
    return "images" if "-ubyte" in path.name else "table"


def _format(options: Namespace) -> Format:
    decimal = {"point": ".", "comma": ",", None: None}[options.decimal]
    return Format(options.encoding, options.delimiter, decimal)


def load_problem(recipe: Recipe, options: Namespace, notes: list[str]) -> Problem:
    path, source = options.data, options.data or "the built-in data"
    kind = _kind(path)
    if recipe.inputs == "text":
        if path is not None and kind != "table":
            raise DataError(f"{path}: {recipe.name} needs a text file")
        kind = "text"
    for flag in _READER_FLAGS["table"]:
        if getattr(options, flag) and (path is None or flag not in _READER_FLAGS[kind]):
            raise DataError(f"{source}: --{flag} does not apply, as this is not read as a table")

    if kind == "text":
        text = sample_text() if path is None else load_text(path, options.encoding, notes)
        return _text_problem(text, options.context)
    if kind == "images":
        data = load_digits() if path is None else load_idx(path)
        shape, classes = list(data.train.features.shape[1:]), list(map(str, range(data.classes)))
        scaling = feature_scaling(data.train.features)
        found = Coded(data, Coding(shape, classes, scaling["mean"], scaling["spread"]))
    elif kind == "npz":
        found = load_npz(path, options.target, options.task, notes)
    else:
        words, ignored = options.categorical or (), options.ignore or ()
        found = load_table(
            path, options.target, notes, _format(options), options.task, words, ignored
        )
    if recipe.inputs == "images" and len(found.coding.shape) not in (2, 3):
        raise DataError(
            f"{source}: {recipe.name} needs images, but an example has shape "
            f"{tuple(found.coding.shape)}; train mlp or logreg on it"
        )
    return Problem(found.data, found.coding)


def load_features(coding: Coding, options: Namespace, notes: list[str]) -> Array:
    """The examples to predict, not yet scaled."""
    path, source = options.data, options.data or "the built-in data"
    kind = _kind(path)
    if coding.table is not None:
        if kind != "table":
            raise DataError(f"{source}: the model was trained on a table; give one with --data")
        return table_features(path, coding.table, _format(options), notes)
    if path is None:
        features = load_digits().test.features
    elif kind == "table" and ".idx" not in path.name.lower():
        raise DataError(f"{path}: the model was trained on arrays; give an .npz or IDX file")
    else:
        features = npz_features(path) if kind == "npz" else idx_images(path)
    found, wanted = features.shape[1:], tuple(coding.shape)
    if [n for n in found if n != 1] != [n for n in wanted if n != 1]:
        raise DataError(f"{source}: an example has shape {found}, but the model takes {wanted}")
    return features.reshape(-1, *wanted)
