"""What surrounds an op while it is made, per thread: metadata, collectors, the open trace."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from ngraph.util.source import Source, user_line

F = TypeVar("F", bound=Callable[..., Any])


class OpLog(list[Any]):
    """A list that `log_all_ops` can refer to without keeping it alive."""


class _Logs:
    """The collector that is always open. It passes each op on to the thread's logs."""

    def append(self, op: Any) -> None:
        for reference in building.logs:
            if (log := reference()) is not None:
                log.append(op)


class _Building(threading.local):
    metadata: tuple[dict[str, Any], ...] = ()
    collectors: tuple[list[Any] | _Logs, ...] = (_Logs(),)
    logs: tuple[weakref.ref[OpLog], ...] = ()
    # Set while ops are derived from another op, whose line they then carry.
    source: Source | None = None
    # A line that calls a container of layers, and the line to name instead.
    stand_in: tuple[Source | None, Any] = (None, None)
    # The op whose derivative is being built.
    primal: Any = None
    # The innermost open `Trace`.
    trace: Any = None
    # While `jit` traces, the `Captures` that collect the Python values which the function reads.
    captures: Any = None
    # The lengths that open axes have while a computation is lowered. See `lengths_bound`.
    open_axes: Any = None
    # Inside `sharing_scalars`, the scalar ops that have been made, by what they were made from.
    scalars: dict[Any, Any] | None = None
    # Whether lowering puts a `Marked` node after each op.
    marks: bool = False
    # The mode that `dropout` follows. None is inference that no module's own mode overrides.
    training: bool | None = True
    # The serial number of the transformer of the innermost `as_default`.
    transformer: int | None = None
    # Inside `disable_jit`.
    is_jit_disabled = False
    # Inside `autocast`, the dtype that products round their factors to.
    autocast: Any = None


building = _Building()


def log_all_ops() -> OpLog:
    """A list that gets every op that this thread makes, for as long as the list lives."""
    log = OpLog()
    building.logs = (*(x for x in building.logs if x() is not None), weakref.ref(log))
    return log


def current_source() -> Source:
    if building.source is not None:
        return building.source
    line = user_line()
    return building.stand_in[1] if line == building.stand_in[0] else line


@contextmanager
def overriding(**fields: Any) -> Iterator[None]:
    previous = {field: getattr(building, field) for field in fields}
    building.__dict__.update(fields)
    try:
        yield
    finally:
        building.__dict__.update(previous)


def call_part(part: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One line calls all the parts of a container, so their ops carry the line that made each."""
    if (made := getattr(part, "_source", None)) is None:
        return part(*args, **kwargs)
    with overriding(stand_in=(user_line(), made)):
        return part(*args, **kwargs)


@contextmanager
def metadata(**items: Any) -> Iterator[None]:
    """Add `items` to the metadata of each op made inside. An outer block wins."""
    with overriding(metadata=(items, *building.metadata)):
        yield


def with_op_metadata(method: F) -> F:
    """Add the `metadata` dict of a method's class to each op that the method makes."""

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with metadata(**(getattr(type(args[0]), "metadata", {}) if args else {})):
            return method(*args, **kwargs)

    return cast(F, wrapper)
