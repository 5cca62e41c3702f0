"""Changes to attributes, and the ops that were built before them."""

from weakref import WeakKeyDictionary

from ngraph.graph.op import Op, ancestors
from ngraph.util.source import warn


class Modes:
    """Counts changes to any module or `_mode`, so that most calls need not look at them."""

    changes = 0


class Outdated:
    # By op, the attribute as "Dropout.p". An op is forgotten once it has been reported.
    ops: WeakKeyDictionary[Op, str] = WeakKeyDictionary()
    changes = 0


def warn_if_outdated(computation: Op) -> None:
    found = [Outdated.ops.pop(op, None) for op in ancestors([computation])] if Outdated.ops else []
    for label in dict.fromkeys(filter(None, found)):
        warn(
            f"{label} was assigned to after the ops of this computation were built, and they keep "
            "the old value; build them again, or use ng.jit, which follows such changes"
        )
