"""Everything that a contest can be held on, by name."""

from typing import Any

from tools.bench import workloads
from tools.bench.networks import NETWORKS
from tools.bench.operations import OPERATIONS


def names() -> list[str]:
    return [*workloads.names(), *NETWORKS, *OPERATIONS]


def load(name: str) -> Any:
    """An object with a workload's functions."""
    return NETWORKS.get(name) or OPERATIONS.get(name) or workloads.load(name)
