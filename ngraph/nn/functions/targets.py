"""How a loss matches its target and weights with its input, and reduces its terms."""

from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error, require_real
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.nn.layout import BATCH, CHANNELS
from ngraph.nn.module import refuse
from ngraph.ops.alignment import aligned, numbered_like, opened
from ngraph.ops.elementwise.base import refuse_mixing, to_float, widened
from ngraph.ops.nn import criteria
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.reductions.statistics import count
from ngraph.ops.views import regroup
from ngraph.util import checks
from ngraph.util.dtypes import is_integer


def check_reduction(loss: str, reduction: str, size_average: Any, reduce: Any) -> None:
    refuse(loss, size_average=(size_average, None), reduce=(reduce, None))
    extra = ["batchmean"] if loss == "KLDivLoss" else []
    checks.one_of("mean", "sum", "none", *extra)(f"{loss}'s reduction", reduction)


class Operands:
    """A loss's input as `x`, widened and on named or internal axes, and what must fit it."""

    def __init__(
        self, loss: str, input: Any, target: Any, reduction: str, *deprecated: Any
    ) -> None:
        check_reduction(loss, reduction, *deprecated)
        self.loss, self.reduction = loss, reduction
        self.input, self.given = to_float(input), operand(target)
        require_real(loss, self.input, self.given)
        refuse_mixing(f"apply {loss}", [self.input, self.given])
        self.x = widened(opened(self.input) if self.input.is_positional else self.input)

    def error(self, problem: str, fix: str) -> Exception:
        return axes_error(
            f"{self.loss} {problem}", {"input": self.input, "target": self.given}, fix
        )

    def fits(self, axes: Axes) -> bool:
        if self.input.is_positional:
            return self.given.ndim == len(axes) and self.given.axes.lengths == axes.lengths
        return self.given.axes.is_equal_set(axes)

    def on(self, axes: Axes) -> Op:
        """The target, which `fits` these axes."""
        return (ng.cast_axes if self.input.is_positional else ng.broadcast)(self.given, axes)

    @property
    def target(self) -> Op:
        """The target, with one number for each of the input's."""
        if not self.fits(self.x.axes):
            fix = "reshape one of them, as broadcasting would compare the wrong pairs"
            raise self.error("needs a target with the axes of its input", fix)
        return ng.cast(self.on(self.x.axes), self.x.dtype)

    @property
    def classes(self) -> Axis:
        axes = self.x.axes
        if self.input.is_positional and axes:
            return axes[min(len(axes) - 1, 1)]
        found = axes - self.given.axes or [a for a in axes if a.name == CHANNELS]
        if len(found := found or axes.feature_axes()) != 1:
            fix = "give labels that lack just that axis, or name it `C`"
            raise self.error("cannot tell which axis has the classes", fix)
        return found[0]

    def factor(self, name: str, weight: Any, along: Axis | None = None) -> Op | None:
        """`weight` for each position `along` an axis, or else broadcast as in NumPy."""
        if weight is None:
            return None
        w, verb = ng.cast(operand(weight), self.x.dtype), f"apply {self.loss}'s {name}"
        if along is None and w.size == 1:
            return regroup(w, w.axes, ())
        if along is None and self.input.is_positional:
            return aligned(verb, w, self.x.axes)
        if along is None and not w.is_positional and w.axes.is_sub_set(self.x.axes):
            return w
        along = self.classes if along is None else along
        if w.ndim != 1 or along.length not in (None, w.size):
            fix = f"give a vector with one number for each of the {along.length} classes"
            raise axes_error(f"cannot {verb}", {"input": self.input, name: w}, fix)
        return ng.cast_axes(w, [along])

    def reduced(self, terms: Op, scale: Op | None = None, shares: Op | None = None) -> Op:
        """The result from `terms * scale`. A mean divides by the sum of `shares`, if given."""
        y = ng.broadcast(terms if scale is None else terms * scale, self.x.axes & terms.axes)
        if self.reduction != "none":
            axes, y = y.axes, reduce_over(SUM, y, y.axes)
            if self.reduction == "batchmean":
                y = y / count(Axes(a for a in axes if a.name == BATCH) or axes[:1], y.dtype)
            elif self.reduction == "mean" and shares is None:
                y = y / count(axes, y.dtype)
            elif self.reduction == "mean":
                y = y / reduce_over(SUM, ng.broadcast(shares, axes), axes)
        return numbered_like(ng.cast(y, self.input.dtype), self.input)

    def by_labels(self, log_p: Op, weight: Any, ignore_index: int, smoothing: float) -> Op:
        classes, ignored = self.classes, checks.integer("ignore_index", ignore_index)
        if not self.fits(self.x.axes - classes):
            fix = "give logits of (batch, classes, ...) and labels of (batch, ...)"
            raise self.error("needs one label for each row of classes", fix)
        # Placeholders with named axes are float32 unless told otherwise.
        if self.input.is_positional and not is_integer(self.given.dtype):
            raise self.error("needs integer labels", "cast them to int64")
        labels, w = self.on(self.x.axes - classes), self.factor("weight", weight, classes)
        terms, shares = criteria.label_losses(
            self.loss, log_p, classes, labels, w, ignored, smoothing
        )
        return self.reduced(terms, shares=shares)
