"""Which attributes of modules the ops of a graph were built from.

Unlike a trace, a graph cannot be made again when one changes. So running it then warns, unless the
module has built other ops since, which the assignment was presumably meant for.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet, finalize

from ngraph.graph.context import building, overriding
from ngraph.graph.op import Op
from ngraph.graph.origins import is_eager
from ngraph.graph.outdated import Outdated
from ngraph.util import trees

T = TypeVar("T")

# By the id of a module, which may define `==`: the names that were read, and the ops that resulted.
_built: dict[int, tuple[set[str], WeakSet[Op]]] = {}


class GraphReads:
    """Stands in for `Captures` outside `jit`."""

    def __init__(self) -> None:
        self.names: dict[int, tuple[Any, set[str]]] = {}

    def note_read(self, module: Any, name: str, *_: Any) -> None:
        self.names.setdefault(id(module), (module, set()))[1].add(name)

    def _ignore(self, *_: Any) -> None:
        pass

    add = skip = note_write = _ignore


def noting_reads(build: Callable[[], T]) -> T:
    if building.captures is not None:
        return build()
    with overriding(captures=(reads := GraphReads())):
        result = build()
    leaves = [result] if isinstance(result, Op) else trees.flatten(result)[0]
    ops = [x for x in leaves if isinstance(x, Op) and x.inputs and not is_eager(x)]
    for key, (module, read) in reads.names.items() if ops else ():
        if key not in _built:
            finalize(module, _built.pop, key, None)
        names, earlier = _built.setdefault(key, (set(), WeakSet()))
        for op in earlier if Outdated.ops else ():
            Outdated.ops.pop(op, None)
        names |= read
        earlier.update(ops)
    return result


def outdate(module: Any, name: str) -> None:
    """The attribute is getting another value."""
    names, ops = _built.get(id(module), ((), ()))
    if name in names and building.captures is None:
        Outdated.ops.update(dict.fromkeys(ops, f"{type(module).__name__}.{name}"))
        Outdated.changes += 1
