"""Layers that normalise their input, or drop some of it."""

from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.weights import floats, new_weight, shifted, suited
from ngraph.graph.errors import axes_error, value_error
from ngraph.ops.elementwise.base import widened
from ngraph.ops.nn import normalization
from ngraph.ops.random import UNIFORM, draw
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT32


def _moments(x: Op, over: Axes, across_ranks: bool) -> tuple[Op, Op]:
    if not across_ranks:
        return ng.mean(x, over=over), ng.variance(x, over=over)
    # Under a launcher this import starts MPI, which other users of layers may not want.
    from ngraph.distributed import allreduce

    return normalization.joint_moments(x, over, allreduce)[:2]


class BatchNorm(Layer):
    """`gamma * (x - mean) / sqrt(variance + eps) + beta`, for each channel or else each feature.

    Training uses the batch's statistics, and averages them into `gmean` and `gvar` with the decay
    `rho`. Inference uses those averages. With `across_ranks`, the batch is that of all the ranks
    of a distributed job.
    """

    _fixed = ("init_gamma", "init_beta")

    def __init__(
        self,
        rho: float = 0.9,
        eps: float = 1e-3,
        init_gamma: Any = 1.0,
        init_beta: Any = 0.0,
        name: str | None = None,
        across_ranks: bool = False,
    ) -> None:
        super().__init__(name)
        self.across_ranks = checks.flag("BatchNorm's across_ranks", across_ranks)
        self.eps, self.init_gamma, self.init_beta = eps, init_gamma, init_beta
        self.gamma: Any = None
        self.beta: Any = None
        self.gmean: Any = None
        self.gvar: Any = None
        # A number until the first call.
        self.rho: Any = checks.fraction("BatchNorm's rho", rho)

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        given = floats(in_obj)
        x = widened(given)
        if channel := x.axes.channel_axis():
            over = x.axes - channel
        else:
            over = x.axes.find_by_name("REC") + x.axes.find_by_name("N")
        kept = x.axes - over
        if self.gamma is None:
            self.gamma = new_weight("gamma", kept, self.init_gamma, x)
            self.beta = new_weight("beta", kept, self.init_beta, x, "bias")
            self.gmean = ng.persistent_tensor(kept, x.dtype, 0, name="gmean")
            self.gvar = ng.persistent_tensor(kept, x.dtype, 1, name="gvar")
            self.gmean._is_trained = self.gvar._is_trained = True
            self.rho = ng.persistent_tensor((), x.dtype, self.rho, name="rho")

        def normalized(mean: Op, variance: Op) -> Op:
            gamma, beta = suited(self.gamma, x), suited(self.beta, x)
            if self.inference_mode or self.across_ranks:
                y = normalization.batch_norm(x, mean, variance, gamma, beta, self.eps)
            else:
                y = normalization.to_unit_size(x, over, self.eps, centres=True)
                y = normalization.affine(y, gamma, beta)
            return ng.axes_with_order(ng.cast(y, given.dtype), kept + over)

        if self.inference_mode:
            return normalized(self.gmean, self.gvar)
        if not over:
            problem = "there is no batch to take statistics over"
            raise axes_error(problem, [x], "name the batch axis 'N', or use LayerNorm")
        mean, variance = _moments(x, over, self.across_ranks)
        averages = [
            ng.assign(old, self.rho * old + (1 - self.rho) * new)
            for old, new in [(self.gmean, mean), (self.gvar, variance)]
        ]
        return ng.sequential([*averages, normalized(mean, variance)])

    @SubGraph.scope_op_creation
    def set_tuning_iteration(self, batch_index: Any) -> Op:
        """An op that sets `rho` so that this batch, counted from 0, weighs as each earlier one."""
        if self.gamma is None:
            raise value_error(f"{self.name} has no `rho` yet", [], "call the layer first")
        return ng.assign(self.rho, batch_index / (batch_index + 1.0))


def batch_norm_for(batch_norm: Any, bias_init: Any = None) -> BatchNorm | None:
    """The layer that a `batch_norm` argument stands for."""
    if not batch_norm:
        return None
    if bias_init is not None:
        fix = "leave it out, or give BatchNorm(init_beta=...)"
        raise value_error("batch_norm would cancel the bias of bias_init", [], fix)
    return batch_norm if isinstance(batch_norm, BatchNorm) else BatchNorm()


class LayerNorm(Layer):
    """`gamma * (x - mean) / sqrt(variance + eps) + beta`, with statistics over the features."""

    def __init__(self, eps: float = 1e-5, name: str | None = None) -> None:
        super().__init__(name)
        self.eps = checks.non_negative("LayerNorm's eps", eps)
        self.gamma: Any = None
        self.beta: Any = None

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        x = floats(in_obj)
        features: Axes = x.axes.feature_axes()
        if self.gamma is None:
            self.gamma = new_weight("gamma", features, 1, x)
            self.beta = new_weight("beta", features, 0, x, "bias")
        return shifted(suited(self.gamma, x) * ng.layer_norm(x, features, self.eps), self.beta)


class Dropout(Layer):
    """Training multiplies by `mask`, which the batch shares. Inference multiplies by `keep`.

    For a mask of each example's own, and no change at inference, use `ng.dropout`.
    """

    _has_storage = False
    _uncopied = ("mask",)

    def __init__(self, keep: Any = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self.keep = keep if isinstance(keep, Op) else checks.fraction("Dropout's keep", keep)
        self.mask: Op | None = None

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        x = floats(in_obj)
        if self.inference_mode:
            return ng.multiply(self.keep, x)
        self.mask = draw(UNIFORM, x.axes.sample_axes(), FLOAT32, None) <= self.keep
        return ng.cast(self.mask, x.dtype) * x
