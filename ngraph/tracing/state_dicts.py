"""Loading values into storage by PyTorch's dotted names."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from ngraph.graph.errors import explain
from ngraph.graph.rules import shape_of
from ngraph.graph.storage import AssignableTensorOp, as_array
from ngraph.util.dtypes import Array, convert, is_inexact
from ngraph.util.source import warn


class IncompatibleKeys(NamedTuple):
    """The names that `load_state_dict` got no value for, and those that it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + f" and {len(names) - 8} more" * (len(names) > 8)


def no_match(source: str, held: list[str], target: str, wanted: list[str]) -> str:
    """The warning for a load that `strict=False` has let through, and that does nothing."""
    return (
        f"no key matches, so nothing was loaded: {source} has {_listed(held) or 'no keys'}, and "
        f"{target} has {_listed(wanted) or 'no keys'}; rename or nest one side as the other is"
    )


def _checked(name: str, storage: AssignableTensorOp, value: Any) -> Array:
    array = as_array(value, f"the value for {name!r}")
    if array.shape != shape_of(storage):
        raise ValueError(f"{name!r} has shape {shape_of(storage)}, but was given {array.shape}")
    stored = convert(array, storage.dtype)
    # Rounding a float is expected. Turning it into infinity, or changing an integer, is not.
    if is_inexact(storage.dtype):
        is_lost = np.isinf(stored) & np.isfinite(array) if stored.dtype != array.dtype else False
    else:
        is_lost = stored != array
    if np.any(is_lost):
        raise ValueError(f"{name!r} is {storage.dtype}, which cannot hold {array[is_lost][0]}")
    return stored


def load(
    storage: Mapping[str, AssignableTensorOp],
    given: Mapping[str, Any],
    strict: bool,
    optional: Set[Any],
) -> IncompatibleKeys:
    """Nothing is written unless all is well. Tied weights need a value under one of their names."""
    if not isinstance(given, Mapping):
        raise TypeError(f"a state dict maps names to arrays, but this is a {type(given).__name__}")
    values: dict[AssignableTensorOp, tuple[str, Array]] = {}
    problems = []
    for name in (name for name in storage if name in given):
        try:
            array = _checked(name, storage[name], given[name])
        except ValueError as error:
            problems.append(str(error))
            continue
        first, other = values.setdefault(storage[name], (name, array))
        if other is not array and other.tobytes() != array.tobytes():
            problems.append(f"{first!r} and {name!r} are one tensor, but were given two values")
    named = {x for name, x in storage.items() if name in given} | optional
    keys = IncompatibleKeys(
        [name for name, x in storage.items() if x not in named],
        [name for name in given if name not in storage],
    )
    if strict:
        problems += [f"there is no value for {_listed(keys[0])}"] * bool(keys[0])
        problems += [f"there is no place for {_listed(keys[1])}"] * bool(keys[1])
    if problems:
        problem = "\n  ".join(["cannot load the state dict, so nothing was changed:", *problems])
        fix = "give the names and shapes of `state_dict()`; `strict=False` allows other names"
        raise ValueError(explain(problem, [], fix))
    if not values and any(keys):
        warn(no_match("the state dict", keys[1], "the module", list(storage)))
    for target, (_, array) in values.items():
        target.value = array
    return keys
