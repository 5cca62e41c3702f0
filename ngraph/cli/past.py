"""What a model of text keeps of the characters so far, while it generates the next."""

import copy
from functools import partial
from typing import Any

import ngraph as ng
from ngraph.frontends.neon import LSTM, MultiHeadAttention, TransformerBlock


class Past:
    """It stands for the `length` characters before those that a model is called on.

    Its storage belongs to no module of the model, so no checkpoint has it.
    """

    def __init__(self, context: int) -> None:
        self.length, self._context = 0, context
        # By the order of calls, and not by layer, as a model may apply one layer twice.
        self._kept: list[Any] = []
        self._calls = 0

    def start_at(self, length: int) -> None:
        """Prepare for a call of the model."""
        self.length, self._calls = length, 0

    def continued(self, layer: LSTM | TransformerBlock, x: ng.Op) -> ng.Op:
        """`layer(x)`, as if the inputs for the earlier characters stood before `x`."""
        if self._calls == len(self._kept):
            self._kept.append(self._with_storage(layer, x))
        self._calls += 1
        y: ng.Op = self._kept[self._calls - 1](x)
        return y

    def _with_storage(self, layer: LSTM | TransformerBlock, x: ng.Op) -> Any:
        if isinstance(layer, LSTM) and not layer.backward:
            places = ng.make_axis(self._context + 1, "REC")
            axes = [places, ng.make_axis(1, "N"), *layer.b["i"].axes]
            stored: list[ng.Op] = [ng.persistent_tensor(axes, x.dtype, 0) for _ in "hc"]
            return partial(self._recurred, layer, stored)
        if isinstance(layer, TransformerBlock) and layer.attention.causal:
            heads, depth = map(len, layer.attention.b["key"].axes)
            cache = ng.KeyValueCache((1, heads, self._context, depth), x.dtype)
            block: Any = copy.copy(layer)
            block.attention = partial(self._attended, layer.attention, cache)
            return block
        raise ValueError(
            f"cannot continue this {type(layer).__name__} from its past, only a forward LSTM or a "
            "causal TransformerBlock; leave takes_past out of the recipe"
        )

    def _recurred(self, layer: LSTM, stored: list[ng.Op], x: ng.Op) -> ng.Op:
        """Row n of `stored` has the state after n characters, so a call may start at any."""
        first = [rows[self.length] for rows in stored]
        states: tuple[ng.Op, ng.Op] = layer(x, init_state=first, return_cell_state=True)
        start, count = self.length + 1, x.axes.find_by_name("REC").size
        for rows, new in zip(stored, states):
            ng.assign(rows[start : start + count], new)
        return states[0]

    def _attended(
        self, layer: MultiHeadAttention, cache: ng.KeyValueCache, x: ng.Op, mask: None
    ) -> ng.Op:
        heads = layer.b["key"].axes
        axes = x.axes.find_by_name("N") + heads[0] + x.axes.find_by_name("REC") + heads[1]
        q, k, v = (
            ng.positional(ng.axes_with_order(layer._mapped(role, x, heads), axes))
            for role in ("query", "key", "value")
        )
        k, v = cache.extended(k, v, self.length)
        is_earlier = ng.arange(k.shape[2]) <= self.length + ng.arange(q.shape[2])[:, None]
        attended = ng.cast_axes(ng.attention(q, k, v, mask=is_earlier), axes)
        return ng.axes_with_order(layer._mapped("output", attended, x.axes.feature_axes()), x.axes)
