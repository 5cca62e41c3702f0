"""Finding the classes of back ends by name. They are imported only when asked for."""

from typing import Any

from ngraph.util import legacy

_ENTRY_POINT_GROUP = "ngraph.transformers"

# The classes that have been defined or loaded so far.
registered: dict[str, Any] = {}


class UnsupportedTransformerException(RuntimeError):
    """A back end cannot start here. The message gives the cause and the fix."""


def _entry_points() -> Any:
    from importlib.metadata import entry_points  # slow to import

    return entry_points(group=_ENTRY_POINT_GROUP)


def transformer_choices() -> list[str]:
    """The names of the installed back ends, sorted."""
    return sorted({*registered, *_entry_points().names})


def require_known(name: str) -> None:
    if name not in registered and name not in transformer_choices():
        if name in legacy.BACK_ENDS:
            raise ValueError(legacy.absence(f"back end {name!r}", legacy.BACK_ENDS[name]))
        raise ValueError(
            f"there is no back end {name!r}; the choices are {', '.join(transformer_choices())}"
        )


def transformer_class(name: str) -> Any:
    if name not in registered:
        if name not in (installed := _entry_points()).names:
            require_known(name)
        try:
            registered[name] = installed[name].load()
        except (ImportError, OSError) as error:
            raise UnsupportedTransformerException(
                f"the back end {name!r} cannot start: {error}\n"
                "Fix: install what is missing, or choose another back end with NGRAPH_BACKEND."
            ) from error
    return registered[name]
