"""Who has written each storage, and when."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from ngraph.graph.op import Op


class Stamp:
    """When some storage was last written together, as a serial number of ops."""

    __slots__ = ("__weakref__", "serial", "written")

    def __init__(self, written: frozenset[int] = frozenset()) -> None:
        self.serial, self.written = -1, written


# For each storage that has been written, the serial numbers of the transformers that did so.
writers: WeakKeyDictionary[Op, set[int]] = WeakKeyDictionary()
# For each setting, the transformers that have allocated it.
holders: WeakKeyDictionary[Op, WeakSet[Any]] = WeakKeyDictionary()
# A step writes hundreds of tensors, and has time to set only one stamp.
_stamps: WeakValueDictionary[frozenset[int], Stamp] = WeakValueDictionary()
_stamps_of: WeakKeyDictionary[Op, set[Stamp]] = WeakKeyDictionary()


def stamp_for(storages: Iterable[Op]) -> Stamp:
    """The stamp to set on writing these."""
    storages = list(storages)
    written = frozenset(x.serial for x in storages)
    stamp = _stamps.setdefault(written, Stamp(written))
    for storage in storages:
        _stamps_of.setdefault(storage, set()).add(stamp)
    return stamp


def last_write(storage: Op) -> int:
    """An op with a lower serial number than this was made before `storage` last changed."""
    return max([stamp.serial for stamp in list(_stamps_of.get(storage, ()))], default=-1)


def latest_write() -> int:
    """`last_write` of all storage."""
    return max([stamp.serial for key, stamp in list(_stamps.items()) if key], default=-1)
