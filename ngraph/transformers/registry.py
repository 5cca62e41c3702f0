"""Finding back ends by name. They are imported only when asked for."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ngraph.transformers.base import Transformer, UnsupportedTransformerException
from ngraph.util import checks

_ENTRY_POINT_GROUP = "ngraph.transformers"


def _entry_points() -> Any:
    from importlib.metadata import entry_points  # slow to import

    return entry_points(group=_ENTRY_POINT_GROUP)


def transformer_choices() -> list[str]:
    """The names of the installed back ends, sorted."""
    return sorted({*Transformer.registered, *_entry_points().names})


def _require_known(name: str) -> None:
    if name not in Transformer.registered and name not in transformer_choices():
        raise ValueError(
            f"there is no back end {name!r}; the choices are {', '.join(transformer_choices())}"
        )


def transformer_class(name: str) -> type[Transformer]:
    if name not in Transformer.registered:
        if name not in (installed := _entry_points()).names:
            _require_known(name)
        try:
            Transformer.registered[name] = installed[name].load()
        except (ImportError, OSError) as error:
            raise UnsupportedTransformerException(
                f"the back end {name!r} cannot start: {error}\n"
                "Fix: install what is missing, or choose another back end with NGRAPH_BACKEND."
            ) from error
    return Transformer.registered[name]


def allocate_transformer(name: str, *, check_finite: bool = False, **kw: Any) -> Transformer:
    """A new transformer of the back end `name`, with the options `kw`."""
    transformer = transformer_class(name)(**kw)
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
    _require_known(name)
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
