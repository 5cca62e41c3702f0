"""Containers of layers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.frontends.neon.bound import BoundComputation, make_bound_computation
from ngraph.frontends.neon.graph import SubGraph
from ngraph.graph.context import call_part
from ngraph.graph.errors import axes_error
from ngraph.ops.views import find_axes

__all__ = [
    "BoundComputation",
    "Container",
    "Parallel",
    "ResidualModule",
    "Sequential",
    "make_bound_computation",
]

Part = Callable[..., Any]


def _listed(parts: Iterable[Part]) -> list[Part]:
    # A list stays the caller's, who may go on adding to it.
    return parts if isinstance(parts, list) else list(parts)


class Sequential(SubGraph):
    """Applies `layers` in turn, and passes its keywords to each."""

    def __init__(self, layers: Iterable[Part], name: str | None = None) -> None:
        super().__init__(name=name)
        self.layers = _listed(layers)

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            in_obj = call_part(layer, in_obj, **kwargs)
        return in_obj


class Parallel(SubGraph):
    """Applies all `branches` to one input, and concatenates the results, or for None lists them."""

    def __init__(
        self, branches: Iterable[Part], name: str | None = None, mode: str | None = "concat"
    ) -> None:
        super().__init__(name=name)
        self.branches, self.mode = _listed(branches), mode

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Any, merge_axis: Axis | str | None = None, **kwargs: Any) -> Any:
        if self.mode not in ("concat", None):
            raise NotImplementedError(f"mode must be 'concat' or None, not {self.mode!r}")
        results = [call_part(branch, in_obj, **kwargs) for branch in self.branches]
        if self.mode is None:
            return results
        if not results:
            raise ValueError(f"{self.name} has no branches to concatenate")
        [axis] = find_axes("merge the branches", results[0], merge_axis or "C")
        return ng.concat_along_axis(results, axis)


class ResidualModule(ng.Module):
    """`main_path(x) + side_path(x)`, or `main_path(x) + x`."""

    def __init__(self, main_path: Part, side_path: Part | None = None) -> None:
        self.main_path, self.side_path = main_path, side_path

    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        main = call_part(self.main_path, in_obj, **kwargs)
        side = in_obj if self.side_path is None else call_part(self.side_path, in_obj, **kwargs)
        if main.axes.is_not_equal_set(side.axes):
            fix = "give the side path a layer with the same output axes"
            raise axes_error("the paths have different axes", {"main": main, "side": side}, fix)
        return ng.add(main, side)


class Container(ng.Module):
    """The dicts of ops `inputs` and `outputs`."""

    def __init__(
        self, inputs: Mapping[Any, Op] | None = None, outputs: Mapping[Any, Op] | None = None
    ) -> None:
        self.inputs, self.outputs = dict(inputs or {}), dict(outputs or {})

    def add(self, rhs: Container) -> Container:
        """A container with the entries of both. Those of `rhs` win."""
        return Container(self.inputs | rhs.inputs, self.outputs | rhs.outputs)

    def subset(
        self, inputs: Collection[Any] | None = None, outputs: Collection[Any] | None = None
    ) -> Container:
        """A container with only these keys. None keeps all."""
        return Container(
            {key: op for key, op in self.inputs.items() if inputs is None or key in inputs},
            {key: op for key, op in self.outputs.items() if outputs is None or key in outputs},
        )
