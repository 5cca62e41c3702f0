"""Data sets, as NumPy arrays."""

from ngraph.data.batches import Batches
from ngraph.data.dataset import DataError, Dataset, Examples
from ngraph.data.digits import load_digits
from ngraph.data.idx import load_idx

__all__ = ["Batches", "DataError", "Dataset", "Examples", "load_digits", "load_idx"]
