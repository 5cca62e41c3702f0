"""MNIST and CIFAR."""

import gzip
import os
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ngraph.frontends.neon.data.download import fetched
from ngraph.frontends.neon.data.unpacking import archived_files, reading, unpickled

# What `ArrayIterator` takes.
Set: TypeAlias = dict[str, dict[str, Any]]


def _image_set(images: Any, labels: Any, **lengths: int) -> Set:
    images, labels = np.reshape(images, (-1, *lengths.values())), np.reshape(labels, -1)
    if len(images) != len(labels):
        raise ValueError(f"it has {len(labels)} labels for {len(images)} images")
    return {
        "image": {"data": images, "axes": ("N", *lengths)},
        "label": {"data": labels, "axes": ("N",)},
    }


class MNIST:
    """Handwritten digits (LeCun, Cortes and Burges), from `mnist.pkl.gz`."""

    url = "https://s3.amazonaws.com/img-datasets"
    filename = "mnist.pkl.gz"

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        self.path = path

    def load_data(self) -> tuple[Set, Set]:
        """The training and validation sets: `'image'` `(N, H, W)` from 0 to 255, and `'label'`."""
        path = fetched(self.path, self.filename, self.url)
        with reading(path), gzip.open(path) as file:
            sets = [_image_set(x, y, H=28, W=28) for x, y in unpickled(file)]
            self.train_set, self.valid_set = sets
        return self.train_set, self.valid_set


class _CIFAR:
    url = "https://www.cs.toronto.edu/~kriz"
    filename: str
    md5: str
    _folder: ClassVar[str]
    _train: ClassVar[list[str]]
    _valid: ClassVar[str]
    _labels: ClassVar[str]

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        self.path = path

    def _set(self, batches: list[Any]) -> Set:
        batches = [{os.fsdecode(key): x for key, x in batch.items()} for batch in batches]
        images, labels = (np.concatenate([x[k] for x in batches]) for k in ("data", self._labels))
        return _image_set(images, labels, C=3, H=32, W=32)

    def load_data(self) -> tuple[Set, Set]:
        """The training and validation sets: `'image'` `(N, C, H, W)`, 0 to 255, and `'label'`."""
        names, batches = [*self._train, self._valid], {}
        source = os.path.join(os.path.expanduser(self.path), self._folder)
        if all(os.path.isfile(os.path.join(source, name)) for name in names):
            for name in names:
                with open(os.path.join(source, name), "rb") as file, reading(file.name):
                    batches[name] = unpickled(file)
        else:
            source = fetched(self.path, self.filename, self.url, self.md5)
            with reading(source):
                files = archived_files(source)
                batches = {x.name: unpickled(file) for x, file in files if x.name in names}
        with reading(source):
            self.train_set = self._set([batches[name] for name in self._train])
            self.valid_set = self._set([batches[self._valid]])
        return self.train_set, self.valid_set


class CIFAR10(_CIFAR):
    """Small photographs in 10 classes (Krizhevsky, 2009), from the archive or its folder."""

    filename = "cifar-10-python.tar.gz"
    md5 = "c58f30108f718f92721af3b95e74349a"
    _folder = "cifar-10-batches-py"
    _train = [f"data_batch_{n}" for n in range(1, 6)]
    _valid = "test_batch"
    _labels = "labels"


class CIFAR100(_CIFAR):
    """As `CIFAR10`, with the 20 coarse labels of CIFAR-100."""

    filename = "cifar-100-python.tar.gz"
    md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _folder = "cifar-100-python"
    _train = ["train"]
    _valid = "test"
    _labels = "coarse_labels"
