"""`check_finite`: steps that refuse to give or keep what is not finite, and say where it began."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.graph.bodies import PARAMETER, Marked
from ngraph.graph.computation import ComputationOp
from ngraph.graph.context import overriding
from ngraph.graph.guards import Guards
from ngraph.graph.keys import keys
from ngraph.graph.lowering import lower
from ngraph.graph.op import Op, next_serial
from ngraph.graph.positions import has_named
from ngraph.ir import Function, Node, Program, build
from ngraph.ir.passes.rewrite import transform
from ngraph.ir.passes.substitute import at_lengths
from ngraph.transformers.finite.errors import NotFiniteError
from ngraph.transformers.finite.trail import Compile, Place, Tracker, Visit, exchanges_in
from ngraph.transformers.plugins import transformer_class
from ngraph.util.dtypes import BOOL, INT32, Array, is_float
from ngraph.util.source import DerivativeSource

_KEPT = "The step has changed no state."


def guarded(program: Program) -> Program:
    """`program` with one more result, whether all is finite. Unless it is, the state stays."""
    outputs, count = program.function.outputs, program.result_count
    end = count + len(program.written)
    flags = [
        build.reduce("min", build.apply("lt", build.apply("abs", x), np.inf), range(len(x.shape)))
        for x in outputs[:end]
        if is_float(x.dtype)
    ]
    flag = functools.reduce(functools.partial(build.apply, "and"), flags, build.full(1, (), BOOL))
    # A failed index check must come before any write too.
    flag = build.after(flag, outputs)
    if (exchange := next(exchanges_in(program.function), None)) is not None:
        flag = build.cast(
            exchange.world.reduced(build.cast(flag, INT32), "min", next_serial()), BOOL
        )
    state = [
        build.apply("select", build.broadcast(flag, new.shape, ()), new, program.state[n])
        for n, new in zip(program.written, outputs[count:end])
    ]
    function = Function(program.function.inputs, (*outputs[:count], flag, *state, *outputs[end:]))
    return dataclasses.replace(program, function=function, result_count=count + 1)


def _silent(function: Function) -> Function:
    def without_printing(node: Node) -> Node:
        call = node.primitive
        if isinstance(call, ir.CallOut) and call.name == "print":
            quiet = dataclasses.replace(call, function=lambda token, _: [token])
            return build.node(quiet, node.inputs, node.shape, node.dtype)
        return node

    return transform(function, without_printing, _silent)


def _coordinates(op: Op, place: Place) -> dict[Any, int]:
    names = [name.removesuffix("__NG_SHADOW") for name in op.axes.names]
    if len(set(names)) < len(names):
        names = list(op.axes.names)
    return dict(zip(names, place) if has_named(op.axes) else enumerate(place))


def _title(op: Op, inputs: Iterable[Op]) -> str:
    if op.kind is PARAMETER:
        return f"tensor {list(map(id, inputs)).index(id(op))} among the arguments"
    if op.is_input:
        kind = "variable" if op.is_trainable else "argument" if op.is_placeholder else "tensor"
        return f"the {kind} {op.name!r}"
    title = op.kind.name + ("" if op._name is None else f" {op.unscoped_name!r}")
    title += f" of {op.metadata['origin']}" if "origin" in op.metadata else ""
    if isinstance(op.source, DerivativeSource):
        title = f"the derivative of {op.source.of} (its {title})"
    return f"{title} in {scopes[-1][1].name!r}" if (scopes := op._home()) else title


def _account(op: Op, visit: Visit) -> list[str]:
    at = _coordinates(op, visit.place)
    labels = [f"{name}=" if isinstance(name, str) else "" for name in at]
    shape, where = (
        ", ".join(f"{a}{n}" for a, n in zip(labels, own)) for own in (visit.node.shape, visit.place)
    )
    lines = [
        op.source.quoted(),
        f"{op.dtype}[{shape}] is {visit.value}{f' at [{where}]' * bool(at)}",
    ]
    lines += [f"in step {step} of the loop at {loop.source}" for loop, step in visit.loops]
    return [f"  {line}" for line in lines]


@dataclasses.dataclass(frozen=True)
class Finder:
    """`marked` is the step as it was lowered, with a `Marked` node for each op."""

    marked: Program
    # Those of the function's inputs that come from an op.
    inputs: dict[Node, Op]
    # What to call each result and each piece of new state.
    outputs: Sequence[str]

    def at(self, lengths: Any) -> "Finder":
        marked = at_lengths(self.marked, lengths)
        new = dict(zip(self.marked.function.inputs, marked.function.inputs))
        return Finder(marked, {new[x]: op for x, op in self.inputs.items()}, self.outputs)

    def error(self, inputs: Sequence[Array], compilers: Sequence[Compile]) -> NotFiniteError:
        function = _silent(self.marked.function)
        is_shared = any(True for _ in exchanges_in(function))
        # All ranks must run it equally often.
        for compile in compilers[: 1 if is_shared else None]:
            tracker = Tracker(compile)
            frame = tracker.run(function, inputs)
            for name, node in zip(self.outputs, function.outputs):
                if len(bad := np.argwhere(~np.isfinite(frame.whole(node).astype(float)))):
                    tracker.follow(frame, node, tuple(bad[0].tolist()))
                    return self._report(name, tracker.visits)
        cause = "on another rank" if is_shared else "but it did not come again in a second run"
        return NotFiniteError(f"the step gave a value that is not finite, {cause}\n{_KEPT}")

    def _op_of(self, node: Node) -> Op | None:
        return node.primitive.op if isinstance(node.primitive, Marked) else self.inputs.get(node)

    def _report(self, name: str, visits: list[Visit]) -> NotFiniteError:
        ops = [(op, x) for x in visits if (op := self._op_of(x.node)) is not None]
        if not ops:
            return NotFiniteError(f"{name} is {visits[0].value} from the start\n{_KEPT}")
        (op, first), last = ops[-1], visits[-1]
        is_given = isinstance(last.node.primitive, ir.Constant) or (
            isinstance(last.node.primitive, ir.Input) and last.value < 0
        )
        nans = [pair for pair in ops if math.isnan(pair[1].value)]
        notes, title = [], functools.partial(_title, inputs=self.inputs.values())
        if nans and nans[-1][1] is not first and is_given:
            # Such an infinity was meant, as a mask's is. What made a NaN of it is to blame.
            notes = [f"It was given {first.value} by {title(op)}", *_account(op, first)]
            op, first = nans[-1]
        elif nans and nans[-1][1] is not first:
            notes = [f"It became nan at {title(nans[-1][0])}", *_account(*nans[-1])]
        lines = [f"{name} is {visits[0].value}, which began at {title(op)}", *_account(op, first)]
        if last.operands and first is ops[-1][1]:
            lines.append(f"  from {' and '.join(f'{x:.7g}' for x in last.operands)}")
        if last.node.inputs and isinstance(last.node.inputs[0].primitive, ir.Collective):
            notes.append("It may have come from another rank.")
        error = NotFiniteError("\n".join([*lines, *notes, _KEPT]))
        error.op, error.coordinates = op, _coordinates(op, first.place)
        return error


class CheckedExecutable:
    """Wraps the executable of a `guarded` program."""

    def __init__(self, inner: Any, finder: Finder, compilers: Sequence[Compile]) -> None:
        self._inner, self._finder, self._compilers = inner, finder, compilers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def bind(self, state: Sequence[Any]) -> Callable[..., Sequence[Array]]:
        run = self._inner.bind(state)
        checked = self._checked(run, state)
        if hasattr(run, "on_device"):
            vars(checked)["on_device"] = self._checked(run.on_device, state)
        return checked

    def _checked(
        self, run: Callable[..., Sequence[Array]], state: Sequence[Any]
    ) -> Callable[..., Sequence[Array]]:
        def checked(*arguments: Array) -> Sequence[Array]:
            *results, is_finite = run(*arguments)
            if not is_finite:
                finder = self._finder
                if finder.marked.symbols:
                    finder, arguments = finder.at(arguments[-1]), arguments[:-1]
                inputs = [np.array(x, order="C") for x in (*arguments, *(x.array for x in state))]
                keys.take_back(len(inputs) - len(finder.inputs))
                raise finder.error(inputs, self._compilers)
            return tuple(results)

        return checked


def checked(
    executable: Any, computation: ComputationOp, transformer: Any, guards: Guards | None
) -> CheckedExecutable:
    with overriding(marks=True):
        lowered = lower(computation, guards)
    program = lowered.program
    inputs = dict(zip(program.arguments, computation.parameters))
    inputs |= zip(program.state, lowered.state)
    results = enumerate(computation.values)
    names = [f"result {n}" for n, x in results if x is not None and x.has_value]
    names += [f"the new value of {lowered.state[n].name!r}" for n in program.written]
    # The reference needs no time to compile, but it rounds in another order.
    compilers = [
        lambda program: transformer_class("numpy")().compile(program).bind([]),
        lambda program: transformer.compile(program).bind([]),
    ]
    return CheckedExecutable(executable, Finder(program, inputs, names), compilers)
