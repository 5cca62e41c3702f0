"""Checkpoints of a computation, keyed by the names of its storage."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ngraph.checkpoint import formats, transfer
from ngraph.checkpoint.reader import Path, Reader, manifest_of, refusal
from ngraph.graph.keys import FRESH_KEY
from ngraph.graph.op import Op, ancestors
from ngraph.graph.storage import is_saved
from ngraph.transformers import Transformer
from ngraph.util import trees
from ngraph.util.dtypes import Array, is_bfloat16
from ngraph.util.settable import Settable
from ngraph.util.source import warn

# It may be followed by another, by the rest of a path, or by a slot's ending such as `_vel`.
_SUFFIX = re.compile(r"_(\d{1,18})(?=[_/]|$)")


def _with_extension(filename: Path) -> str:
    if not isinstance(filename, str | os.PathLike):
        raise ValueError(f"a checkpoint's file name must be a string or a path, not {filename!r}")
    name = os.fspath(filename)
    return name if name.endswith(".npz") or formats.is_safetensors(name) else f"{name}.npz"


def _to_read(filename: Path) -> str:
    name = _with_extension(filename)
    # Release 0.1.0 added `.npz` to any other ending.
    is_old = formats.is_safetensors(name) and os.path.exists(f"{name}.npz")
    return f"{name}.npz" if is_old and not os.path.exists(name) else name


class SaverFile:
    """A file of arrays by name. `.npz` is added unless `name` ends in that or `.safetensors`."""

    def __init__(self, name: Path) -> None:
        self.name = _with_extension(name)

    def write_values(self, tensors: Mapping[str, Any], compress: bool = False) -> None:
        """Replace the file, atomically."""
        arrays = {key: np.asarray(x) for key, x in tensors.items()}
        needs_manifest = any(is_bfloat16(x.dtype) for x in arrays.values())
        manifest = manifest_of(arrays, {}) if needs_manifest else None
        formats.write(_with_extension(self.name), arrays, manifest, compress)

    def read_values(self) -> dict[str, Array]:
        """Every array but the manifest."""
        return formats.read_arrays(_to_read(self.name))


def _ops_of(computation: Any) -> list[Op]:
    roots = []
    for x in trees.flatten(getattr(computation, "computation_op", computation))[0]:
        if not isinstance(x, Op):
            raise ValueError(f"a Saver takes a ComputationOp or a dict of ops, not {x!r}")
        roots += [x, *getattr(x, "parameters", ())]
    return ancestors(roots)


def _by_name(ops: Iterable[Op]) -> dict[str, Op]:
    """The storage among `ops`, in order of creation."""
    return {x.name: x for x in sorted(filter(is_saved, ops), key=lambda x: x.serial)}


def _suffixes(name: str) -> list[list[int]]:
    return [list(map(int, _SUFFIX.findall(part))) for part in name.split("/")]


def _families(names: Iterable[str]) -> dict[str, list[str]]:
    families = defaultdict(list)
    for name in names:
        families[_SUFFIX.sub("", name)].append(name)
    return families


def _paired(file: Reader, names: Iterable[str]) -> dict[str, str]:
    """The name that each usable key of the file belongs to."""
    saved, pairs = _families(file.entries), dict[str, str]()
    for stem, own in _families(names).items():
        keys = saved.get(stem, [])
        # A mere overlap is chance: a second copy's first layer may be named as the first's second.
        if set(own) <= set(keys) or set(keys) <= set(own):
            pairs |= {name: name for name in own if name in file.entries}
        elif all(file.entries[key].axes is not None for key in keys):
            pairs |= zip(keys, own)
        else:
            # Such a file has only its suffixes to tell the order of creation.
            pairs |= zip(sorted(keys, key=_suffixes), sorted(own, key=_suffixes))
    return pairs


def _require_given(method: str, **arguments: Any) -> None:
    if missing := [name for name, x in arguments.items() if x is None]:
        raise ValueError(f"{method} needs {' and '.join(missing)}; or call setup_{method} first")


def _checked(transformer: Any) -> Transformer:
    if not isinstance(transformer, Transformer):
        raise ValueError(f"a Saver needs a transformer, not {transformer!r}")
    return transformer


class Saver(Settable):
    """Saves and restores the storage that a computation reads or writes, and the random state.

    A `computation` is a `ComputationOp` or a dict of ops.
    """

    _fixed = ("computation", "filename", "transformer")

    def __init__(self) -> None:
        self._saving: dict[str, Any] = dict.fromkeys(["transformer", "computation"])
        self._restoring: dict[str, Any] = dict.fromkeys(["transformer", "computation", "filename"])
        self._storages: dict[str, Op] = {}
        self._loaded = transfer.Loaded({}, None)

    def _advice(self, name: str) -> str:
        return "give it to `setup_save`, `save` or `setup_restore`"

    def setup_save(self, transformer: Transformer, computation: Any) -> None:
        """Choose what `save` writes."""
        saving = {"transformer": _checked(transformer), "computation": computation}
        self._storages, self._saving = _by_name(_ops_of(computation)), saving

    def save(
        self,
        filename: Path,
        compress: bool = False,
        transformer: Transformer | None = None,
        computation: Any = None,
    ) -> None:
        """Replace the file, atomically. The last two arguments stand in for `setup_save`."""
        given = _present(transformer=transformer, computation=computation)
        _require_given("save", **self._saving | given)
        if given:
            self.setup_save(**self._saving | given)
        storages = _by_name(self._storages.values())
        source = self._saving["transformer"]
        transfer.write(_with_extension(filename), source, storages, {}, compress)

    def setup_restore(self, transformer: Transformer, computation: Any, filename: Path) -> None:
        """Read and check the file, without changing any storage."""
        _checked(transformer)
        ops = _ops_of(computation)
        storages = _by_name(ops)
        with formats.opened(_to_read(filename)) as file:
            pairs = _paired(file, storages)
            if not pairs and (storages or file.entries):
                held, wanted = (transfer.listed(x) or "nothing" for x in (file.entries, storages))
                cause = f"no key matches: it holds {held}, and the computation uses {wanted}"
                raise refusal(file.path, cause)
            resumes = len(pairs) == len(file.entries) or any(x.kind is FRESH_KEY for x in ops)
            loaded = transfer.read(file, {key: storages[x] for key, x in pairs.items()}, resumes)
        if missing := [name for name, x in storages.items() if x not in loaded.values]:
            warn(f"{file.path} has no value for {', '.join(missing)}, which will be left alone")
        self._loaded = loaded
        self._restoring = _present(
            transformer=transformer, computation=computation, filename=filename
        )

    def restore(
        self,
        transformer: Transformer | None = None,
        computation: Any = None,
        filename: Path | None = None,
    ) -> None:
        """Write the storage. The arguments stand in for `setup_restore`."""
        given = _present(transformer=transformer, computation=computation, filename=filename)
        _require_given("restore", **self._restoring | given)
        if given:
            self.setup_restore(**self._restoring | given)
        self._loaded.commit(self._restoring["transformer"])


def _present(**arguments: Any) -> dict[str, Any]:
    return {name: x for name, x in arguments.items() if x is not None}
