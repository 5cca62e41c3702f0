"""Attention along `REC`, and the transformer block."""

from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.initializer import GlorotInit
from ngraph.frontends.neon.layers import weights
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.normalization import LayerNorm
from ngraph.graph.errors import axes_error
from ngraph.graph.storage import operand
from ngraph.ops.nn.attention import is_not_ahead, unless_additive
from ngraph.util import checks


class _Projecting(Layer):
    """A layer with several affine maps, whose weights and biases are the dicts `W` and `b`."""

    _fixed = ("init", "num_heads", "mlp_ratio")

    def __init__(self, init: Any, dropout: float, name: str | None) -> None:
        super().__init__(name)
        self.init = GlorotInit() if init is None else init
        self.dropout = checks.fraction("dropout", dropout)
        self.W: dict[str, Op] = {}
        self.b: dict[str, Op] = {}

    def _mapped(self, role: str, x: Op, outputs: Axes) -> Op:
        if role not in self.W:
            self.W[role] = weights.new_matrix(f"W_{role}", outputs, self.init, x)
            self.b[role] = weights.new_weight(f"bias_{role}", outputs, 0, x, "bias")
        return weights.shifted(weights.projected(self.W[role], x), self.b[role])


def _sequence(role: str, given: Op) -> Op:
    x = weights.floats(given)
    if not x.axes.recurrent_axis():
        problem = f"the {role} has no axis 'REC' to attend along"
        raise axes_error(problem, [x], "name its positions so with ng.rename")
    return x


class MultiHeadAttention(_Projecting):
    """Scaled dot-product attention along `REC`. The result has the input's axes.

    `W` and `b` hold the maps "query", "key", "value" and "output". With `causal`, no position
    attends to a later one. `dropout` acts on the attention weights.
    """

    def __init__(
        self,
        num_heads: int,
        init: Any = None,
        causal: bool = False,
        dropout: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(init, dropout, name)
        self.num_heads = checks.positive_count("num_heads", num_heads)
        self.causal = causal

    @SubGraph.scope_op_creation
    def __call__(
        self, x: Op, context: Op | None = None, mask: Op | None = None, **kwargs: Any
    ) -> Op:
        """Attend from `x` to `context`, which is `x` by default, where `mask` is true.

        The `REC` of a mask runs over the keys, unless it has an axis `KEY` for those.
        """
        x = _sequence("input", x)
        context = x if context is None else _sequence("context", context)
        features = x.axes.feature_axes()
        depth, rest = divmod(features.size, self.num_heads)
        if rest:
            problem = f"cannot share {features.size} features among {self.num_heads} heads"
            raise axes_error(problem, [x], "choose a num_heads that divides them")
        heads = Axes([Axis(self.num_heads, "head"), Axis(depth, "head_feature")])
        q = self._mapped("query", x, heads)
        k = ng.rename(self._mapped("key", context, heads), {"REC": "KEY"})
        v = ng.rename(self._mapped("value", context, heads), {"REC": "KEY"})
        allowed = self._allowed(mask, (q.axes | k.axes) - heads[1])
        if mask is not None and self.causal:
            # Joined with the causal mask, it no longer shows its signs.
            q = unless_additive(q, operand(mask))
        attended = ng.attention(
            q, k, v, key_axis="KEY", feature_axis=heads[1], mask=allowed, dropout=self.dropout
        )
        y = self._mapped("output", attended, features)
        return ng.axes_with_order(y, x.axes | y.axes)

    def _allowed(self, mask: Op | None, scores: Axes) -> Op | None:
        if mask is not None:
            if weights.named(mask).axes.recurrent_axis() and not mask.axes.find_by_name("KEY"):
                mask = ng.rename(mask, {"REC": "KEY"})
            if extra := mask.axes - scores:
                fix = f"give it axes among {scores}"
                raise axes_error(f"the mask has the unknown axes {extra}", [mask], fix)
        if not self.causal:
            return mask
        is_past = is_not_ahead(scores.find_by_name("REC")[0], scores.find_by_name("KEY")[0])
        return is_past if mask is None else ng.logical_and(mask, is_past)


class TransformerBlock(_Projecting):
    """`x + attention(norm(x))`, and then `x + mlp(norm(x))`. The result has the input's axes.

    The MLP is the maps "hidden" and "output" of `W` and `b`, with GELU between them. `dropout`
    acts on the attention weights and on both branches.
    """

    def __init__(
        self,
        num_heads: int,
        mlp_ratio: float = 4,
        init: Any = None,
        causal: bool = False,
        dropout: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(init, dropout, name)
        self.mlp_ratio = checks.positive("mlp_ratio", mlp_ratio)
        self.attention_norm = LayerNorm()
        self.attention = MultiHeadAttention(num_heads, init, causal, dropout)
        self.mlp_norm = LayerNorm()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("dropout", "init") and "attention" in vars(self):
            setattr(self.attention, name, value)

    @SubGraph.scope_op_creation
    def __call__(self, x: Op, mask: Op | None = None, **kwargs: Any) -> Op:
        x = weights.floats(x)
        x = ng.dropout(self.attention(self.attention_norm(x), mask=mask), self.dropout) + x
        features = x.axes.feature_axes()
        wide = Axes(Axis(max(round(self.mlp_ratio * features.size), 1), "mlp_feature"))
        hidden = ng.gelu(self._mapped("hidden", self.mlp_norm(x), wide))
        return ng.dropout(self._mapped("output", hidden, features), self.dropout) + x
