"""Workloads from numerical science. Each module is one, written as those in `workloads` are.

Its `Step` gives a number that every library must agree on, which need not be a loss.
"""

import pkgutil


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))
