"""If, Loop and Scan."""

from collections.abc import Sequence

import ngraph.core as ng
from ngraph.frontends.onnx.importing.folding import DataDependent
from ngraph.frontends.onnx.importing.graph import Graph
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.registry import Ints, operator
from ngraph.graph.context import overriding
from ngraph.graph.op import Op
from ngraph.ir.lengths import is_open
from ngraph.ops.numpy_style import array, full, moveaxis
from ngraph.util.dtypes import INT64

# A derivative stores a carry for each step allowed, and exporters write "no limit" as a huge one.
_MOST_STORED_STEPS = 2**16
_MOST_UNROLLED_STEPS = 2**12


@operator("If", foldable=False)
def branch(condition: Op, *, then_branch: Graph, else_branch: Graph, call: Call) -> Sequence[Op]:
    run = call.interpreter.run
    if (known := call.known(condition)) is not None:
        return run(then_branch if known.item() else else_branch, [])
    try:
        results: list[Op] = ng.cond(
            condition.reshape(()), lambda: run(then_branch, []), lambda: run(else_branch, [])
        )
    except ValueError as error:
        raise ValueError(
            f"{error}\nFix: both branches must fit, unless the condition follows from small "
            "inputs that are given as plain arrays, and so are static under jit."
        ) from error
    return results


class _Loop:
    """A `scan` if it has a known length, else a `while_loop`; unrolled if shapes vary by step."""

    def __init__(self, call: Call, body: Graph, limit: Op | None, condition: Op | None) -> None:
        self._call, self._body, self._limit = call, body, limit
        self._is_counted = condition is None
        self._first = array(True) if condition is None else condition

    def _step(self, number: Op, carries: Sequence[Op]) -> tuple[Op, list[Op], list[Op]]:
        """Whether to go on, the next carries, and the outputs to stack."""
        goes_on, *rest = self._call.interpreter.run(self._body, [number, array(True), *carries])
        goes_on = self._first if self._is_counted else goes_on
        return goes_on, rest[: len(carries)], rest[len(carries) :]

    def _is_true(self, x: Op) -> bool:
        return (known := self._call.known(x)) is not None and bool(known.item())

    def _has_no_steps(self) -> bool:
        known = [self._call.number(x) for x in (self._first, self._limit) if x is not None]
        return any(n is not None and not is_open(n) and n <= 0 for n in known)

    def run(self, starts: list[Op]) -> list[Op]:
        if len(self._body.outputs) == 1 + len(starts) and self._has_no_steps():
            return starts
        try:
            # These are new ops, and so not known.
            number, *carries = map(ng.stop_gradient, [array(0, INT64), *starts])
            # This step is only a trial, so it must not update statistics.
            with overriding(training=None):
                goes_on, ends, stacked = self._step(number, carries)
        except DataDependent:
            return self._unrolled(starts)
        if any(start.shape != end.shape for start, end in zip(starts, ends)):
            return self._unrolled(starts)
        known = None if self._limit is None else self._call.number(self._limit)
        count = None if known is None else max(known, 0)
        if count is not None and self._is_true(self._first) and self._is_true(goes_on):
            numbers = ng.arange(count, INT64)
            ends, stacked = ng.scan(lambda state, n: self._step(n, state)[1:], starts, numbers)
            return [*ends, *stacked]
        if stacked:
            return self._unrolled(starts, stacked)
        is_bounded = count is not None and 0 < count <= _MOST_STORED_STEPS
        return self._repeated(starts, count if is_bounded else None)

    def _repeated(self, starts: list[Op], max_steps: int | None) -> list[Op]:
        def test(state: tuple[Op, Op, list[Op]]) -> Op:
            number, goes_on, _ = state
            return goes_on if self._limit is None else goes_on & (number < self._limit.reshape(()))

        def step(state: tuple[Op, Op, list[Op]]) -> tuple[Op, Op, list[Op]]:
            goes_on, ends, _ = self._step(state[0], state[2])
            return state[0] + 1, goes_on.reshape(()), ends

        first = array(0, INT64), self._first.reshape(()), starts
        return list(ng.while_loop(test, step, first, max_steps)[2])

    def _unrolled(self, carries: list[Op], examples: Sequence[Op] = ()) -> list[Op]:
        value, goes_on = self._call.interpreter.folder.value, self._first
        count = None if self._limit is None else value(self._limit, "its trip count").item()
        steps: list[list[Op]] = []
        while (count is None or len(steps) < count) and value(goes_on, "its condition").item():
            if len(steps) == _MOST_UNROLLED_STEPS:
                raise NotImplementedError(f"it would be unrolled for more than {len(steps)} steps")
            goes_on, carries, stacked = self._step(array(len(steps), INT64), carries)
            steps.append(stacked)
        if not steps:
            return [*carries, *(full((0, *x.shape), 0, x.dtype) for x in examples)]
        return [*carries, *map(ng.stack, zip(*steps))]


@operator("Loop", foldable=False)
def loop(limit: Op | None, condition: Op | None, *starts: Op, body: Graph, call: Call) -> list[Op]:
    if limit is None and condition is None:
        raise ValueError("it has neither a trip count nor a condition, so it never ends")
    return _Loop(call, body, limit, condition).run(list(starts))


@operator("Scan", foldable=False)
def scan(
    *inputs: Op,
    body: Graph,
    num_scan_inputs: int,
    directions: Ints = (),
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
    call: Call,
) -> list[Op]:
    def step(carries: list[Op], xs: list[Op]) -> tuple[list[Op], list[Op]]:
        results = call.interpreter.run(body, [*carries, *xs])
        return results[: len(carries)], results[len(carries) :]

    def whole(*inputs: Op) -> list[Op]:
        starts, xs = list(inputs[:-num_scan_inputs]), list(inputs[-num_scan_inputs:])
        for n, axis in enumerate(scan_input_axes):
            xs[n] = moveaxis(xs[n], axis, 0)
        for n, is_reversed in enumerate(scan_input_directions or directions):
            xs[n] = xs[n][::-1] if is_reversed else xs[n]
        ends, ys = ng.scan(step, starts, xs)
        for n, is_reversed in enumerate(scan_output_directions):
            ys[n] = ys[n][::-1] if is_reversed else ys[n]
        for n, axis in enumerate(scan_output_axes):
            ys[n] = moveaxis(ys[n], 0, axis)
        return [*ends, *ys]

    if call.node.opset > 8:
        return whole(*inputs)
    # In opset 8 every input has a batch axis first.
    if inputs[0] is not None:
        raise NotImplementedError("sequence_lens is not supported")
    return list(ng.vmap(whole)(*inputs[1:]))
