"""Natural gradient descent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.errors import value_error
from ngraph.krylov.trust_region import SOLVERS, trust_region_step
from ngraph.krylov.vectors import Vector
from ngraph.optim.fields import Flag, NonNegative, OptionalPositive
from ngraph.optim.hyper import AxisChoice, plus
from ngraph.optim.leaves import Leaf, Slots
from ngraph.optim.rule import full
from ngraph.optim.stepping import Call, Outcome
from ngraph.optim.wrappers import Wrapped, Wrapper
from ngraph.util import checks

_KINDS = "categorical", "logits", "bernoulli", "gaussian", "energy"


class Info(dict[str, Op]):
    """Ops by name, and as attributes."""

    def __getattr__(self, name: str) -> Op:
        if name not in self:
            raise AttributeError(f"info has no {name!r}; after a call it holds {list(self)}")
        return self[name]


def _preconditioner(name: str, value: Any) -> Any:
    return value if value is None or callable(value) else checks.one_of("jacobi")(name, value)


class NaturalGradient(Wrapper):
    """Gives `inner` the solution of `(F + damp * I) x = g` as the gradient (Amari, 1998).

    Call it as `opt(cost, output=y)`, where `F` is the `ng.fvp` of `y`. The functional style takes
    `matvec=`. With `max_kl`, `inner` gets the trust-region step. After a call, `info` holds the ops
    `flag`, `iterations`, `residual`, and the `cosine` between `g` and `x`.
    """

    inner: Wrapped
    kind: Annotated[str, checks.one_of(*_KINDS)] = "categorical"
    axis: AxisChoice = -1
    solver: Annotated[str, checks.one_of(*SOLVERS)] = "cg"
    damp: NonNegative = 1e-3
    rtol: NonNegative = 1e-6
    maxiter: Annotated[int | None, checks.optional(checks.count)] = 40
    precond: Annotated[Any, _preconditioner] = None
    warm_start: Flag = False
    max_kl: OptionalPositive = None

    _extras = ("output", "matvec")
    info = Info()

    def _validate(self) -> None:
        self._refuse_loss_scale("NaturalGradient needs true gradients", "put the LossScale outside")
        if self.inner._data_parallel is not None:
            problem = "NaturalGradient cannot hold a DataParallel, as its curvature is one rank's"
            raise value_error(problem, [], "use a first-order optimizer")

    def _slots(self, leaf: Leaf) -> Slots:
        return {"x": full(leaf.value)} if self._hyper["warm_start"] else {}

    def _system(self, call: Call, leaves: list[Leaf]) -> tuple[Callable[[Any], Any], Any]:
        """The product and the preconditioner, on lists like `leaves`."""
        hyper, precond = call.hyper, call.hyper["precond"]

        def on_lists(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def listed(v: list[Op]) -> list[Any]:
                given = dict(zip(leaves, v))
                tree = call.structure.build(given.get(x, full(x.value)) for x in call.leaves)
                found = call.structure.leaves_of(function(tree), "the product")
                return [y for x, y in zip(call.leaves, found) if x in given]

            return listed

        if "matvec" in call.overrides:
            if precond == "jacobi":
                problem = 'precond="jacobi" needs the diagonal, which `matvec` does not give'
                raise value_error(problem, [], "give a function as `precond`")
            return on_lists(call.overrides["matvec"]), precond and on_lists(precond)
        if "output" not in call.overrides or any(x.variable is None or x.suffix for x in leaves):
            fix = "call it as opt(cost, output=y), or give apply_gradient a `matvec`"
            raise value_error("NaturalGradient lacks the output of its variables", [], fix)
        fisher = call.overrides["output"], [leaf.variable for leaf in leaves]
        options = {"kind": hyper["kind"], "axis": hyper["axis"]}
        if precond == "jacobi":
            # With no damping, a parameter that the output ignores has a diagonal of 0.
            diagonal = [plus(hyper["damp"], x) for x in ng.fisher_diag(*fisher, **options)]
            return lambda v: ng.fvp(*fisher, v, **options), [ng.where(x, x, 1) for x in diagonal]
        return lambda v: ng.fvp(*fisher, v, **options), precond and on_lists(precond)

    def _step(self, call: Call) -> Outcome:
        hyper = call.hyper
        leaves = [leaf for leaf in call.leaves if leaf.gradient is not None]
        matvec, precond = self._system(call, leaves)
        gradients = [leaf.dense_gradient for leaf in leaves]
        options = {name: hyper[name] for name in ("damp", "rtol", "maxiter")}
        options |= {
            "precond": precond,
            "x0": [x.slots["x"] for x in leaves] if hyper["warm_start"] else None,
        }
        if hyper["max_kl"] is None:
            solve = SOLVERS[hyper["solver"]](matvec, gradients, **options)
            step = solve.x
        else:
            step, _, solve = trust_region_step(
                matvec, gradients, max_kl=hyper["max_kl"], solver=hyper["solver"], **options
            )
        g, x = Vector(gradients), Vector(solve.x)
        lengths = g.norm() * x.norm()
        cosine = ng.where(lengths, g.dot(x) / lengths, 0)
        self.info = Info(
            flag=solve.flag, iterations=solve.iterations, residual=solve.residual, cosine=cosine
        )
        solved = dict(zip(leaves, step))
        values, inner = self._inner_step(
            call, (replace(x, gradient=solved.get(x)) for x in call.leaves)
        )
        slots = {leaf.path: {"x": x} for leaf, x in zip(leaves, solve.x) if leaf.slots}
        return Outcome(values, slots, (inner,))
