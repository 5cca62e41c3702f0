"""`scan` and `while_loop`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ngraph.autodiff.control.scan import scanned
from ngraph.autodiff.control.while_loop import repeated
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.bodies import Body, enclose, made_since, parameter, replay
from ngraph.graph.context import building
from ngraph.graph.errors import value_error
from ngraph.graph.keys import fold_in
from ngraph.graph.op import Op
from ngraph.graph.rules import filled
from ngraph.graph.trace import Trace
from ngraph.ir.lengths import is_open
from ngraph.ops.elementwise.base import cast
from ngraph.ops.elementwise.logic import logical_and
from ngraph.ops.sparse import densified
from ngraph.ops.views import broadcast
from ngraph.tracing.agreement import agreeing, as_flag, holds_all_of, require_same_axes
from ngraph.tracing.mapped import Mapped
from ngraph.tracing.running import run
from ngraph.tracing.unjitted import known_flag
from ngraph.tracing.values import as_traced, without_effects
from ngraph.util import trees
from ngraph.util.dtypes import BOOL, INT64, is_inexact
from ngraph.util.walk import postorder


class _Step:
    """One traced step of a loop. `step(carry)` gives the next carry, and other results."""

    starts: list[Op]
    ends: list[Op]
    others: list[Op]

    def __init__(self, step: Callable[[Any], tuple[Any, Any]], init: Any) -> None:
        leaves, self.structure = trees.flatten(init)
        labels = trees.labelled("the carry", self.structure)
        self.init = list(map(as_traced, leaves, labels))
        while not self._trace(step, labels):
            pass
        # A Python number takes the dtype that the body gives back, and passes it on to others.
        settled: dict[Op, Op] = {}
        while more := {
            start: parameter(end)
            for start, end in zip(self.starts, self.ends)
            if start.is_weak and not end.is_weak and start not in settled
        }:
            settled |= more
            self.ends = [self._following(end, settled) for end in self.ends]
        self._widened = {start: cast(own, start.dtype) for start, own in settled.items()}
        self.starts = [settled.get(start, start) for start in self.starts]
        self.init = [
            x if x.dtype == own.dtype else cast(x, own.dtype)
            for x, own in zip(self.init, self.starts)
        ]
        self.others = [self._following(y, settled) for y in self.others]

    def _following(self, y: Op, settled: Mapping[Op, Op]) -> Op:
        """`y`, in the dtype of the settled carries, if it is a Python number made from some."""

        def inputs_of(op: Op) -> Sequence[Op]:
            is_inside = op.serial >= self.trace.start
            return op.inputs if is_inside and (op.is_weak or not op.has_value) else ()

        sources = [settled[x].dtype for x in postorder([y], inputs_of) if x in settled]
        sources = [dtype for dtype in sources if is_inexact(dtype) == is_inexact(y.dtype)]
        if not (y.is_weak and sources):
            return y
        return cast(y, max(sources, key=lambda dtype: dtype.itemsize))

    def _trace(self, step: Callable[[Any], tuple[Any, Any]], labels: Sequence[str]) -> bool:
        """False if it has to be done again, as an integer turned out to stand for a float."""
        with Trace() as self.trace:
            self.starts = [parameter(x) for x in self.init]
            carry, others = without_effects(step(self.structure.build(self.starts)))
            leaves = self.structure.leaves_of(carry, "the carry that the body gives")
            self.ends = list(map(as_traced, leaves, labels))
            leaves, self.other_structure = trees.flatten(densified(others))
            self.others = [as_traced(y, "a result of the body") for y in leaves]
        holds = True
        for n, (start, end, label) in enumerate(zip(self.starts, self.ends, labels)):
            sides = {"before": self.init[n], "after": end}
            require_same_axes(f"{label} changes in a step", sides)
            if not start.is_weak or (end.is_weak and holds_all_of(start, end)):
                self.ends[n] = agreeing(f"{label} changes in a step", sides)[1]
            elif is_inexact(start.dtype) and not is_inexact(end.dtype):
                agreeing(f"{label} changes in a step", sides)
            elif not holds_all_of(start, end):
                self.init[n], holds = agreeing(label, sides)[0], False
        return holds

    def closed(
        self, carries: Mapping[Op, tuple[Op, Op]], xs: Sequence[Op]
    ) -> tuple[Body, list[Op], list[Op]]:
        """A body, its first carries and its constants. `carries` gives more, as (first, next).

        Carries are those given, the user's, the storage that is written, and any random key.
        """
        trace = self.trace
        assert trace.parent is not None
        every = {**carries, **dict(zip(self.starts, zip(self.init, self.ends)))}
        self._first_write = len(every)
        every |= {trace.entry(x): (trace.parent.read(x), trace.read(x)) for x in trace.writes}
        if trace.key is not None:
            every[trace.key] = trace.key.inputs[0], fold_in(trace.key, 0)
        outputs = [*(end for _, end in every.values()), *self.others]
        if self._widened:
            outputs = replay(outputs, self._widened, trace.start)
        body, captured = enclose([*every, *xs], outputs, made_since(trace.start))
        return body, [first for first, _ in every.values()], captured

    def finish(self, results: Sequence[Op]) -> Any:
        """Make the loop's writes, and return the user's last carry."""
        assert self.trace.parent is not None
        for storage, value in zip(self.trace.writes, results[self._first_write :]):
            self.trace.parent.write(storage, value)
        return self.structure.build(results[self._first_write - len(self.starts) :])


def _count(role: str, value: Any) -> int:
    if not hasattr(value, "__index__") or value < 0:
        fix = "give a Python integer from 0 up; under ng.jit, make it a static argument"
        raise value_error(f"{role} is {value!r}", [], fix)
    return value if is_open(value) else int(value)


def _as_ops(tree: Any) -> Any:
    return trees.map_leaves(as_traced, densified(without_effects(tree)))


def _scan_in_python(
    step: Callable[[Any, Sequence[Op]], tuple[Any, Any]], init: Any, mapped: Mapped, reverse: bool
) -> tuple[Any, Any]:
    carry, ys, direction = _as_ops(init), [], -1 if reverse else 1
    for position in range(len(mapped.axis))[::direction]:
        carry, y = _as_ops(step(carry, mapped.parts_at(position)))
        leaves, structure = trees.flatten(y)
        ys.append(leaves)
    stacked = (mapped.stacked(own[::direction]) for own in zip(*ys))
    return carry, structure.build(map(mapped.restored, stacked))


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    axis: int | Axis | str = 0,
    reverse: bool = False,
    *,
    dyn_vars: Any = None,
) -> tuple[Any, Any]:
    """Runs `carry, y = body(carry, x)` for each position of `axis` in the tree `xs`.

    Returns the last carry and the `y`s, stacked in the order of `xs` on a leading axis. Storage
    that the body writes is carried too.
    """
    steps = axis if isinstance(axis, Axis) and not trees.flatten(xs)[0] else None
    if length is not None:
        length = _count("the length of a scan", length)

    def traced(init: Any, xs: Any) -> tuple[Any, Any]:
        leaves, structure = trees.flatten(xs)
        if not leaves and length is None and steps is None:
            raise value_error("scan has no length", [], "give xs, length or an Axis")
        ops = list(map(as_traced, leaves, trees.labelled("xs", structure)))
        count = length if steps is None else steps if length is None else Axis(length, steps.name)
        mapped = Mapped("scan", ops, [axis] * len(ops), count)

        def one_step(carry: Any, parts: Sequence[Op] = mapped.parts) -> tuple[Any, Any]:
            pair = body(carry, structure.build(parts))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                problem = "the body of a scan must give a pair"
                raise value_error(problem, [], "return (carry, y); either may be None")
            return pair[0], pair[1]

        if building.is_jit_disabled and mapped.axis.length:
            return _scan_in_python(one_step, init, mapped, reverse)
        step = _Step(one_step, init)
        closed, first, constants = step.closed({}, mapped.parts)
        inputs = [*first, *mapped.wholes, *constants]
        results = scanned(closed, inputs, mapped.axis, len(first), len(ops), bool(reverse))
        return step.finish(results), step.other_structure.build(
            map(mapped.restored, results[len(first) :])
        )

    result: tuple[Any, Any] = run(traced, init, xs)
    return result


def _again(trace: Trace, output: Op, replacements: Mapping[Op, Op]) -> Op:
    """Do in the open trace what was done in `trace`, on other arguments."""
    now = building.trace
    assert now is not None
    replacements = {**replacements, **{read: now.read(x) for x, read in trace.entries.items()}}
    if trace.key is not None:
        replacements[trace.key] = now.fresh_key()
    output, *values = replay([output, *map(trace.read, trace.writes)], replacements, trace.start)
    for storage, value in zip(trace.writes, values):
        now.write(storage, value)
    return output


def _test_in_python(test: Callable[[Any], Any], carry: Any) -> bool | None:
    """None, and no writes, if the test has no value to go by, as under `vmap`."""
    with Trace() as trace:
        goes_on = known_flag(as_flag(test(carry), "the test of a while_loop"))
    for storage in trace.writes if goes_on is not None else ():
        trace.parent.write(storage, trace.read(storage))
    return goes_on


def while_loop(
    test: Callable[[Any], Any],
    body: Callable[[Any], Any],
    init: Any,
    max_steps: int | None = None,
    *,
    dyn_vars: Any = None,
) -> Any:
    """Runs `carry = body(carry)` while `test(carry)`, at most `max_steps` times.

    Returns the last carry. Reverse derivatives need `max_steps`, and store that many carries.
    """
    most = None if max_steps is None else _count("max_steps", max_steps)

    def traced(init: Any) -> Any:
        limit = most
        while building.is_jit_disabled:
            if (holds := _test_in_python(test, init := _as_ops(init))) is None:
                break
            if not holds or limit == 0:
                return init
            init, limit = body(init), limit and limit - 1
        step = _Step(lambda carry: (body(carry), None), init)
        with Trace() as testing:
            tested = [parameter(x) for x in step.starts]
            goes_on = as_flag(test(step.structure.build(tested)), "the test of a while_loop")
        first = _again(testing, goes_on, dict(zip(tested, step.init)))
        with step.trace:
            ends = [broadcast(end, own.axes) for end, own in zip(step.ends, tested)]
            later = _again(testing, goes_on, dict(zip(tested, ends)))
        counter = {}
        if limit is not None:
            zero = filled(0, Axes(), INT64)
            done = parameter(zero)
            counter = {done: (zero, done + 1)}
            first = first if limit else filled(False, Axes(), BOOL)
            later = cast(logical_and(later, done + 1 < limit), BOOL)
        closed, inputs, constants = step.closed({parameter(first): (first, later), **counter}, [])
        return step.finish(repeated(closed, [*inputs, *constants], limit))

    return run(traced, init)
