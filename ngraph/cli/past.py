"""What a model of text keeps of the characters so far, while it generates the next."""

from collections.abc import Callable
from typing import Any

import ngraph as ng
from ngraph import nn
from ngraph.graph.axes import length_of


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

    def _next(self, make: Callable[[], Any]) -> Any:
        if self._calls == len(self._kept):
            self._kept.append(make())
        self._calls += 1
        return self._kept[self._calls - 1]

    def extended(self, keys: ng.Op, values: ng.Op) -> tuple[ng.Op, ng.Op]:
        """The keys and values of all characters so far, given those of the new ones along `REC`."""
        [time] = keys.axes.find_by_name("REC")
        *outer, features = keys.axes - time
        shape = [*map(length_of, outer), self._context, length_of(features)]
        cache = self._next(lambda: ng.KeyValueCache(shape, keys.dtype))
        new = (ng.axes_with_order(x, [*outer, time, features]) for x in (keys, values))
        k, v = cache.extended(*map(ng.positional, new), self.length)
        axes = [*outer, ng.make_axis(k.shape[-2], "REC"), features]
        return ng.cast_axes(k, axes), ng.cast_axes(v, axes)

    def continued(self, layer: nn.LSTM, x: ng.Op) -> ng.Op:
        """The outputs of `layer`, as if the inputs for the earlier characters stood before `x`."""
        if not isinstance(layer, nn.LSTM) or layer.bidirectional or layer.proj_size:
            raise ValueError(
                f"cannot continue this {type(layer).__name__} from its past, only a plain forward "
                "LSTM; leave takes_past out of the recipe"
            )
        # Row n has the states after n characters, so that a call may start at any.
        places = ng.make_axis(self._context + 1, "REC")
        state = ng.make_axes(
            map(ng.make_axis, (layer.num_layers, 1, layer.hidden_size), ("layer", "N", "C"))
        )
        stored = self._next(lambda: [ng.persistent_tensor(places + state, x.dtype) for _ in "hc"])
        [time] = x.axes.find_by_name("REC")

        def step(states: Any, one: ng.Op) -> tuple[Any, Any]:
            y, states = layer(ng.expand_dims(one, ng.make_axis(1, "REC"), 1), states)
            return states, (ng.slice_along_axis(y, y.axes[1], 0), states)

        _, (y, states) = ng.scan(step, tuple(rows[self.length] for rows in stored), x, axis=time)
        for rows, new in zip(stored, states):
            ng.assign(rows[self.length + 1 : self.length + 1 + length_of(time)], new)
        return ng.axes_with_order(y, [y.axes[y.axes.index(axis)] for axis in x.axes])
