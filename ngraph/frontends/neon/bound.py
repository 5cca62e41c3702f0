"""Computations that take and give dicts."""

from collections.abc import Iterable, Mapping
from typing import Any

from ngraph.core import Op
from ngraph.transformers import Transformer
from ngraph.util.settable import Settable


def _sorted(keys: Iterable[Any]) -> tuple[Any, ...]:
    # An iterator over a list of arrays has the keys 0, 1 and 'iteration'.
    return tuple(sorted(keys, key=lambda key: (isinstance(key, str), key)))


class BoundComputation(Settable):
    """Call it with a dict of inputs, whose other keys are ignored, for a dict of outputs."""

    _fixed = ("computation_op",)

    def __init__(
        self,
        transformer: Transformer,
        named_outputs: Mapping[Any, Op],
        named_inputs: Mapping[Any, Op],
    ) -> None:
        self.input_keys, self.output_keys = _sorted(named_inputs), _sorted(named_outputs)
        self._computation = transformer.computation(
            [named_outputs[key] for key in self.output_keys],
            *(named_inputs[key] for key in self.input_keys),
        )
        self.computation_op = self._computation.computation_op

    def __call__(self, named_buffers: Mapping[Any, Any]) -> dict[Any, Any]:
        if missing := [key for key in self.input_keys if key not in named_buffers]:
            raise MissingInput(f"the inputs {missing} are not among {list(named_buffers)}")
        results = self._computation(*[named_buffers[key] for key in self.input_keys])
        return dict(zip(self.output_keys, results))


class MissingInput(KeyError, ValueError):
    """Legacy programs expect the first base, and all other bad input raises the second."""


def make_bound_computation(
    transformer: Transformer, named_outputs: Mapping[Any, Op], named_inputs: Mapping[Any, Op]
) -> BoundComputation:
    """Compile a dict of ops as a function of a dict of placeholders."""
    return BoundComputation(transformer, named_outputs, named_inputs)
