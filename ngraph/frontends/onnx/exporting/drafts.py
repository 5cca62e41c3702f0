"""A computation as ONNX nodes, for one choice of lengths or for any.

The tensor IR has fixed lengths. To leave some open, a model is drafted at several, and each
constant that differs between the drafts is replaced by a formula, which further drafts confirm.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ngraph.compiler.ir import Function, Shape
from ngraph.compiler.lowering import lower
from ngraph.compiler.passes import STANDARD_PASSES, run_passes
from ngraph.frontends.onnx.exporting.builder import Builder, carrier
from ngraph.frontends.onnx.exporting.functions import Writer, cast_before_views
from ngraph.op_graph.computation import ComputationOp
from ngraph.op_graph.errors import explain
from ngraph.op_graph.op import Op, ancestors
from ngraph.op_graph.random import FRESH_KEY
from ngraph.util.dtypes import INT64, Array

_FOR_INFERENCE = "export the model in its inference mode, as after `model.eval()`"


def written(
    function: Function, inputs: Sequence[str], outputs: Sequence[str], weights: int
) -> Builder:
    """The last `weights` of the inputs are known in advance."""
    b = Builder([*inputs, *outputs])
    wide = [b.cast(name, x.dtype, carrier(x.dtype)) for name, x in zip(inputs, function.inputs)]
    writer = Writer(b, cast_before_views(function), wide, set(wide[len(wide) - weights :]))
    for name, (value, dtype) in zip(outputs, writer.outputs):
        b.rename(b("Identity", b.cast(value, carrier(dtype), dtype)), name)
    return b


@dataclass
class Draft:
    builder: Builder
    weights: dict[str, Op]
    outputs: dict[str, Op]
    shapes: list[Shape]
    # All that must not depend on the lengths.
    outline: Any
    # The lengths of all its tensors.
    lengths: set[int]


def draft(outputs: Mapping[str, Op], inputs: Mapping[str, Op]) -> Draft:
    computation = ComputationOp(list(outputs.values()), *inputs.values())
    if draws := [op for op in ancestors(computation.inputs) if op.kind is FRESH_KEY]:
        raise ValueError(explain("cannot export a random op", draws[:1], _FOR_INFERENCE))
    lowered = lower(computation)
    program = run_passes(lowered.program, STANDARD_PASSES)
    if changed := [lowered.state[n] for n in program.written]:
        problem = f"cannot export a model that writes to {changed[0].name}"
        raise ValueError(explain(problem, changed[:1], _FOR_INFERENCE))
    weights: dict[str, Op] = {}
    for storage in lowered.state:
        name = storage.name
        while name in inputs or name in outputs or name in weights:
            name += "_"
        weights[name] = storage
    function = Function(program.function.inputs, program.results)
    b = written(function, [*inputs, *weights], list(outputs), len(weights))
    outline = (
        [node.SerializeToString() for node in b.nodes],
        [(x.shape, x.dtype) for x in b.constants.values()],
        [x.shape for x in program.state],
    )
    lengths = {length for x in function.nodes for length in x.shape}
    return Draft(b, weights, dict(outputs), [x.shape for x in program.results], outline, lengths)


def _primes(least: int, taken: set[int]) -> Iterator[int]:
    """Such lengths meet no other by chance."""
    return (n for n in itertools.count(least) if n not in taken and all(n % k for k in range(2, n)))


class _Formula:
    """A polynomial with whole factors, in which each length appears at most once a term."""

    def __init__(self, corners: Sequence[Array], pairs: Sequence[tuple[int, int]]) -> None:
        self._dtype = corners[0].dtype
        if not all(np.isfinite(x).all() and (x == np.floor(x)).all() for x in corners):
            raise ValueError("a constant in it depends on the length")
        factors = np.frompyfunc(int, 1, 1)(
            np.reshape(corners, (2,) * len(pairs) + corners[0].shape)
        )
        for dim, (near, far) in enumerate(pairs):
            low, high = np.split(factors, 2, dim)
            slope = (high - low) // (far - near)
            factors = np.concatenate([low - slope * near, slope], dim)
        # By whether each length is a factor.
        self._terms = {
            powers: np.asarray(factors[powers], INT64) for powers in np.ndindex((2,) * len(pairs))
        }

    def at(self, lengths: Sequence[int]) -> Array:
        terms = (x * np.prod(np.power(lengths, powers)) for powers, x in self._terms.items())
        return np.asarray(sum(terms)).astype(self._dtype)

    def write(self, b: Builder, name: str, lengths: Sequence[str]) -> None:
        terms = []
        for powers, factor in self._terms.items():
            if factor.any():
                terms.append(b.constant(factor))
                for length in itertools.compress(lengths, powers):
                    terms[-1] = b("Mul", terms[-1], length)
        while len(terms) > 1:
            terms.append(b("Add", terms.pop(), terms.pop()))
        b.rename(b.cast(terms[0], INT64, self._dtype), name)


def for_any_lengths(
    make: Callable[[Sequence[int]], Draft], places: Sequence[tuple[str, int]], taken: set[int]
) -> dict[tuple[int, ...], Draft]:
    """Drafts by their lengths. The first reads its own from these inputs and dims."""
    primes = _primes(101, taken)
    pairs = [(next(primes), next(primes)) for _ in places]
    drafts = {lengths: make(lengths) for lengths in itertools.product(*pairs)}
    first = next(iter(drafts.values()))

    def require_same_outline(other: Draft) -> None:
        if other.outline != first.outline:
            raise ValueError("its operators or the sizes of its constants depend on the length")

    for other in drafts.values():
        require_same_outline(other)
    formulas = {}
    for name, value in first.builder.constants.items():
        corners = [own.builder.constants[name] for own in drafts.values()]
        if any(x.tobytes() != value.tobytes() for x in corners):
            formulas[name] = _Formula(corners, pairs)
    # Short and long ones find what a slice cuts off, and even ones what a division rounds.
    short = tuple(itertools.islice(_primes(2, taken), len(places)))
    for lengths in (tuple(3002 + 4 * n for n in range(len(places))), short):
        try:
            drafts[lengths] = make(lengths)
        except ValueError:
            # A window may not fit, and then ONNX's does not either.
            if lengths is not short:
                raise
    for lengths, other in drafts.items():
        require_same_outline(other)
        for name, value in other.builder.constants.items():
            expected = (
                formulas[name].at(lengths) if name in formulas else first.builder.constants[name]
            )
            if expected.tobytes() != value.tobytes():
                raise ValueError("a size in it is not proportional to the length")
    b, rest = first.builder, first.builder.nodes
    b.nodes = []
    read = [b("Gather", b("Shape", name), b.constant(dim)) for name, dim in places]
    for name, formula in formulas.items():
        del b.constants[name]
        formula.write(b, name, read)
    b.nodes += rest
    return drafts
