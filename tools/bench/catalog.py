"""Everything that a contest can be held on, by name."""

import importlib
from typing import Any

from tools.bench import science, workloads
from tools.bench.imported import IMPORTED
from tools.bench.networks import NETWORKS
from tools.bench.operations import OPERATIONS


def names() -> list[str]:
    return [*workloads.names(), *NETWORKS, *IMPORTED, *OPERATIONS, *science.names()]


def load(name: str) -> Any:
    """An object with a workload's functions."""
    if name in science.names():
        return importlib.import_module(f"{science.__name__}.{name}")
    return (NETWORKS | IMPORTED | OPERATIONS).get(name) or workloads.load(name)
