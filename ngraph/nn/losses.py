"""Losses as layers."""

from typing import Any

import ngraph.nn.functions.losses as F
from ngraph.nn.stateless import Stateless

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "SmoothL1Loss",
]


class _Loss(Stateless):
    def __post_init__(self) -> None:
        for name in ("weight", "pos_weight"):
            if name in self._settings:
                self.register_buffer(name, getattr(self, name))

    def forward(self, input: Any, target: Any) -> Any:  # type: ignore[override]
        """The loss of `input` for `target`."""
        return self._applied(input, target)


class CrossEntropyLoss(_Loss, function=F.cross_entropy):
    """The cross entropy of logits `(batch, classes, ...)` with labels, or with probabilities.

    With named axes, the classes are along the axis that the labels lack.
    """

    weight: Any = None
    size_average: None = None
    ignore_index: int = -100
    reduce: None = None
    reduction: str = "mean"
    label_smoothing: float = 0.0


class NLLLoss(_Loss, function=F.nll_loss):
    """Minus the log-probabilities `(batch, classes, ...)` at the labels."""

    weight: Any = None
    size_average: None = None
    ignore_index: int = -100
    reduce: None = None
    reduction: str = "mean"


class MSELoss(_Loss, function=F.mse_loss):
    """The squared difference."""

    size_average: None = None
    reduce: None = None
    reduction: str = "mean"


class L1Loss(_Loss, function=F.l1_loss):
    """The absolute difference."""

    size_average: None = None
    reduce: None = None
    reduction: str = "mean"


class SmoothL1Loss(_Loss, function=F.smooth_l1_loss):
    """`HuberLoss` with a delta of `beta`, over `beta`."""

    size_average: None = None
    reduce: None = None
    reduction: str = "mean"
    beta: float = 1.0


class HuberLoss(_Loss, function=F.huber_loss):
    """Half the squared difference up to `delta`, and linear beyond."""

    reduction: str = "mean"
    delta: float = 1.0


class BCELoss(_Loss, function=F.binary_cross_entropy):
    """The cross entropy of probabilities, with logarithms of at least -100."""

    weight: Any = None
    size_average: None = None
    reduce: None = None
    reduction: str = "mean"


class BCEWithLogitsLoss(_Loss, function=F.binary_cross_entropy_with_logits):
    """`BCELoss` of `sigmoid(input)`. `pos_weight` scales the positive term."""

    weight: Any = None
    size_average: None = None
    reduce: None = None
    reduction: str = "mean"
    pos_weight: Any = None


class KLDivLoss(_Loss, function=F.kl_div):
    """`target * (log(target) - input)`. Only the reduction "batchmean" gives the divergence."""

    size_average: None = None
    reduce: None = None
    reduction: str = "mean"
    log_target: bool = False
