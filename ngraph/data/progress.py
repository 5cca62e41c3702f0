"""Progress bars for reading. They show only where a command asks for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

# Less work than this is over before a bar could be read.
_LEAST = {"B": 2**22, "cell": 10**5, "image": 200}
_hidden = ContextVar[bool | None]("hidden", default=True)


@contextmanager
def shown_progress(hidden: bool | None) -> Iterator[None]:
    """`hidden` is tqdm's `disable`: with None, bars show on a terminal only."""
    token = _hidden.set(hidden)
    try:
        yield
    finally:
        _hidden.reset(token)


def progress_bar(what: str, total: int, unit: str) -> "tqdm[Any]":
    hidden = True if total < _LEAST[unit] else _hidden.get()
    return tqdm(desc=what, total=total, unit=unit, unit_scale=unit != "image", disable=hidden)
