"""Adam."""

from collections.abc import Mapping
from typing import Any, ClassVar

import ngraph as ng
from ngraph import Op
from ngraph.optim.hyper import Check, LearningRate, below_one, flag, non_negative
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.rule import Hyper, Rule, Slot, Slots, Step, average, is_zero, plus, times


def _slots(hyper: Hyper) -> Mapping[str, Slot]:
    return dict.fromkeys(["m", "v", "v_max"] if hyper["amsgrad"] else ["m", "v"], Slot())


def _formula(parameter: Op, gradient: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
    hyper = step.hyper
    m = average(slots["m"], gradient, hyper["beta1"])
    v = average(slots["v"], ng.square(gradient), hyper["beta2"])
    new = {"m": m, "v": v}
    if hyper["amsgrad"]:
        v = new["v_max"] = ng.maximum(slots["v_max"], v)

    # Expanding the fraction by sqrt(v_bias) moves both corrections into scalars, which leaves one
    # root and one division for each element.
    m_bias, v_bias = (1 - ng.power(hyper[beta], step.n + 1) for beta in ("beta1", "beta2"))
    rate = hyper["learning_rate"] * step.clip_factor * ng.sqrt(v_bias) / m_bias
    eps, eps_root = hyper["eps"], hyper["eps_root"]
    if not hyper["fold_bias"]:
        eps = eps * ng.sqrt(v_bias)
        eps_root = eps_root if is_zero(eps_root) else eps_root * v_bias
    return times(rate, m) / plus(eps, ng.sqrt(plus(eps_root, v))), new


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). `t` counts updates from 1.

        m <- beta1 * m + (1 - beta1) * g
        v <- beta2 * v + (1 - beta2) * g**2
        p <- p - lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t) + eps_root) + eps)

    `fold_bias` adds `eps` and `eps_root` before `v` is corrected. `amsgrad` divides by the
    greatest `v` so far.
    """

    _rule = Rule(_formula, _slots, takes_clip_step=True)
    _keywords: ClassVar[Mapping[str, Check]] = {
        "beta1": below_one,
        "beta2": below_one,
        "eps": non_negative,
        "eps_root": non_negative,
        "amsgrad": flag,
        "fold_bias": flag,
    }

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        eps_root: float = 0.0,
        amsgrad: bool = False,
        fold_bias: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            beta1=beta1,
            beta2=beta2,
            eps=eps,
            eps_root=eps_root,
            amsgrad=amsgrad,
            fold_bias=fold_bias,
            **common,
        )
