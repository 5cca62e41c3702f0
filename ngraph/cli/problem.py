"""The data that a command was given, in the form that a recipe takes."""

import hashlib
import json
from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ngraph.cli.recipe import Recipe
from ngraph.data import DataError, Dataset, Examples, load_digits, load_idx
from ngraph.data.coding import Coded, Coding, feature_scaling, note_surprises
from ngraph.data.dataset import Lazy
from ngraph.data.formats import kind_of
from ngraph.data.idx import idx_images
from ngraph.data.limits import reading
from ngraph.data.npz import load_npz, npz_features
from ngraph.data.progress import shown_progress
from ngraph.data.text import Text, load_text, sample_text
from ngraph.util.dtypes import Array

# The label of the positions that fill up a text's last window.
PADDING = -1
_TABLES = ("text", "parquet", "xlsx")
_TABLE_FLAGS: tuple[str, ...] = (
    "target",
    "task",
    "categorical",
    "numeric",
    "ignore",
    "missing",
    "no_header",
)
_TABLE_FLAGS += ("encoding", "delimiter", "decimal", "dates", "sheet")
_READER_FLAGS = {"npz": ("target", "task"), "table": _TABLE_FLAGS, "text": ("encoding",)}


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

    @cached_property
    def fingerprint(self) -> str:
        """Of the values, so that a file may be moved or saved in another form."""
        # Saved runs have fingerprints of just these fields.
        fields = ("shape", "classes", "mean", "spread", "target_mean", "target_spread")
        coding = {name: getattr(self.coding, name) for name in fields} | {"table": None}
        digest = hashlib.sha256(json.dumps(coding).encode())
        train, test = self.data.train, self.data.test
        arrays = [train.features, train.labels, test.features, test.labels]
        for array in arrays if self.text is None else [self.text.ids]:
            digest.update(
                array.digest() if isinstance(array, Lazy) else np.ascontiguousarray(array).data
            )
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


def hides_progress(options: Namespace) -> bool | None:
    """None means that bars show on a terminal only."""
    is_for_people = options.command == "train" and not options.json
    return True if options.team.rank else False if is_for_people else None


def _format(options: Namespace) -> Any:
    # The readers of tables and images are slow to import, here and below.
    from ngraph.data.tables.table import Format

    decimal = {"point": ".", "comma": ",", None: None}[options.decimal]
    flags = options.dates, options.sheet, options.no_header, getattr(options, "missing", None)
    return Format(options.encoding, options.delimiter, decimal, *flags)


def _examples(kind: str, options: Namespace, notes: list[str], earlier: Coding | None) -> Coded:
    if kind == "table":
        from ngraph.data.tables.examples import Roles, load_table

        columns = (x or () for x in (options.categorical, options.numeric, options.ignore))
        roles = Roles(options.target, options.task, *columns)
        return load_table(
            options.data, roles, _format(options), notes, earlier.table if earlier else None
        )
    if kind == "images":
        from ngraph.data.image_folders import load_image_folder

        return load_image_folder(options.data, options.image_size, notes)
    if kind == "npz":
        return load_npz(options.data, options.target, options.task, notes)
    data = load_digits() if options.data is None else load_idx(options.data)
    shape, classes = list(data.train.features.shape[1:]), list(map(str, range(data.classes)))
    scaling = feature_scaling(data.train.features)
    return Coded(data, Coding(shape, classes, scaling["mean"], scaling["spread"]))


def load_problem(
    recipe: Recipe, options: Namespace, notes: list[str], earlier: Coding | None = None
) -> Problem:
    """A run that is resumed gives the `earlier` coding, which its table then keeps."""
    path, source = options.data, options.data or "the built-in data"
    kind = "idx" if path is None else kind_of(path, is_table=recipe.inputs != "text")
    if recipe.inputs == "text":
        if path is not None and kind != "text":
            raise DataError(f"{path}: {recipe.name} needs a text file")
        kind = "text"
    elif kind in _TABLES:
        kind = "table"
    for name in _TABLE_FLAGS:
        if getattr(options, name) and (path is None or name not in _READER_FLAGS.get(kind, ())):
            flag = name.replace("_", "-")
            raise DataError(f"{source}: --{flag} does not apply, as this is not read as a table")
    if options.image_size and kind != "images":
        raise DataError(f"{source}: --image-size does not apply, as this is no folder of images")
    if (options.flip or options.crop) and kind in ("table", "text"):
        raise DataError(f"{source}: --flip and --crop need images")

    with reading(path), shown_progress(hides_progress(options)):
        if kind == "text":
            text = sample_text() if path is None else load_text(path, options.encoding, notes)
            return _text_problem(text, options.context)
        found = _examples(kind, options, notes, earlier)
    if len(shape := tuple(found.coding.shape)) not in (2, 3):
        if recipe.inputs == "images":
            raise DataError(
                f"{source}: {recipe.name} needs images, but an example has shape {shape}; "
                "train mlp or logreg on it"
            )
        if options.flip or options.crop:
            raise DataError(f"{source}: --flip and --crop need images, not the shape {shape}")
    return Problem(found.data, found.coding)


def _arrays(kind: str, coding: Coding, options: Namespace, notes: list[str]) -> Array:
    path, source = options.data, options.data or "the built-in data"
    if path is None:
        features = load_digits().test.features
    elif kind == "npz":
        features = npz_features(path)
    elif kind == "idx" or ".idx" in path.name.lower():
        features = idx_images(path)
    elif coding.is_image_files:
        raise DataError(f"{path}: the model was trained on images; give one, or a folder of them")
    else:
        raise DataError(f"{path}: the model was trained on arrays; give an .npz or IDX file")
    found, wanted = features.shape[1:], tuple(coding.shape)
    if [n for n in found if n != 1] != [n for n in wanted if n != 1]:
        raise DataError(f"{source}: an example has shape {found}, but the model takes {wanted}")
    note_surprises(source, features := features.reshape(-1, *wanted), coding, notes)
    return np.asarray(features)


def load_features(coding: Coding, options: Namespace, notes: list[str]) -> Array | Lazy:
    """The examples to predict, not yet scaled."""
    path, source = options.data, options.data or "the built-in data"
    kind = "idx" if path is None else kind_of(path)
    with reading(path), shown_progress(hides_progress(options)):
        if coding.table is not None:
            from ngraph.data.tables.examples import table_features

            if kind not in _TABLES:
                raise DataError(f"{source}: the model was trained on a table; give one with --data")
            return table_features(path, coding.table, _format(options), notes)
        if coding.is_image_files and path is None:
            raise DataError("the model was trained on images; give some with --data")
        if coding.is_image_files and kind == "images":
            from ngraph.data.image_folders import image_features

            return image_features(path, coding, notes)
        return _arrays(kind, coding, options, notes)
