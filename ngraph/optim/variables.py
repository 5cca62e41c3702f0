"""The cost and the variables that an optimizer is called on, checked."""

from collections.abc import Iterable, Mapping
from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.errors import value_error
from ngraph.graph.storage import is_state
from ngraph.ops.elementwise.base import to_float, widened
from ngraph.optim.state import unique_paths
from ngraph.util import trees
from ngraph.util.dtypes import is_float


def objective_of(cost: Any) -> Op:
    if not isinstance(cost, Op) or not cost.has_value:
        raise value_error(f"cannot minimise {cost!r}", [], "give an op that has a value")
    cost = widened(to_float(cost))
    if batch := cost.axes.batch_axes():
        return ng.mean(ng.sum(cost, out_axes=batch), out_axes=())
    return ng.sum(cost, out_axes=()) if cost.axes else ng.value_of(cost)


def require_list(variables: Any) -> Any:
    if isinstance(variables, Op | str):
        raise ValueError(f"variables must be a list, not {variables!r}")
    return variables


def as_tree(variables: Any) -> Any:
    is_tree = isinstance(variables, dict | list | tuple | Op | str)
    if is_tree or not isinstance(variables, Iterable):
        return variables
    return dict(variables) if isinstance(variables, Mapping) else list(variables)


def by_path(variables: Any) -> tuple[dict[str, Op], list[Op], trees.Structure]:
    """Each variable once: under its keys if it is in a dict, else under its name."""
    tree = as_tree(variables)
    leaves, structure = trees.flatten(tree)
    leaves = list(map(updatable, leaves))
    paths = unique_paths(structure) if isinstance(tree, dict) else [x.name for x in leaves]
    first: dict[Op, str] = {}
    for x, path in zip(leaves, paths):
        first.setdefault(x, path)
    return {path: x for x, path in first.items()}, leaves, structure


def updatable(variable: Any) -> Op:
    if not is_state(variable):
        fix = "give a variable or a persistent tensor; in a pair it comes after its gradient"
        raise value_error(f"cannot update {variable!r}", [], fix)
    if not is_float(variable.dtype):
        problem = f"cannot update {variable.name}, whose dtype is {variable.dtype}"
        fix = "give it a float dtype, or make it with ng.persistent_tensor and leave it out"
        raise value_error(problem, [variable], fix)
    checked: Op = variable
    return checked
