"""An optimizer's state as a tree, and as a flat dict of arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ngraph.graph.storage import as_array
from ngraph.util import trees
from ngraph.util.dtypes import Array, is_float


class OptimizerState(NamedTuple):
    """`slots` mirrors the parameters with a dict for each. `shared` and `inner` serve wrappers."""

    step: Any
    slots: Any
    shared: dict[str, Any]
    inner: tuple[Any, ...]


def state_dict(state: Any) -> dict[str, Array]:
    """A copy of an `OptimizerState` or a `TrainState` by path, fit for `np.savez`."""
    leaves, structure = trees.flatten(state)
    return {path: np.array(x) for path, x in zip(unique_paths(structure), leaves)}


def unique_paths(structure: trees.Structure) -> list[str]:
    seen: dict[str, None] = {}
    for path in structure.paths():
        if path in seen:
            raise ValueError(f"two leaves have the path {path!r}; give one of them another key")
        seen[path] = None
    return list(seen)


def _restored(path: str, saved: Any, like: Array) -> Array:
    raw = np.asarray(saved)
    # An .npz file keeps the bits of bfloat16, but not the name.
    if raw.dtype == np.dtype(f"V{like.itemsize}"):
        saved = raw.view(like.dtype)
    array = as_array(saved, f"the saved {path!r}")
    if array.shape != like.shape:
        raise ValueError(f"the saved {path!r} has shape {array.shape}, not {like.shape}")
    with np.errstate(all="ignore"):
        result = array.astype(like.dtype)
    if not is_float(like.dtype) and (result != array).any():
        raise ValueError(f"the saved {path!r} is {array}, which {like.dtype} cannot hold")
    return result


def restore_state(like: Any, saved: Mapping[str, Any]) -> Any:
    """The inverse of `state_dict`, with the structure and the dtypes of `like`."""
    leaves, structure = trees.flatten(like)
    paths = unique_paths(structure)
    missing, extra = sorted(set(paths) - set(saved)), sorted(set(saved) - set(paths), key=str)
    faults = [
        f"{fault} {keys}" for fault, keys in (("lacks", missing), ("has the extra", extra)) if keys
    ]
    if faults:
        raise ValueError(f"the saved state {' and '.join(faults)}")
    return structure.build(_restored(p, saved[p], np.asarray(x)) for p, x in zip(paths, leaves))
