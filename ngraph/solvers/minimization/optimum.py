"""The derivatives of a minimum, which follow from its gradient being zero."""

import dataclasses

import numpy as np

import ngraph.core as ng
from ngraph.autodiff.control.methods import Changes, Gradients, Method, available, pulled, pushed
from ngraph.autodiff.derivatives import or_zeros
from ngraph.core import Op
from ngraph.graph.bodies import Body
from ngraph.krylov.conjugate_gradient import cg
from ngraph.krylov.vectors import scalar
from ngraph.ops.elementwise.base import chain
from ngraph.solvers.functions import spoiled

SMALL_GRADIENT, AT_PRECISION, OUT_OF_ITERATIONS, SEARCH_FAILED, NOT_FINITE = range(5)

# Rounding makes `cg` take several times as many steps as there are unknowns.
_STEPS_PER_UNKNOWN = 50


@dataclasses.dataclass(frozen=True, eq=False)
class Optimum(Method):
    """`objective` maps the parts of `x` and constants to those of the gradient, and the value.

    The inputs are the objective's, then settings. The outputs are `x`, the value, a flag, and more.
    """

    objective: Body

    @property
    def count(self) -> int:
        return len(self.objective.outputs) - 1

    @property
    def eps(self) -> float:
        return max(float(np.finfo(y.dtype).eps) for y in self.objective.outputs)

    def _arguments(self, inputs: list[Op], outputs: list[Op]) -> list[Op]:
        return outputs[: self.count] + inputs[self.count : len(self.objective.parameters)]

    def _newton_step(self, arguments: list[Op], gradient: Changes) -> dict[int, Op]:
        """`-gradient` over the Hessian, or NaN if that cannot be had."""
        x = arguments[: self.count]

        def hessian_times(v: list[Op]) -> list[Op]:
            found = pulled(self.objective.applied, arguments, dict(enumerate(v)))
            return [or_zeros(available(found.get(n)), part) for n, part in enumerate(x)]

        size = sum(scalar(ng.tensor_size(part, out_axes=())) for part in x)
        side = [-or_zeros(gradient.get(n), part) for n, part in enumerate(x)]
        found = cg(hessian_times, side, rtol=self.eps**0.85, maxiter=_STEPS_PER_UNKNOWN * size)
        return {n: spoiled(step, ng.logical_not(found.converged)) for n, step in enumerate(found.x)}

    def _if_converged(self, outputs: list[Op], changes: Changes) -> dict[int, Op]:
        factor = ng.where(outputs[self.count + 1] <= AT_PRECISION, 1.0, float("nan"))
        return {n: chain(change, factor) for n, change in changes.items()}

    def jvp(self, inputs: list[Op], outputs: list[Op], tangents: Changes) -> Changes:
        arguments = self._arguments(inputs, outputs)
        given = {n: t for n, t in tangents.items() if self.count <= n < len(arguments)}
        found = dict(pushed(self.objective.applied, arguments, given))
        if any(n < self.count for n in found):
            found |= self._newton_step(arguments, found)
        return self._if_converged(outputs, found)

    def vjp(self, inputs: list[Op], outputs: list[Op], cotangents: Changes) -> Gradients:
        arguments = self._arguments(inputs, outputs)
        seeds = {n: cotangent for n, cotangent in cotangents.items() if n <= self.count}
        if any(n < self.count for n in seeds):
            seeds |= self._newton_step(arguments, seeds)
        found = pulled(self.objective.applied, arguments, self._if_converged(outputs, seeds))
        return {n: gradient for n, gradient in found.items() if n >= self.count}
