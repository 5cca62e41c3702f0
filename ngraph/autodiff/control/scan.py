"""The loop over an axis.

Inputs are carries, then `xs`, which have the axis `steps` first, then constants. Results are the
carries, then the other outputs of the body, stacked along `steps`. For a derivative, the scan
itself keeps residuals, and a linear scan reads them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ngraph import ir
from ngraph.autodiff.batching import arranged_like, batched, batched_body, leading
from ngraph.autodiff.control import linearize
from ngraph.autodiff.control.hoisting import VIEWS, without_invariants
from ngraph.autodiff.derivatives import or_zeros, push_forward, zero_derivative
from ngraph.graph import bodies
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.bodies import PARAMETER, RESULT, Body, is_known, parameter
from ngraph.graph.errors import agreed
from ngraph.graph.op import Kind, Op, Tangents, ancestors, next_serial
from ngraph.graph.rules import shape_of
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import widened
from ngraph.ops.indexing.gather import CHECKED, is_sparse
from ngraph.ops.indexing.rows import summands
from ngraph.ops.linalg.contraction import DOT
from ngraph.ops.nn.convolution import CONVOLUTION
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.rules import total
from ngraph.ops.views import broadcast
from ngraph.util.walk import postorder


def _lower(op: Op, *inputs: Node) -> list[Node]:
    [body], carries, xs = op.params["bodies"], op.params["carries"], op.params["xs"]
    [length] = shape_of(op, Axes(op.params["steps"]))
    for x in op.inputs[carries : carries + xs]:
        agreed("scan", Axes(op.params["steps"]), [x])
    function = body.lowered()
    ends = function.inputs, function.outputs
    bodies.require_same_shapes("a carry", op.inputs[:carries], inputs, *ends)
    stacked = [((length, *y.shape), y.dtype) for y in function.outputs[carries:]]
    if not length:
        return [*inputs[:carries], *(build.full(0, *type_) for type_ in stacked)]
    types = (*((x.shape, x.dtype) for x in inputs[:carries]), *stacked)
    primitive = ir.Scan((function,), types, length, carries, xs, op.params["reverse"])
    return build.results(primitive, inputs)


def _batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    [body], carries = op.params["bodies"], op.params["carries"]
    body = batched_body(body, [axis in x.axes for x in inputs], axis, carries)
    return _scan_op(
        body, inputs, op.params["steps"], carries, op.params["xs"], op.params["reverse"]
    )


def _scan_op(
    body: Body, inputs: Sequence[Op], steps: Axis, carries: int, xs: int, reverse: bool
) -> Op:
    arranged = [
        broadcast(x, steps + own.axes if carries <= n < carries + xs else own.axes)
        for n, (x, own) in enumerate(zip(inputs, body.parameters, strict=True))
    ]
    body.outputs[:carries] = map(arranged_like, body.outputs[:carries], body.parameters)
    params = {"steps": steps, "carries": carries, "xs": xs, "reverse": reverse}
    return bodies.running(SCAN, arranged, [body], **params)


def _checks_of(body: Body, xs: Sequence[Op]) -> list[Op]:
    """Index checks of `xs` themselves. Made before the loop, they come before any write."""
    plain, checks = set(xs), []
    for op in ancestors(body.outputs):
        if op.kind in VIEWS and op.inputs[0] in plain:
            plain.add(op)
        elif op.kind is CHECKED and op.inputs[0] in plain:
            checks.append(op)
    return checks


def scanned(
    body: Body, inputs: Sequence[Op], steps: Axis, carries: int, xs: int, reverse: bool = False
) -> list[Op]:
    """The results of a scan, with all that does not depend on the step moved out of it."""
    count = carries + xs
    slices = dict(zip(body.parameters[carries:count], inputs[carries:count]))
    checks = _checks_of(body, list(slices))
    body, constants = without_invariants(body, [*body.parameters[:count], *checks], inputs[count:])
    inputs = [*inputs[:count], *batched(checks, slices, steps), *constants]
    return bodies.results(_scan_op(body, inputs, steps, carries, xs + len(checks), reverse))


def loop(
    step: Callable[..., Sequence[Op]], init: Sequence[Op], xs: Sequence[Op], steps: Axis
) -> list[Op]:
    """A scan of `step(*carries, *xs)`, which has no effects and gives `[*carries, *ys]`."""
    start = next_serial()
    parameters = [*map(parameter, init), *(parameter(x, x.axes - steps) for x in xs)]
    body, captured = bodies.enclose(parameters, step(*parameters), bodies.made_since(start))
    return scanned(body, [*init, *xs, *captured], steps, len(init), len(xs))


def one_at_a_time(op: Op, inputs: list[Op], axis: Axis) -> Op:
    """Batches an op whose course depends on its inputs, so that no element runs another's steps."""

    def step(*parts: Op) -> list[Op]:
        remaining = iter(parts)
        given = [next(remaining) if axis in x.axes else x for x in inputs]
        return bodies.results(op.rebuilt(given))

    return loop(step, [], [leading(x, axis) for x in inputs if axis in x.axes], axis)[0].inputs[0]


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
        return bodies.result(self.op, self._stacked[x])

    def linear_scan(
        self, init: Mapping[Op, Op], given: Mapping[Op, Op], outputs: Sequence[Op], reverse: bool
    ) -> list[Op]:
        """A scan of ops built on this body. `init` and `given` hold its new parameters' values."""
        body, used = bodies.enclose(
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


def _jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    primal = _Primal(op)
    body, carries = primal.body, primal.carries
    live = linearize.with_tangents(body, carries, tangents)
    own = {n: linearize.derivative_parameter(body.parameters[n]) for n in live}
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
    return term.rebuilt(
        [*base, reduce_over(SUM, x, x.axes & alone), reduce_over(SUM, y, y.axes & alone)]
    )


def _vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    primal = _Primal(op)
    body, carries = primal.body, primal.carries
    live = linearize.with_cotangents(body, carries, cotangents)
    own = {n: linearize.derivative_parameter(body.outputs[n]) for n in live}
    backward = linearize.backward_of(body.outputs, own)
    found: list[Any] = [
        None if n < carries else linearize.cotangent_or_refusal(backward, x)
        for n, x in enumerate(body.parameters)
    ]
    given = {own[n]: cotangents[n] for n in live if n >= carries}

    # The outputs of the linear scan, each with the position of the input whose cotangent it is.
    init: dict[Op, Op] = {}
    outputs: list[tuple[int, Op]] = []
    for n in filter(own.__contains__, range(carries)):
        init[own[n]] = or_zeros(cotangents.get(n), op.inputs[n])
        outputs.append((n, or_zeros(backward.cotangent_of(body.parameters[n]), own[n])))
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
    for (n, _), cotangent in zip(outputs, results):
        found[n] = cotangent
    stacked = given | dict(zip(kept, results[len(outputs) :]))
    stacked |= {x: primal.value(x) for x in operands if x not in stacked}
    for n, term in deferred:
        found[n] = total([found[n], _over_all_steps(term, stacked, primal)])
    return found


SCAN = Kind("scan", _lower, _jvp, vjp=_vjp, batch=_batch, holds_complex=True)
