"""PyTorch's initialisers. Each sets a variable in place, with draws that `np.random.seed` fixes."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from ngraph.graph.errors import explain
from ngraph.graph.storage import AssignableTensorOp, is_state
from ngraph.transformers.variables import restart
from ngraph.util import checks

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ["linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))]
_GAINS = dict.fromkeys([*_LINEAR, "sigmoid"], 1.0) | {"tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}


def generator() -> np.random.Generator:
    """Seeded from `np.random`, whose own normal draws take three times as long."""
    return np.random.default_rng(np.random.randint(2**63, dtype=np.int64))


def _shape(tensor: Any, least_axes: int = 0) -> tuple[int, ...]:
    if not is_state(tensor):
        problem = f"an initialiser sets a variable or a buffer, not this {type(tensor).__name__}"
        raise TypeError(explain(problem, [], "give a whole one, such as `layer.weight`"))
    if tensor.ndim < least_axes:
        raise ValueError(f"this initialiser needs {least_axes} axes or more, not {tensor.shape}")
    return tuple(tensor.shape)


def _fans(tensor: Any) -> dict[str, int]:
    outputs, inputs, *taps = _shape(tensor, 2)
    # An empty tensor has nothing to scale.
    return {"fan_in": inputs * math.prod(taps) or 1, "fan_out": outputs * math.prod(taps) or 1}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through this function. `param` is a leaky ReLU's slope."""
    if checks.one_of(*_GAINS, "leaky_relu")("nonlinearity", nonlinearity) in _GAINS:
        return _GAINS[nonlinearity]
    return math.sqrt(2 / (1 + (0.01 if param is None else checks.finite("param", param)) ** 2))


def constant_(tensor: Any, val: float) -> AssignableTensorOp:
    """`val` everywhere."""
    return restart(tensor, np.broadcast_to(val, _shape(tensor)))


def zeros_(tensor: Any) -> AssignableTensorOp:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Any) -> AssignableTensorOp:
    """Ones."""
    return constant_(tensor, 1)


def eye_(tensor: Any) -> AssignableTensorOp:
    """A matrix with ones on its diagonal."""
    if len(shape := _shape(tensor)) != 2:
        raise ValueError(f"eye_ sets a matrix, not a tensor of shape {shape}")
    return restart(tensor, np.eye(shape[0], shape[1]))


def uniform_(tensor: Any, a: float = 0.0, b: float = 1.0) -> AssignableTensorOp:
    """Uniform draws from `a` to `b`."""
    if not a <= b:
        raise ValueError(f"uniform_ needs a <= b, not a={a} and b={b}")
    return restart(tensor, generator().uniform(a, b, _shape(tensor)))


def normal_(tensor: Any, mean: float = 0.0, std: float = 1.0) -> AssignableTensorOp:
    """Normal draws."""
    return restart(
        tensor, generator().normal(mean, checks.non_negative("std", std), _shape(tensor))
    )


def trunc_normal_(
    tensor: Any, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> AssignableTensorOp:
    """Normal draws that lie from `a` to `b`. The bounds are values, not multiples of `std`."""
    shape, normal = _shape(tensor), NormalDist(mean, checks.positive("std", std))
    low, high = normal.cdf(a), normal.cdf(b)
    if not low < high:
        raise ValueError(f"draws with mean={mean} and std={std} never lie from a={a} to b={b}")
    # Drawing is far faster than inverting the distribution, so that only replaces the outliers.
    values = generator().normal(mean, std, shape)
    is_outside = (values < a) | (values > b)
    levels = (
        generator().uniform(low, high, is_outside.sum()).clip(math.ulp(0), math.nextafter(1, 0))
    )
    values[is_outside] = np.clip([normal.inv_cdf(level) for level in levels], a, b)
    return restart(tensor, values)


def _uniform_with_std(tensor: Any, std: float) -> AssignableTensorOp:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def _xavier_std(tensor: Any, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def xavier_uniform_(tensor: Any, gain: float = 1.0) -> AssignableTensorOp:
    """Uniform draws with the variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Any, gain: float = 1.0) -> AssignableTensorOp:
    """Normal draws with the variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def _kaiming_std(tensor: Any, a: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(tensor)[checks.one_of("fan_in", "fan_out")("mode", mode)]
    return calculate_gain(nonlinearity, a) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: Any, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> AssignableTensorOp:
    """Uniform draws with the variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Any, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> AssignableTensorOp:
    """Normal draws with the variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Any, gain: float = 1) -> AssignableTensorOp:
    """`gain` times random orthonormal rows, or columns if those are fewer. Later axes are one."""
    shape = _shape(tensor, 2)
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(generator().normal(size=(max(rows, columns), min(rows, columns))))
    # With these signs, all orthogonal matrices are equally likely.
    q *= np.sign(np.diag(r))
    return restart(tensor, gain * (q.T if rows < columns else q).reshape(shape))


def by_fan_in(weight: Any, bias: Any) -> None:
    """How linear and convolutional layers start: uniform within `1 / sqrt(fan_in)`."""
    bound = _fans(weight)["fan_in"] ** -0.5
    for tensor in (weight, bias):
        if tensor is not None:
            uniform_(tensor, -bound, bound)
