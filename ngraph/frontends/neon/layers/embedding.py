"""Layers that look ids up in a table."""

from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.axis import make_shadow_axis
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.initializer import GaussianInit
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.weights import LABELS, named
from ngraph.graph.errors import axes_error
from ngraph.ops.indexing.lookup import embedding
from ngraph.util import checks


class _Table(Layer):
    _fixed = ("vocab_size", "embed_dim", "init", "pad_idx")

    def __init__(self, vocab_size: int, embed_dim: int, init: Any, name: str | None) -> None:
        super().__init__(name)
        self.vocab_size = checks.positive_count("vocab_size", vocab_size)
        self.embed_dim = checks.positive_count("embed_dim", embed_dim)
        self.init = init
        self.W: Any = None

    def _new_table(self, name: str, init: Any) -> Op:
        axes = [Axis(self.vocab_size, "V"), Axis(self.embed_dim, "F")]
        return ng.variable(axes, None, init, name=name, metadata={"label": LABELS["weight"]})

    def _rows(self, ids: Op, pad_idx: int | None = None) -> Op:
        if ids.axes.find_by_name("F"):
            problem = "the ids have an axis 'F', which is the name of the result's features"
            raise axes_error(problem, [ids], "give it another name with ng.rename")
        return embedding(self.W, ids, pad_idx)


class LookupTable(_Table):
    """The rows of `W` for ids over `N` and perhaps `REC`, as `(F, REC, N)`.

    Row `pad_idx` is zero and gets no gradient. Without `update`, no row gets one.
    """

    def __init__(
        self,
        vocab_size: int,
        embed_dim: int,
        init: Any,
        update: bool = True,
        pad_idx: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(vocab_size, embed_dim, init, name)
        if pad_idx is not None and not 0 <= pad_idx < vocab_size:
            raise ValueError(f"pad_idx must be from 0 to {vocab_size - 1}, not {pad_idx!r}")
        self.update, self.pad_idx = update, pad_idx

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        ids = named(in_obj)
        if ids.axes.feature_axes() or not ids.axes.batch_axis():
            fix = "give ids over N and perhaps REC, or use Embedding"
            raise axes_error(f"cannot look up ids over {ids.axes}", [ids], fix)
        if self.W is None:
            self.W = self._new_table("LutW", self.init)
            if self.pad_idx is not None:
                self.W.initial_value = self.W.initial_array()
                self.W.initial_value[self.pad_idx] = 0
        rows = self._rows(ids, self.pad_idx) if self.update else ng.stop_gradient(self._rows(ids))
        axes = self.W.axes[1:] + ids.axes.find_by_name("REC") + ids.axes.batch_axis()
        return ng.axes_with_order(rows, axes)


class Embedding(_Table):
    """The rows of `W`, which is `(V, F)`, for ids over any axes. The result has those, then `F`.

    By default the rows are normal draws of about unit length.
    """

    def __init__(
        self, vocab_size: int, embed_dim: int, init: Any = None, name: str | None = None
    ) -> None:
        super().__init__(vocab_size, embed_dim, init, name)

    def _first_value(self, axes: Axes) -> Any:
        init = GaussianInit(0, self.embed_dim**-0.5) if self.init is None else self.init
        # An initializer that scales by the number of inputs must not count the vocabulary.
        return init(make_shadow_axis(axes[0]) + axes[1]) if callable(init) else init

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        ids = named(in_obj)
        if self.W is None:
            self.W = self._new_table("W", self._first_value)
        return ng.axes_with_order(self._rows(ids), ids.axes + self.W.axes[1])
