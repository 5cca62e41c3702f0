"""How layers take their input, and make and apply their weights."""

from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.frontends.neon.axis import is_shadow_axis, shadows, unshadowed
from ngraph.graph.axes import AxesLike
from ngraph.graph.errors import axes_error
from ngraph.ops.elementwise.base import to_float
from ngraph.util.dtypes import computed_in

LABELS = {"weight": "weight", "bias": "bias"}


def named(x: Any) -> Op:
    """`x`, checked to be an op with named axes."""
    if isinstance(x, Op) and not (x.is_positional and x.axes):
        return x
    given = "a positional op" if isinstance(x, Op) else f"a {type(x).__name__}"
    fix = "name the axes with ng.tensor(x, axes), or with the `axes` of ng.jit"
    raise axes_error(f"a layer takes an op with named axes, not {given}", [], fix)


def floats(x: Any) -> Op:
    return to_float(named(x))


def new_weight(name: str, axes: AxesLike, init: Any, x: Op, label: str = "weight") -> Op:
    """A variable for the input `x`. That of a 16-bit input is float32, so that steps add up."""
    metadata = {"label": LABELS[label]}
    return ng.variable(axes, computed_in(x.dtype), init, name=name, metadata=metadata)


def new_matrix(name: str, outputs: AxesLike, init: Any, x: Op, inputs: Axes | None = None) -> Op:
    """A weight that maps `inputs`, by default the features of `x`, to `outputs`."""
    inputs = x.axes.feature_axes() if inputs is None else inputs
    return new_weight(name, shadows(outputs) + inputs, init, x)


def suited(weight: Op, x: Op) -> Op:
    """`weight` in the dtype of `x`, which must have the axes that it was made for."""
    if lacking := Axes(a for a in weight.axes - x.axes if not is_shadow_axis(a)):
        problem = f"the input lacks the axes {lacking}, which {weight.name} was made for"
        fix = "give it the axes of the layer's first input, as with ng.cast_axes"
        raise axes_error(problem, {"input": x, "weight": weight}, fix)
    return ng.cast(weight, x.dtype)


def projected(matrix: Op, x: Op) -> Op:
    """The product, over the outputs of `matrix` and then the axes that `x` keeps."""
    return unshadowed(ng.dot(suited(matrix, x), x))


def shifted(x: Op, bias: Op) -> Op:
    return x + suited(bias, x)
