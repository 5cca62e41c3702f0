"""A table with a vector for each id."""

from typing import Any, Self

from ngraph.graph.axes import Axis
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import as_array, operand
from ngraph.nn import init
from ngraph.nn.layout import CHANNELS
from ngraph.nn.module import Module, Parameter, new_weight, refuse, weight_dtype
from ngraph.ops.alignment import opened, positional_operand
from ngraph.ops.indexing import lookup
from ngraph.ops.views import cast_axes, positional
from ngraph.transformers.variables import restart
from ngraph.util import checks
from ngraph.util.dtypes import is_float, is_integer

__all__ = ["Embedding"]


def _padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is None:
        return None
    if not -rows <= (row := checks.integer("Embedding's padding_idx", padding_idx)) < rows:
        raise ValueError(f"Embedding has {rows} rows, so padding_idx cannot be {padding_idx}")
    return int(row % rows)


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Op:
    """The rows of `weight` for integer ids. With named axes, the new last one is `C`."""
    refuse("Embedding", max_norm=(max_norm, None), scale_grad_by_freq=(scale_grad_by_freq, False))
    table = opened(positional_operand("apply Embedding", weight))
    ids = operand(input if isinstance(input, Op) else as_array(input, "the input of Embedding"))
    if table.ndim != 2:
        fix = "give (num_embeddings, embedding_dim)"
        raise axes_error("the weight of Embedding is no matrix", [weight], fix)
    if not is_integer(ids.dtype):
        raise value_error(f"Embedding takes integer ids, not {ids.dtype}", [ids], "cast them")
    if CHANNELS in ids.axes.names:
        problem = f"the ids have an axis {CHANNELS!r}, which is the name of Embedding's features"
        raise axes_error(problem, [ids], "give it another name with ng.rename")
    rows = lookup.embedding(table, opened(ids), _padding_row(padding_idx, len(table.axes[0])))
    if ids.is_positional:
        return positional(rows)
    return cast_axes(rows, ids.axes + Axis(len(table.axes[1]), CHANNELS))


class Embedding(Module):
    """Looks ids up in `weight`, whose gradient is `IndexedSlices` whatever `sparse` is.

    The row `padding_idx` starts as zeros and gets no gradient.
    """

    _fixed = ("num_embeddings", "embedding_dim", "max_norm", "scale_grad_by_freq")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Any = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        unsupported = {"max_norm": (max_norm, None), "scale_grad_by_freq": (scale_grad_by_freq, 0)}
        refuse("Embedding", **unsupported)
        dtype = weight_dtype("Embedding", device, dtype)
        self.num_embeddings = checks.count("Embedding's num_embeddings", num_embeddings)
        self.embedding_dim = checks.count("Embedding's embedding_dim", embedding_dim)
        self.padding_idx = _padding_row(padding_idx, self.num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        shape = self.num_embeddings, self.embedding_dim
        if _weight is None:
            self.weight = new_weight(shape, dtype)
            self.reset_parameters()
        else:
            self.weight = Parameter(_weight)
            if self.weight.shape != shape:
                raise ValueError(f"Embedding's _weight has shape {self.weight.shape}, not {shape}")
        self.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Any,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer whose `weight` starts as a copy of this matrix, padding row included."""
        table = as_array(embeddings, "embeddings")
        if table.ndim != 2 or not is_float(table.dtype):
            raise ValueError(f"embeddings must be a float matrix, not {table.dtype}{table.shape}")
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls(table.shape[0], table.shape[1], *settings, table, freeze)

    def reset_parameters(self) -> None:
        """Draw `weight` anew, from the standard normal distribution."""
        table = init.generator().normal(size=(self.num_embeddings, self.embedding_dim))
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        restart(self.weight, table)

    def forward(self, input: Any) -> Op:
        return embedding(input, self.weight, self.padding_idx)
