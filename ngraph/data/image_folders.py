"""Folders that hold a folder of images for each class."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from ngraph.data.coding import Coded, Coding, hold_out, note_surprises
from ngraph.data.dataset import DataError, Dataset, Examples, listed
from ngraph.data.formats import IMAGE_SUFFIXES
from ngraph.data.images import ImageFiles, survey
from ngraph.data.limits import memory

# Images of one size up to this keep it. The recipes' networks are too shallow to gain from more.
_USUAL_SIDE = 64
_SMALLEST_SIDE = 4
# A deviation of the pixels at which rounding to 8 bits has lost much of the picture.
_FAINT = 8
_CLUTTER = re.compile(r"\..*|__MACOSX|@eaDir|thumbs\.db|desktop\.ini", re.IGNORECASE)
_PARTS = {"train": "train(ing)?", "test": "test(ing)?", "val": "val|valid|validation"}


def _refuse(error: OSError) -> None:
    raise DataError(f"{error.filename}: {error.strerror}")


def image_paths(folder: Path, notes: list[str]) -> list[Path]:
    """The images at any depth, in the order of their names."""
    images, others, above = list[Path](), list[Path](), {str(folder): {folder.resolve()}}
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        # A link may lead back to a folder that holds it.
        real = {name: Path(parent, name).resolve() for name in folders}
        folders[:] = [
            x for x in folders if not _CLUTTER.fullmatch(x) and real[x] not in above[parent]
        ]
        above |= {os.path.join(parent, name): above[parent] | {real[name]} for name in folders}
        for path in (Path(parent, name) for name in names if not _CLUTTER.fullmatch(name)):
            (images if IMAGE_SUFFIXES.fullmatch(path.suffix) else others).append(path)
    if not images:
        kinds = sorted({path.suffix for path in others} - {""})
        raise DataError(
            f"{folder}: holds neither images nor IDX files, such as train-images-idx3-ubyte"
            + f"; its files end in {listed(kinds)}" * bool(kinds)
        )
    if others:
        notes.append(
            f"{min(others)}: skipped this and other files that are not named as images, "
            f"{len(others):,} in all"
        )
    return sorted(images, key=lambda path: [unicodedata.normalize("NFC", x) for x in path.parts])


def _labelled(folder: Path, paths: list[Path], notes: list[str]) -> dict[Path, str]:
    """The class of each of the images that are in a folder within `folder`."""
    within = [(x, x.parts[len(folder.parts) :]) for x in paths if x.is_relative_to(folder)]
    if loose := [path for path, parts in within if len(parts) == 1]:
        notes.append(
            f"{loose[0]}: skipped this and other images in no class's folder, {len(loose):,} in all"
        )
    # A name that is not Unicode stays apart from others, and can still be saved and printed.
    return {
        path: unicodedata.normalize("NFC", os.fsencode(parts[0]).decode(errors="backslashreplace"))
        for path, parts in within
        if len(parts) > 1
    }


def _named(pattern: str, names: set[str]) -> str | None:
    """The shortest of the names that have this word, as `seg_train` has."""
    word = re.compile(rf"(.*[-_ ])?({pattern})([-_ ].*)?", re.IGNORECASE)
    return min(sorted(filter(word.fullmatch, names)), key=len, default=None)


def _split(folder: Path, notes: list[str]) -> tuple[dict[Path, str], dict[Path, str]]:
    """The training images with their classes, and the test images if the folder sets some apart."""
    paths = image_paths(folder, notes)
    # Unpacking an archive often leaves one folder around it all.
    while len(tops := {x.parts[len(folder.parts)] for x in paths}) == 1 and all(
        len(x.parts) > len(folder.parts) + 2 for x in paths
    ):
        folder /= tops.pop()
    parts = {part: _named(pattern, tops) for part, pattern in _PARTS.items()}
    tests = [folder / name for name in (parts["test"], parts["val"]) if name]
    # "train" may be a class, beside "bus" and "car".
    if parts["train"] is None or not (tests or len(tops) == 1):
        return _labelled(folder, paths, notes), {}
    if not (train := _labelled(folder / parts["train"], paths, own := list[str]())):
        return _labelled(folder, paths, notes), {}
    test, part = next(((y, x.name) for x in tests if (y := _labelled(x, paths, own))), ({}, None))
    use = f"and testing on {part}" if test else "of which a fifth is held out"
    unused = sorted(tops - {parts["train"], part})
    left_out = f"; left out {listed(unused)}" * bool(unused)
    notes += [*own, f"{folder}: training on {parts['train']}, {use}{left_out}"]
    return train, test


def _shape(paths: list[Path], size: list[int] | None) -> list[int]:
    """Grey images keep one channel, and small ones of one size keep that, if all are so."""
    sizes, is_grey = set(), True
    for own_size, own_grey in survey(paths):
        sizes.add(own_size)
        is_grey &= own_grey
        is_small = (
            len(sizes) == 1 and _SMALLEST_SIDE <= min(own_size) <= max(own_size) <= _USUAL_SIDE
        )
        if not is_grey and (size or not is_small):
            break
    width, height = size or (sizes.pop() if is_small else (_USUAL_SIDE, _USUAL_SIDE))
    return [height, width, 1 if is_grey else 3]


def load_image_folder(folder: Path, size: list[int] | None, notes: list[str]) -> Coded:
    """`size` is the width and the height that every image gets."""
    if not folder.is_dir():
        raise DataError(f"{folder}: one image; give a folder that has a folder for each class")
    train, test = _split(folder, notes)
    if len(set(train.values())) < 2:
        found = f"only {listed(list(set(train.values())))}" if train else "none"
        raise DataError(f"{folder}: needs a folder of images for each class, but has {found}")
    if test and not set(test.values()) & set(train.values()):
        raise DataError(f"{folder}: none of its test classes occurs in training")
    if unseen := sorted(set(test.values()) - set(train.values())):
        notes.append(f"{folder}: classes that have no training images: {listed(unseen)}")
    paths = [*train, *test]
    classes, labels = np.unique([*train.values(), *test.values()], return_inverse=True)
    held_out = np.arange(len(paths)) >= len(train) if test else hold_out(folder, labels)
    shape = _shape(paths, size)
    # A batch has hundreds of images, and each becomes several arrays of floats.
    if np.prod(shape, dtype=float) * 2**10 > memory():
        raise DataError(f"{folder}: --image-size is too large for this machine's memory")
    parts = [
        Examples(
            ImageFiles([x for x, y in zip(paths, part) if y], shape), labels[part].astype(np.int32)
        )
        for part in (~held_out, held_out)
    ]
    mean, spread = parts[0].features.read_all("reading images")
    if spread < _FAINT:
        notes.append(
            f"{folder}: its pixels vary by only {spread:.2g} of 255 levels; "
            "if they have 16 bits, scale them so that white is 65,535"
        )
    parts[1].features.read_all("reading test images")
    return Coded(
        Dataset(*parts),
        Coding(shape, classes.tolist(), [mean], [spread or 1.0], is_image_files=True),
    )


def image_features(path: Path, coding: Coding, notes: list[str]) -> ImageFiles:
    """One image, or all those of a folder, in the shape of training."""
    images = ImageFiles(image_paths(path, notes) if path.is_dir() else [path], coding.shape)
    [sample] = images.gathered([np.arange(0, len(images), -(-len(images) // 64))])
    note_surprises(path, sample, coding, notes)
    return images
