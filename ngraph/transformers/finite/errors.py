"""The error of `check_finite`."""

from typing import Any

from ngraph.graph.op import Op


class NotFiniteError(FloatingPointError, ValueError):
    """A step with `check_finite` met NaN or an infinity. It began in `op`, at `coordinates`."""

    op: Op | None = None
    coordinates: dict[Any, int] | None = None
