"""Finding the line of the user's program that is running."""

import contextlib
import functools
import linecache
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
# Recipes are programs written against the library, so their lines count as a user's.
_RECIPES = os.path.join(_PACKAGE, "cli") + os.sep


class Source(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quoted(self) -> str:
        return f"{self}    {linecache.getline(self.file, self.line).strip()}".rstrip()


class DerivativeSource(Source):
    """The line of a forward op, as the ops of its derivative carry it."""

    of: str


@functools.lru_cache(maxsize=1024)
def _derivative_source(source: Source, kind: str) -> Source:
    derived = DerivativeSource(*source)
    derived.of = kind
    return derived


def derivative_source(source: Source, kind: str) -> Source:
    return source if isinstance(source, DerivativeSource) else _derivative_source(source, kind)


def listed(sources: Iterable[Source]) -> str:
    """As in "model.py:3,7 train.py:12"."""
    files: dict[str, list[str]] = {}
    for file, line in sorted(sources):
        files.setdefault(os.path.basename(file), []).append(str(line))
    return " ".join(f"{file}:{','.join(lines)}" for file, lines in files.items())


@functools.lru_cache(maxsize=1024)
def is_library(file: str) -> bool:
    if file.startswith(_PACKAGE):
        return not file.startswith(_RECIPES)
    return file in (contextlib.__file__, functools.__file__) or file.startswith(_NUMPY)


def _user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and is_library(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def running_modules() -> set[str]:
    """The library's modules that run between the user's line and the caller, which is included."""
    frame, names = sys._getframe(1), []
    while frame.f_back is not None and is_library(frame.f_code.co_filename):
        names.append(frame.f_globals.get("__name__", ""))
        frame = frame.f_back
    return {name for name in names if name.startswith("ngraph.")}


def user_line() -> Source:
    frame, _ = _user_frame()
    return Source(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str) -> None:
    """Warn, pointing at the user's line however deep in the library this is."""
    warnings.warn(message, stacklevel=_user_frame()[1])
