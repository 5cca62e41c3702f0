"""Refusing a computation that cannot fit, before anything is allocated."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from ngraph.ir import Node

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def host_memory() -> int | None:
    """The bytes that this process could hold, where the system says."""
    limits = []
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if sys.platform != "win32":
        import resource

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(cap)
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits, default=None)


def require_memory(
    needed: int, tensors: Callable[[], Iterable[Node]], device: tuple[str, int] | None = None
) -> None:
    """Raise `MemoryError`, naming the largest of `tensors`, if there are fewer than `needed` bytes.

    `device` is the name and the size of the memory, if that is not the host's.
    """
    name, available = device or (None, host_memory() if needed > 2**24 else None)
    if available is None or needed <= available:
        return
    lines = [f"the computation needs {needed / 2**30:,.1f} GiB, of {available / 2**30:,.1f} GiB"]
    lines[0] += f" on {name}" if name else ""
    for node in sorted(set(tensors()), key=lambda node: -node.nbytes)[:5]:
        where = node.source.quoted() if node.source else ""
        lines.append(f"  {node.nbytes / 2**30:,.1f} GiB  {node.dtype}{list(node.shape)}  {where}")
    raise MemoryError("\n".join([*lines, "Fix: shorten an axis of these, such as the batch."]))
