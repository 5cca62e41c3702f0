"""Refusing a computation that cannot fit, before anything is allocated."""

from collections.abc import Callable, Iterable

from ngraph.ir import Node
from ngraph.util.system import host_memory as host_memory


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
