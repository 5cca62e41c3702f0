"""Pooling layers."""

from collections.abc import Mapping
from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.layers import geometry
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.geometry import SPACE, SpatialAxes, by_letter, margins
from ngraph.util import checks


class PoolBase(Layer):
    """`Pooling`, with each setting a dict by the letters `C`, `D`, `H` and `W`."""

    _has_storage = False

    def __init__(
        self,
        pool_shape: Mapping[str, int],
        strides: Mapping[str, int],
        padding: Mapping[str, Any],
        pool_type: str = "max",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.pool_shape = by_letter("pool_shape", pool_shape, "CDHW")
        self.strides = by_letter("strides", strides, "CDHW", 1)
        self.padding = by_letter("padding", padding, "CDHW", 0, geometry.checked_padding)
        self.pool_type = checks.one_of("max", "avg")("pool_type", pool_type)

    def _apply(self, x: Op) -> Op:
        pool = ng.max_pool if self.pool_type == "max" else ng.avg_pool
        padding = {a: margins(self.padding[a], size) for a, size in self.pool_shape.items()}
        # A window of one channel changes nothing, so it is left out.
        is_idle = self.pool_shape["C"] == self.strides["C"] == 1 and padding["C"] in (0, (0, 0))
        settings = self.pool_shape, self.strides, padding
        letters = SPACE if is_idle else "CDHW"
        return pool(x, *({a: own[a] for a in letters} for own in settings))

    @SubGraph.scope_op_creation
    def __call__(
        self, in_obj: Op, channel_axes: str = "C", spatial_axes: SpatialAxes = SPACE, **kwargs: Any
    ) -> Op:
        return geometry.over_space(self._apply, in_obj, channel_axes, spatial_axes)


class Pooling(PoolBase):
    """The "max" or "avg" of each window, in which padding does not count.

    `pool_shape` is the last of `(C, D, H, W)`, or a dict. Settings are as for `Convolution`.
    """

    def __init__(
        self,
        pool_shape: Any,
        strides: Any = 1,
        padding: Any = 0,
        pool_type: str = "max",
        name: str | None = None,
    ) -> None:
        shape, listed = geometry.spelt_out("pool_shape", pool_shape, "CDHW", 1)
        strides, padding = (geometry.for_letters(x, listed) for x in (strides, padding))
        super().__init__(shape, strides, padding, pool_type, name)
