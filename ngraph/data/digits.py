"""The small data set that ships with the package. CREDITS.md gives its source."""

import gzip
from importlib.resources import files

import numpy as np

from ngraph.data.dataset import Dataset, Examples


def load_digits() -> Dataset:
    """The 1,797 UCI optical digits of 8 by 8 pixels, with every fifth held out.

    They are by E. Alpaydin and C. Kaynak, under CC BY 4.0.
    """
    text = gzip.decompress(files(__package__).joinpath("digits.csv.gz").read_bytes()).decode()
    table = np.loadtxt(text.splitlines(), np.uint8, delimiter=",")
    images, labels = table[:, :-1].reshape(-1, 8, 8), table[:, -1].astype(np.int32)
    held_out = np.arange(len(table)) % 5 == 4
    return Dataset(*(Examples(images[part], labels[part]) for part in (~held_out, held_out)))
