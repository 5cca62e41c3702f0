"""Finding the states that a dynamical system does not leave (Sussillo and Barak, 2013)."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph import optim
from ngraph.core import Op
from ngraph.graph.storage import as_array
from ngraph.tracing.agreement import matched
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT32, FLOAT64, Array, convert, is_float


@dataclasses.dataclass(frozen=True, eq=False)
class FixedPoints:
    """`points` with their `losses` and their rows `ids` in the candidates.

    `history` is the mean loss of each step.
    """

    points: Array
    losses: Array
    ids: Array
    history: Array
    _jacobians: Callable[[Array], Array] = dataclasses.field(repr=False)

    def __len__(self) -> int:
        return len(self.points)

    def _only(self, kept: Any) -> FixedPoints:
        rows = {name: getattr(self, name)[kept] for name in ("points", "losses", "ids")}
        return dataclasses.replace(self, **rows)

    def filter_loss(self, tolerance: float = 1e-5) -> FixedPoints:
        """Those whose loss is below `tolerance`."""
        return self._only(self.losses < checks.non_negative("tolerance", tolerance))

    def keep_unique(self, tolerance: float = 0.025) -> FixedPoints:
        """Without each point that is within `tolerance` of an earlier one that is kept."""
        checks.non_negative("tolerance", tolerance)
        kept: list[int] = []
        for n, point in enumerate(points := self.points.astype(FLOAT64)):
            squares = np.square(points[kept] - point).sum(axis=tuple(range(1, points.ndim)))
            if not (np.sqrt(squares) <= tolerance).any():
                kept.append(n)
        return self._only(np.array(kept, int))

    def jacobians(self) -> Array:
        """The Jacobian of the function at each point."""
        return self._jacobians(self.points)


def find_fixed_points(
    f: Callable[[Any], Any],
    candidates: Any,
    kind: str = "discrete",
    optimizer: Any = None,
    tolerance: float = 1e-5,
    max_steps: int = 10000,
    check_every: int = 100,
    verbose: bool = False,
) -> FixedPoints:
    """Moves each row `h` of `candidates` to lower the mean of `(f(h) - h)**2`.

    If `kind` is "continuous", `f` is a rate of change, and the loss is the mean of `f(h)**2`. It
    stops at a multiple of `check_every` steps once the mean loss is below `tolerance`, or after
    `max_steps`. The default optimizer is `Adam(ExponentialDecay(0.2, 1, 0.9999))`.
    """
    if not callable(f):
        raise ValueError(f"f must be a function of one state, not {f!r}")
    checks.one_of("discrete", "continuous")("kind", kind)
    checks.non_negative("tolerance", tolerance)
    max_steps = checks.count("max_steps", max_steps)
    length = min(checks.positive_count("check_every", check_every), max_steps)
    if optimizer is None:
        optimizer = optim.Adam(optim.ExponentialDecay(0.2, 1, 0.9999))
    if not isinstance(optimizer, optim.Optimizer):
        raise ValueError(f"optimizer must be one from ngraph.optim, not {optimizer!r}")
    optimizer._refuse_loss_scale("the search does not scale its loss", "give the wrapped optimizer")
    names = candidates.axes[1:] if isinstance(candidates, Op) else None
    points = np.array(as_array(candidates.value if names is not None else candidates, "candidates"))
    if not points.ndim or not points.size:
        raise ValueError(f"candidates needs a state in each row, but has the shape {points.shape}")
    points = points if is_float(points.dtype) else convert(points, FLOAT32)

    def image(h: Op) -> Op:
        state = h if names is None else ng.cast_axes(h, names)
        return ng.positional(matched(f(state), state, "the result of f"))

    losses = ng.vmap(lambda h: ng.mean(ng.square(image(h) - h if kind == "discrete" else image(h))))
    gradient = ng.grad(lambda hs: losses(hs).mean(), return_value=True)

    @ng.jit
    def some_steps(points: Op, state: Any, wanted: Op) -> Any:
        def step(carry: tuple[Op, Any], n: Op) -> tuple[Any, Op]:
            slope, loss = gradient(carry[0])
            moved = ng.cond(
                n < wanted, lambda: optimizer.apply_gradient(*carry, slope), lambda: carry
            )
            return moved, loss

        (points, state), history = ng.scan(step, (points, state), ng.arange(length))
        return points, state, history, losses(points)

    state, done, parts = optimizer.init_state(points), 0, []
    while True:
        wanted = min(length, max_steps - done)
        points, state, history, last = some_steps(points, state, wanted)
        parts.append(history[:wanted])
        done += wanted
        if verbose and wanted:
            print(f"step {done}: mean loss {float(parts[-1][-1]):.3g}")
        if done == max_steps or parts[-1][-1] < tolerance:
            break
    transformer, compiled = ng.default_transformer(), ng.jit(ng.vmap(ng.jacobian(image)))

    def jacobians(points: Array) -> Array:
        with transformer.as_default():
            result: Array = compiled(points)
        return result

    return FixedPoints(points, last, np.arange(len(points)), np.concatenate(parts), jacobians)
