"""Making transformers: of a named back end, or of the one that was chosen as the default."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ngraph.transformers.base import Transformer
from ngraph.transformers.plugins import require_known, transformer_class
from ngraph.util import checks


def allocate_transformer(name: str, *, check_finite: bool = False, **kw: Any) -> Transformer:
    """A new transformer of the back end `name`, with the options `kw`."""
    transformer: Transformer = transformer_class(name)(**kw)
    # Set here, it works even for a back end that does not pass options on.
    transformer.check_finite |= checks.flag("check_finite", check_finite)
    return transformer


def default_name() -> str:
    return os.environ.get("NGRAPH_BACKEND") or "cpu"


@dataclass(frozen=True)
class TransformerFactory:
    name: str
    options: dict[str, Any]

    def __call__(self) -> Transformer:
        return allocate_transformer(self.name, **self.options)


def make_transformer_factory(name: str, **kw: Any) -> TransformerFactory:
    """A callable that makes such transformers."""
    require_known(name)
    return TransformerFactory(name, kw)


_factory: Callable[[], Transformer] | None = None


def set_transformer_factory(factory: Callable[[], Transformer] | None) -> None:
    """Set what `make_transformer` calls. None restores the default."""
    global _factory
    if factory is not None and not callable(factory):
        raise ValueError(f"{factory!r} is not a factory; make one with make_transformer_factory")
    _factory = factory


def current_factory() -> Callable[[], Transformer] | None:
    return _factory


def make_transformer(*, check_finite: bool = False) -> Transformer:
    """A new transformer from the factory that was set, else of NGRAPH_BACKEND, else `cpu`."""
    transformer = allocate_transformer(default_name()) if _factory is None else _factory()
    if checks.flag("check_finite", check_finite):
        transformer.check_finite = True
    return transformer
