"""The derivatives of a scan: the scan itself keeps residuals, and a linear scan reads them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ngraph.op_graph.batching import batched
from ngraph.op_graph.bodies import PARAMETER, RESULT, Body, enclose, is_known, parameter, result
from ngraph.op_graph.contraction import DOT
from ngraph.op_graph.control.hoisting import VIEWS
from ngraph.op_graph.control.linearize import (
    backward_of,
    derivative_parameter,
    error_or_refusal,
    or_zeros,
    with_errors,
    with_tangents,
)
from ngraph.op_graph.control.scan import scanned
from ngraph.op_graph.convolution import CONVOLUTION
from ngraph.op_graph.derivatives import push_forward, zero_derivative
from ngraph.op_graph.elementwise import widened
from ngraph.op_graph.indexing import is_sparse
from ngraph.op_graph.op import Op, Tangents, ancestors
from ngraph.op_graph.reductions import SUM, fold
from ngraph.op_graph.rows import summands
from ngraph.op_graph.rules import total
from ngraph.util.walk import postorder


class _Primal:
    """The values of a scan's body, seen from outside."""

    def __init__(self, op: Op) -> None:
        self.op, self.steps, self.carries = op, op.params["steps"], op.params["carries"]
        self.body: Body = op.params["bodies"][0]
        self.first_constant = self.carries + op.params["xs"]
        self._given = dict(zip(self.body.parameters[self.carries :], op.inputs[self.carries :]))
        self._ops = {*ancestors(self.body.outputs), *self.body.parameters}
        self._stacked = {y: n for n, y in enumerate(self.body.outputs) if n >= self.carries}

    def has(self, x: Op) -> bool:
        return (x.inputs[0] if x.kind is RESULT else x) in self._ops

    def value(self, x: Op) -> Op:
        """`x` in all steps, or just once if it is a constant."""
        if x in self._given:
            return self._given[x]
        if x not in self._stacked:
            self._stacked[x] = len(self.body.outputs)
            self.body.outputs.append(x)
        return result(self.op, self._stacked[x])

    def linear_scan(
        self, init: Mapping[Op, Op], given: Mapping[Op, Op], outputs: Sequence[Op], reverse: bool
    ) -> list[Op]:
        """A scan of ops built on this body. `init` and `given` hold its new parameters' values."""
        body, used = enclose(
            list(init),
            outputs,
            lambda x: x.kind in VIEWS or is_known(x) or not (x.kind is PARAMETER or self.has(x)),
        )
        values = [given[x] if x in given else self.value(x) for x in used]
        pairs = sorted(
            zip(body.parameters[len(init) :], values), key=lambda p: self.steps not in p[1].axes
        )
        body.parameters[len(init) :] = [own for own, _ in pairs]
        inputs = [*init.values(), *(value for _, value in pairs)]
        xs = sum(self.steps in value.axes for value in values)
        return scanned(body, inputs, self.steps, len(init), xs, reverse)


def jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    primal = _Primal(op)
    body, carries = primal.body, primal.carries
    live = with_tangents(body, carries, [n for n, t in enumerate(tangents) if t is not None])
    own = {n: derivative_parameter(body.parameters[n]) for n in live}
    found = push_forward(body.outputs, {body.parameters[n]: own[n] for n in live})
    kept = [n for n, t in enumerate(found) if (n in own if n < carries else t is not None)]
    values = {n: or_zeros(tangents[n], op.inputs[n]) for n in live}
    results = primal.linear_scan(
        {own[n]: values[n] for n in live if n < carries},
        {own[n]: values[n] for n in live if n >= carries},
        [or_zeros(found[n], body.outputs[n]) for n in kept],
        op.params["reverse"],
    )
    return dict(zip(kept, results))


def _is_deferred(term: Op) -> bool:
    """Whether a term of a constant's gradient is better made for all steps at once, afterwards."""
    return term.kind in (DOT, CONVOLUTION) or is_sparse(term)


def _under_views(ops: Sequence[Op]) -> list[Op]:
    reached = postorder(ops, lambda x: x.inputs if x.kind in VIEWS else ())
    return [x for x in reached if x.kind not in VIEWS and not is_known(x)]


def _over_all_steps(term: Op, stacked: Mapping[Op, Op], primal: _Primal) -> Op:
    """A product, or a scatter, that also sums over the steps."""
    *base, x, y = batched(term.inputs, stacked, primal.steps)
    alone = (x.axes | y.axes).find_by_name(primal.steps.name) - (x.axes & y.axes)
    return term.rebuilt([*base, fold(SUM, x, x.axes & alone), fold(SUM, y, y.axes & alone)])


def vjp(op: Op, errors: Mapping[int, Op]) -> list[Any]:
    primal = _Primal(op)
    body, carries = primal.body, primal.carries
    live = with_errors(body, carries, errors)
    own = {n: derivative_parameter(body.outputs[n]) for n in live}
    backward = backward_of(body.outputs, own)
    found: list[Any] = [
        None if n < carries else error_or_refusal(backward, x)
        for n, x in enumerate(body.parameters)
    ]
    given = {own[n]: errors[n] for n in live if n >= carries}

    # The outputs of the linear scan, each with the position of the input whose error it is.
    init: dict[Op, Op] = {}
    outputs: list[tuple[int, Op]] = []
    for n in filter(own.__contains__, range(carries)):
        init[own[n]] = or_zeros(errors.get(n), op.inputs[n])
        outputs.append((n, or_zeros(backward.error_of(body.parameters[n]), own[n])))
    deferred: list[tuple[int, Op]] = []
    for n in range(primal.first_constant, len(found)):
        if isinstance(found[n], Op):
            terms, found[n] = summands(found[n]), None
            deferred += [(n, term) for term in terms if _is_deferred(term)]
            if rest := [widened(term) for term in terms if not _is_deferred(term)]:
                zeros = widened(zero_derivative(op.inputs[n]))
                so_far = parameter(zeros)
                init[so_far] = zeros
                outputs.append((n, sum(rest, so_far).astype(zeros.dtype)))
    xs = range(carries, primal.first_constant)
    outputs += [(n, found[n]) for n in xs if isinstance(found[n], Op)]

    operands = _under_views([x for _, term in deferred for x in term.inputs])
    kept = [x for x in operands if x not in given and not primal.has(x)]
    results = primal.linear_scan(
        init, given, [*(x for _, x in outputs), *kept], not op.params["reverse"]
    )
    for (n, _), error in zip(outputs, results):
        found[n] = error
    stacked = given | dict(zip(kept, results[len(outputs) :]))
    stacked |= {x: primal.value(x) for x in operands if x not in stacked}
    for n, term in deferred:
        found[n] = total([found[n], _over_all_steps(term, stacked, primal)])
    return found
