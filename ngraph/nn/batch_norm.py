"""Layers that normalise each channel, and may keep running statistics for evaluation."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

import ngraph.core as ng
from ngraph.graph.axes import Axes
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import is_state
from ngraph.nn import init
from ngraph.nn.layout import BATCH, CHANNELS, Layout, channels_first, on_axes
from ngraph.nn.module import Buffer, is_training, weight_dtype
from ngraph.nn.normalization import Norm, in_dtype_of
from ngraph.ops.elementwise.base import widened
from ngraph.ops.nn import normalization
from ngraph.ops.reductions.statistics import average, var
from ngraph.tracing.updates import with_updates
from ngraph.util import checks

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
]


class Normalized(NamedTuple):
    """A result, the statistics that it was made with, and new running ones where they change."""

    y: Op
    mean: Op
    variance: Op
    running: list[Op | None]


def normalized_channels(
    layer: str,
    layout: Layout,
    kept: Axes,
    running: tuple[Any, Any],
    weight: Any,
    bias: Any,
    use_input_stats: bool,
    momentum: Any,
    eps: float,
    sum_over_ranks: Callable[[Op], Op] | None = None,
) -> Normalized:
    """The last of the `kept` axes is the channels."""
    x = in_dtype_of(running[0] if weight is None else weight, layout.x)
    wide, over = widened(x), x.axes - kept
    given = zip(["running_mean", "running_var", "weight", "bias"], [*running, weight, bias])
    mean, variance, weight, bias = (
        None if value is None else ng.cast(on_axes(layer, name, value, kept[-1:]), wide.dtype)
        for name, value in given
    )

    def moved(old: Op | None, new: Op) -> Op | None:
        if old is None:
            return None
        new = average(new, kept[:-1]) if kept[:-1] else new
        rate = ng.cast(momentum, old.dtype) if isinstance(momentum, Op) else momentum
        return ng.positional((1 - rate) * old + rate * new)

    news: list[Op | None] = [None, None]
    if use_input_stats:
        olds = mean, variance
        if sum_over_ranks is None:
            correction = normalization.bessel_correction(layer, over, wide.dtype)
            mean, variance = average(wide, over), var(wide, over)
        else:
            mean, variance, size = normalization.joint_moments(wide, over, sum_over_ranks)
            correction = size / ng.maximum(size - 1, 1)
        news = list(map(moved, olds, (mean, variance * correction)))
    if mean is None or variance is None:
        raise ValueError(f"outside training, {layer} needs running_mean and running_var")
    if use_input_stats and sum_over_ranks is None:
        y = normalization.to_unit_size(wide, over, eps, centres=True)
        y = ng.cast(normalization.affine(y, weight, bias), x.dtype)
    else:
        y = normalization.batch_norm(x, mean, variance, weight, bias, eps)
    return Normalized(layout.restored(y), mean, variance, news)


def _normalized(
    layer: str, layout: Layout, kept: Axes, running: tuple[Any, Any], *settings: Any
) -> tuple[Op, dict[Op, Op]]:
    """The result of `normalized_channels`, and what to write to the `running` statistics."""
    result, updates = normalized_channels(layer, layout, kept, running, *settings), {}
    for storage, new in zip(running, result.running):
        if new is None:
            continue
        if not is_state(storage):
            problem = f"{layer} cannot update running statistics that are not storage"
            raise value_error(problem, [], "make each with nn.Buffer")
        updates[storage] = ng.cast(new, storage.dtype)
    return result.y, updates


def _batch_layout(layer: str, input: Any) -> Layout:
    layout = Layout(input, [BATCH, CHANNELS])
    if layout.x.ndim < 2:
        raise axes_error(f"{layer} needs a batch", {"input": layout.given}, "give (N, C, ...)")
    return layout


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Op:
    """Normalise each channel of `(N, C, ...)`. Training updates the buffers that it is given."""
    layout = _batch_layout("batch_norm", input)
    settings = (running_mean, running_var), weight, bias, training, momentum, eps
    return with_updates(*_normalized("batch_norm", layout, layout.x.axes[1:2], *settings))


def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Op:
    """`batch_norm` with the statistics of each example alone."""
    layout = _batch_layout("instance_norm", input)
    settings = (running_mean, running_var), weight, bias, use_input_stats, momentum, eps
    return with_updates(*_normalized("instance_norm", layout, layout.x.axes[:2], *settings))


class _ChannelNorm(Norm):
    _fixed = ("num_features", "affine")
    _dims: ClassVar[int]
    # Many published checkpoints lack this.
    _optional = frozenset(["num_batches_tracked"])
    # `distributed.sync_batch_norm` sets this.
    _sum_over_ranks: Callable[[Op], Op] | None = None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        layer = type(self).__name__
        self.num_features = checks.count(f"{layer}'s num_features", num_features)
        self.momentum = checks.optional(checks.fraction)(f"{layer}'s momentum", momentum)
        self.affine, self.track_running_stats = affine, track_running_stats
        self._set_up([self.num_features], eps, affine, bias, device, dtype)
        self.running_mean = self.running_var = self.num_batches_tracked = None
        if track_running_stats:
            dtype = weight_dtype(layer, device, dtype)
            self.running_mean, self.running_var = (
                ng.persistent_tensor(dtype=dtype, initial_value=np.full(self.num_features, value))
                for value in (0, 1)
            )
            self.num_batches_tracked = Buffer(np.int64(0))
            for buffer in (self.running_mean, self.running_var, self.num_batches_tracked):
                buffer._is_trained = True

    def reset_running_stats(self) -> None:
        """Forget all batches."""
        if self.running_mean is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Forget all batches, and set `weight` to ones and `bias` to zeros."""
        self.reset_running_stats()
        super().reset_parameters()

    def _applied(self, layout: Layout, kept: Axes, momentum: Any) -> tuple[Op, dict[Op, Op]]:
        layer = type(self).__name__
        layout.require(layer, layout.x.axes.index(kept[-1]), self.num_features, "num_features")
        is_frozen = is_training() and not self.track_running_stats
        running = (None, None) if is_frozen else (self.running_mean, self.running_var)
        use_input_stats = is_training() or self.running_mean is None
        settings = running, self.weight, self.bias, use_input_stats, momentum, self.eps
        return _normalized(layer, layout, kept, *settings, self._sum_over_ranks)


class _BatchNorm(_ChannelNorm):
    def forward(self, input: Any) -> Op:
        layer = type(self).__name__
        layout, ranks = _batch_layout(layer, input), [2, 3] if self._dims == 1 else [self._dims + 2]
        if layout.x.ndim not in ranks:
            problem = f"{layer} takes {' or '.join(map(str, ranks))} axes, not {layout.x.ndim}"
            raise axes_error(problem, {"input": layout.given}, "give (N, C, *space)")
        momentum, counter = self.momentum, {}
        if is_training() and self.track_running_stats and self.num_batches_tracked is not None:
            counter[self.num_batches_tracked] = batches = self.num_batches_tracked + 1
            momentum = 1 / batches if momentum is None else momentum
        y, updates = self._applied(layout, layout.x.axes[1:2], momentum)
        return with_updates(y, updates | counter)


class _InstanceNorm(_ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *settings, bias=bias)

    def forward(self, input: Any) -> Op:
        layout = channels_first(type(self).__name__, input, self._dims)
        return with_updates(
            *self._applied(layout, layout.x.axes[: -self._dims], self.momentum or 0)
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(N, C)` or `(N, C, L)`: by the batch, or running statistics."""

    _dims = 1


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for `(N, C, H, W)`."""

    _dims = 2


class BatchNorm3d(_BatchNorm):
    """`BatchNorm1d` for `(N, C, D, H, W)`."""

    _dims = 3


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each example of `(N, C, L)` or `(C, L)`."""

    _dims = 1


class InstanceNorm2d(_InstanceNorm):
    """`InstanceNorm1d` for `(N, C, H, W)` or `(C, H, W)`."""

    _dims = 2


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm1d` for `(N, C, D, H, W)` or `(C, D, H, W)`."""

    _dims = 3
