"""Moving values between a transformer's storage and a file, all of them or none."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ngraph.checkpoint import formats, random_state
from ngraph.checkpoint.reader import AxisNames, Path, Reader, manifest_of, refusal
from ngraph.graph.bodies import PARAMETER
from ngraph.graph.op import Op
from ngraph.graph.positions import positional_axes
from ngraph.graph.rules import shape_of
from ngraph.graph.storage import as_dtype
from ngraph.transformers import Transformer
from ngraph.util.dtypes import Array, convert, is_complex, is_inexact, is_supported

# Shadow and flattened axes have the names of others inside theirs.
_FRESH_AXIS = re.compile(r"\bAxis_\d+(\b|__)")


def axis_names(storage: Op) -> AxisNames:
    is_unnamed = storage.is_positional
    return [None if is_unnamed or _FRESH_AXIS.search(x) else x for x in storage.axes.names]


def listed(keys: Iterable[str]) -> str:
    """A few of `keys`, for a message."""
    shown = list(map(repr, keys))
    return ", ".join(shown[:4]) + (f" and {len(shown) - 4} more" if len(shown) > 4 else "")


def write(
    path: Path,
    transformer: Transformer,
    storages: Mapping[str, Op],
    fields: Mapping[str, Any],
    compress: bool = False,
    plain: Mapping[str, Array] | None = None,
) -> None:
    """`plain` are further arrays, which no transformer holds."""
    # Under the lock, no other thread's step can come between two of the reads.
    with transformer._lock:
        arrays = {key: transformer.get(x) for key, x in storages.items()}
        random = random_state.current()
    axes = {key: axis_names(x) for key, x in storages.items()}
    arrays |= plain or {}
    formats.write(path, arrays, manifest_of(arrays, axes, **fields, random=random), compress)


def _axis_order(saved: AxisNames, wanted: AxisNames) -> list[int] | None:
    """For each wanted axis its saved position: by name if both have it, else by order."""
    by_name = {x: saved.index(x) for x in wanted if x is not None and x in saved}
    rest = (n for n in range(len(saved)) if n not in by_name.values())
    order = [by_name[x] if x in by_name else next(rest) for x in wanted]
    agree = all(x is None or saved[n] in (x, None) for x, n in zip(wanted, order))
    return order if agree else None


def _fitted(file: Reader, key: str, storage: Op, name: str | None = None) -> Array:
    file.require_readable(key)
    entry, shape = file.entries[key], shape_of(storage)
    target = f"{name or storage.name} is {storage.signature}"
    order: list[int] | None = list(range(len(entry.shape)))
    if entry.axes is not None and len(entry.shape) == len(shape):
        order = _axis_order(entry.axes, axis_names(storage))
    if order is None:
        raise refusal(file.path, f"{key!r} has the axes {entry.axes}, but {target}")
    if tuple(entry.shape[n] for n in order) != shape:
        raise refusal(file.path, f"{key!r} has shape {entry.shape}, not {shape}: {target}")
    wrong_dtype = f"{key!r} has dtype {entry.dtype}, but {target}"
    # Arrays from elsewhere are cast, as their dtypes are seldom chosen.
    if entry.dtype != storage.dtype and (entry.axes is not None or not is_supported(entry.dtype)):
        raise refusal(file.path, wrong_dtype)
    array = file.read(key).transpose(order)
    if array.dtype == storage.dtype:
        return array
    if is_complex(array.dtype) and not is_complex(storage.dtype):
        raise refusal(file.path, wrong_dtype)
    cast = convert(array, storage.dtype)
    if is_inexact(array.dtype) and is_inexact(cast.dtype):
        is_faithful = np.array_equal(np.isinf(cast), np.isinf(array))
    else:
        is_faithful = np.array_equal(cast.real.astype(np.longdouble), array.astype(np.longdouble))
    if not is_faithful:
        raise refusal(file.path, f"{wrong_dtype}, which cannot hold its values")
    return cast


def fitted_to_array(file: Reader, key: str, array: Any) -> Array:
    """The values for `array`, by the rules for storage of its shape and dtype."""
    if not (isinstance(array, np.ndarray) and array.flags.writeable):
        raise ValueError(
            f"cannot load {key!r} into a {type(array).__name__} that cannot be written\n"
            "Fix: give a NumPy array, or call ng.load(path) for a dict of new arrays."
        )
    like = Op(PARAMETER, (), positional_axes(array.shape), as_dtype(array.dtype))
    return _fitted(file, key, like, "the array")


@dataclass(frozen=True)
class Loaded:
    """Values that have passed every check."""

    values: Mapping[Op, Array]
    random: Any

    def commit(self, transformer: Transformer) -> None:
        with transformer._lock:
            # Allocating can fail, so all of it comes before the first write.
            for storage in self.values:
                transformer._cell(storage)
            for storage, value in self.values.items():
                transformer.set(storage, value)
            if self.random is not None:
                random_state.restore(self.random)


def read(file: Reader, storages: Mapping[str, Op], with_random_state: bool) -> Loaded:
    """Check all of `file`, and keep the values for `storages`."""
    values = {storage: _fitted(file, key, storage) for key, storage in storages.items()}
    for key in file.entries:
        if key not in storages:
            file.verify(key)
    random = file.manifest.get("random") if with_random_state else None
    if random is not None:
        with file.blaming("its random state cannot be restored"):
            random_state.check(random)
    return Loaded(values, random)
