"""Folders for data sets."""

import os
from typing import overload

__all__ = ["get_data_cache_or_nothing", "valid_path_append"]


@overload
def valid_path_append(path: str | os.PathLike[str], name: str = ..., /) -> str: ...
@overload
def valid_path_append(path: str | os.PathLike[str], a: str, b: str, /, *rest: str) -> list[str]: ...
def valid_path_append(path: str | os.PathLike[str], *names: str) -> str | list[str]:
    """Make the folder `path`, and join each name to it: one path, or a list for several."""
    folder = os.path.expanduser(path)
    os.makedirs(folder or os.curdir, exist_ok=True)
    joined = [os.path.join(folder, name) for name in names] or [folder]
    return joined[0] if len(joined) == 1 else joined


def get_data_cache_or_nothing(subdir: str | None = "") -> str:
    """The folder `subdir` under `$NGRAPH_DATA_CACHE_DIR`, made if need be; '' if that is unset."""
    root = os.environ.get("NGRAPH_DATA_CACHE_DIR")
    if not root:
        return ""
    return valid_path_append(os.path.join(root, subdir) if subdir else root)
