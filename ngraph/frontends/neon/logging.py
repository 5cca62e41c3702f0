"""A progress bar, and a log handler whose lines do not break it."""

import logging
from collections.abc import Iterable, Sized
from typing import Any, Self, TextIO

from tqdm import tqdm

__all__ = ["PBStreamHandler", "ProgressBar"]


class ProgressBar(tqdm):  # type: ignore[type-arg]
    """Takes tqdm's keywords. Call it on an iterable, and loop over the result."""

    def __init__(self, iterable: Iterable[Any] | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(iterable, *args, **kwargs)
        self._arguments = args, kwargs

    def __call__(self, iterable: Iterable[Any]) -> Self:
        if self.iterable is not None:
            # tqdm closes a bar at the end of a loop, so another loop needs it set up again.
            self.close()
            super().__init__(iterable, *self._arguments[0], **self._arguments[1])
            self._instances.add(self)  # type: ignore[attr-defined]
        self.iterable = iterable
        if self.total is None and isinstance(iterable, Sized):
            self.total = len(iterable)
        return self


class PBStreamHandler(logging.StreamHandler[TextIO]):
    """Writes each record above any progress bars."""

    def __init__(self, stream: TextIO | None = None, level: int | str = logging.NOTSET) -> None:
        super().__init__(stream)
        self.setLevel(level)

    def emit(self, record: logging.LogRecord) -> None:
        with tqdm.external_write_mode(file=self.stream):
            super().emit(record)
