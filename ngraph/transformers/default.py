"""The transformer that `.value` and traced functions keep their storage in."""

import threading
from collections.abc import Iterable
from typing import Any

from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.transformers import registry
from ngraph.transformers.base import Transformer, chosen
from ngraph.transformers.writes import writers


class _ProcessWide:
    transformer: Transformer | None = None
    factory: Any = None
    lock = threading.Lock()


def default_transformer() -> Transformer:
    """The transformer of the innermost `as_default`, or else the one of the process.

    That one is made by `make_transformer`. If the factory changes, its values move to a new one.
    """
    if chosen.transformer is not None:
        return chosen.transformer
    with _ProcessWide.lock:
        old, factory = _ProcessWide.transformer, registry.current_factory()
        if old is not None and factory == _ProcessWide.factory:
            return old
        new = _ProcessWide.transformer = registry.make_transformer()
        _ProcessWide.factory = factory
        if old is not None and old is not new:
            new._take_values_of(old)
        return new


def require_current(transformer: Transformer, storages: Iterable[Op]) -> None:
    """Refuse to read initial values where the user most likely means trained ones."""
    if transformer is chosen.transformer:
        return
    for storage in storages:
        if storage in writers and transformer._serial not in writers[storage]:
            problem = (
                f"{storage.name} has been written only by a transformer other than the default"
            )
            fix = "read it with `t.get(variable)`, or work inside `with t.as_default():`"
            raise value_error(problem, [storage], fix)
