"""Following one element that is not finite back through a step, to where it began.

Going element by element passes over the infinities that do no harm, such as a mask's.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ngraph import ir
from ngraph.graph.bodies import Marked
from ngraph.ir import Function, Node, Program
from ngraph.ir.affine import Index
from ngraph.ir.build import uniform_value
from ngraph.util.dtypes import Array, is_float
from ngraph.util.walk import postorder

Place: TypeAlias = tuple[int, ...]
# An integer or an array of them for each dim. They broadcast together.
Places: TypeAlias = tuple[Any, ...]
Compile: TypeAlias = Callable[[Program], Callable[..., Sequence[Array]]]


class Visit(NamedTuple):
    node: Node
    place: Place
    value: float
    # Each loop that it is in, and the step.
    loops: tuple[tuple[Node, int], ...]
    # The values that an elementwise node was given.
    operands: tuple[float, ...]


def _mapped(index: Index, places: Places) -> Places:
    return tuple(i.offset + sum(step * places[dim] for dim, step in i.terms) for i in index)


def _grid(shape: Sequence[int]) -> Places:
    return np.indices(shape, sparse=True)


def _each(places: Places) -> list[Any]:
    return list(zip(*(x.flat for x in np.broadcast_arrays(*places)))) if places else [()]


def _under_views(node: Node) -> Node:
    while isinstance(node.primitive, Marked | ir.View) and len(node.inputs) == 1:
        node = node.inputs[0]
    return node


def _is_measure(node: Node) -> bool:
    """Whether it holds floats, other than the 0 and 1 of a comparison over names."""
    node = _under_views(node)
    is_truth = node.primitive == ir.Map("cast") and not is_float(node.inputs[0].dtype)
    return is_float(node.dtype) and not is_truth


def _is_a_nan(node: Node) -> bool:
    value = uniform_value(_under_views(node))
    return value is not None and bool(np.isnan(value))


class Frame:
    """The value of each node in one run of a function."""

    def __init__(self, function: Function, stored: dict[Node, Array]) -> None:
        self.function, self._stored = function, stored

    def at(self, node: Node, places: Places) -> Array:
        while isinstance(node.primitive, Marked):
            node = node.inputs[0]
        if node in self._stored:
            return np.asarray(self._stored[node][places])
        assert isinstance(node.primitive, ir.View)
        [x], inner = node.inputs, _mapped(node.primitive.index, places)
        return self.at(x, inner)

    def whole(self, node: Node) -> Array:
        return np.array(np.broadcast_to(self.at(node, _grid(node.shape)), node.shape))

    def outputs(self) -> list[Array]:
        return list(map(self.whole, self.function.outputs))

    def _hits(self, shape: ir.Shape, targets: Places, place: Place) -> Places:
        """The places within `shape` whose target is `place`."""
        matches = np.ones(shape, bool)
        for target, wanted in zip(targets, place):
            matches &= target == wanted
        return (matches.any(), *np.argwhere(matches).T)

    def _tested(self, test: Node, place: Place) -> list[tuple[Node, Places]]:
        """The floats that an element of `test` was computed from."""

        def inner(element: tuple[Node, Place]) -> list[tuple[Node, Place]]:
            found = [] if _is_measure(element[0]) else self.makers(*element)
            return [(x, tuple(map(int, at))) for x, places in found for at in _each(places)]

        return [(x, at) for x, at in postorder([(test, place)], inner) if _is_measure(x)]

    def makers(self, node: Node, place: Place) -> list[tuple[Node, Places]]:
        """The elements that this one was computed from."""
        inputs = node.inputs
        match node.primitive:
            case ir.Map("select"):
                chosen = inputs[1 if self.at(inputs[0], place) else 2]
                # A NaN that stands for a failed test comes from any NaN that was tested.
                is_given = is_float(node.dtype) and _is_a_nan(chosen)
                return [*(self._tested(inputs[0], place) if is_given else ()), (chosen, place)]
            case ir.Map():
                return [(x, place) for x in inputs]
            case ir.After() | ir.CheckIndices():
                return [(inputs[0], place)]
            case ir.View(index):
                inner = _mapped(index, place)
                is_inside = all(0 <= i < n for i, n in zip(inner, inputs[0].shape))
                return [(inputs[0], inner) if is_inside else (inputs[1], ())]
            case ir.Reshape():
                flat = np.ravel_multi_index(place, node.shape)
                return [(inputs[0], np.unravel_index(flat, inputs[0].shape))]
            case ir.Reduce(_, dims):
                kept, across = iter(place), iter(_grid([inputs[0].shape[dim] for dim in dims]))
                all_dims = range(len(inputs[0].shape))
                return [(inputs[0], tuple(next(across if d in dims else kept) for d in all_dims))]
            case ir.CumulativeSum(dim):
                return [(inputs[0], (*place[:dim], np.arange(place[dim] + 1), *place[dim + 1 :]))]
            case ir.Contract(left, right):
                lengths = dict(zip(left + right, inputs[0].shape + inputs[1].shape))
                at = (*place, *_grid([lengths[n] for n in range(len(place), len(lengths))]))
                return [(x, tuple(at[n] for n in own)) for x, own in zip(inputs, (left, right))]
            case ir.Concatenate(dim):
                position = place[dim]
                for x in inputs:
                    if position < x.shape[dim]:
                        return [(x, (*place[:dim], position, *place[dim + 1 :]))]
                    position -= x.shape[dim]
            case ir.UpdateSlice(index):
                base, update = inputs
                is_hit, *hits = self._hits(update.shape, _mapped(index, _grid(update.shape)), place)
                return [(update, tuple(hits)) if is_hit else (base, place)]
            case ir.Gather(dims):
                row = self.at(inputs[1], place)
                return [(inputs[0], tuple(row if dim is None else place[dim] for dim in dims))]
            case ir.Scatter(dims, adds):
                base, indices, updates = inputs
                grid = _grid(updates.shape)
                targets = tuple(self.whole(indices) if dim is None else grid[dim] for dim in dims)
                is_hit, *hits = self._hits(updates.shape, targets, place)
                if is_hit and not adds:
                    return [(updates, tuple(own[-1] for own in hits))]
                return [(base, place), *[(updates, tuple(hits))] * bool(is_hit)]
            case ir.Result():
                return [(x, _grid(x.shape)) for x in inputs[0].inputs if x.size]
        return []

    def culprit(self, node: Node, place: Place, value: float) -> tuple[Node, Place] | None:
        """Of those, a NaN; else an infinity with the sign of `value`, which is plus for NaN."""
        likeliest = -np.inf if value < 0 else np.inf
        best, found = 0, None
        for x, places in self.makers(node, place):
            if is_float(x.dtype):
                values, *spread = np.broadcast_arrays(self.at(x, places).astype(float), *places)
                scores = 3 * np.isnan(values) + np.isinf(values) + (values == likeliest)
                if scores.max() > best:
                    best, first = scores.max(), scores.argmax()
                    found = x, tuple(int(own.flat[first]) for own in spread)
        return found


def _is_worked_out_when_read(node: Node) -> bool:
    is_plain_view = isinstance(node.primitive, ir.View) and len(node.inputs) == 1
    return is_plain_view or isinstance(node.primitive, Marked | ir.MultiResult)


def exchanges_in(function: Function) -> Iterator[Any]:
    for node in function.nested_nodes():
        if isinstance(node.primitive, ir.Collective):
            yield node.primitive.exchange


class Tracker:
    """It runs functions through `compile`, with every node as a result."""

    def __init__(self, compile: Compile) -> None:
        self._compile = compile
        self._compiled: dict[Function, tuple[list[Node], Callable[..., Sequence[Array]]]] = {}
        self.visits: list[Visit] = []

    def run(self, function: Function, inputs: Sequence[Array]) -> Frame:
        if function not in self._compiled:
            nodes = [x for x in function.nodes if not _is_worked_out_when_read(x)]
            whole = Function(function.inputs, (*nodes, *function.outputs))
            program = Program(whole, len(inputs), len(nodes), ())
            self._compiled[function] = nodes, self._compile(program)
        nodes, call = self._compiled[function]
        return Frame(function, dict(zip(nodes, call(*inputs))))

    def follow(
        self, frame: Frame, node: Node, place: Place, loops: tuple[tuple[Node, int], ...] = ()
    ) -> tuple[int, Place] | None:
        """Add to `visits`. If they lead to an input of the function, give its number and place."""
        while True:
            value, operands = float(frame.at(node, place)), tuple[float, ...]()
            if isinstance(node.primitive, ir.Map):
                operands = tuple(float(frame.at(x, place)) for x in node.inputs)
            self.visits.append(Visit(node, place, value, loops, operands))
            if isinstance(node.primitive, ir.Input):
                return frame.function.inputs.index(node), place
            if isinstance(node.primitive, ir.Result) and _can_enter(owner := node.inputs[0]):
                inputs = list(map(frame.whole, owner.inputs))
                left = self._through(owner, inputs, node.primitive.position, place, loops)
                found = left and (owner.inputs[left[0]], left[1])
            else:
                found = frame.culprit(node, place, value)
            if not found:
                return None
            node, place = found

    def _through(
        self, owner: Node, inputs: list[Array], output: int, place: Place, loops: Any
    ) -> tuple[int, Place] | None:
        control = owner.primitive
        assert isinstance(control, ir.Control)
        if isinstance(control, ir.Cond):
            body = control.bodies[0 if inputs[0] else 1]
            left = self.follow(self.run(body, inputs[1:]), body.outputs[output], place, loops)
            return left and (left[0] + 1, left[1])
        [body], history = control.bodies, self._history(control, inputs)
        is_scan = isinstance(control, ir.Scan)
        carries = control.carry_count if isinstance(control, ir.Scan) else len(inputs)
        carries = min(carries, len(control.types))
        if output >= carries:
            turn = [step for step, _ in history].index(place[0])
            history, place = history[: turn + 1], place[1:]
        for step, given in reversed(history):
            frame = self.run(body, given)
            left = self.follow(frame, body.outputs[output], place, (*loops, (owner, step)))
            if left is None:
                return None
            output, place = left
            if output >= carries:
                is_sliced = is_scan and given[output].ndim < inputs[output].ndim
                return output, (step, *place) if is_sliced else place
        return output, place

    def _history(self, loop: ir.Control, inputs: list[Array]) -> list[tuple[int, list[Array]]]:
        """Each step's number and inputs, in the order that they ran."""
        history: list[tuple[int, list[Array]]] = []
        [body] = loop.bodies
        if isinstance(loop, ir.While):
            while inputs[0]:
                history.append((len(history), inputs))
                inputs = [*self.run(body, inputs).outputs(), *inputs[len(loop.types) :]]
            return history
        assert isinstance(loop, ir.Scan)
        count, end = loop.carry_count, loop.carry_count + loop.xs_count
        carries = inputs[:count]
        for step in range(loop.length)[:: -1 if loop.reverse else 1]:
            given = [*carries, *(x[step, ...] for x in inputs[count:end]), *inputs[end:]]
            history.append((step, given))
            carries = self.run(body, given).outputs()[:count]
        return history


def _can_enter(owner: Node) -> bool:
    """Other ranks would not take part in the collectives of a body that only this one runs."""
    bodies = getattr(owner.primitive, "bodies", ())
    return bool(bodies) and not any(True for body in bodies for _ in exchanges_in(body))
