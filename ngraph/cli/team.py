"""The processes that train together: one, or the ranks of an MPI job."""

from collections.abc import Mapping
from typing import Any

from ngraph import optim
from ngraph.frontends.neon import BatchNorm


class Team:
    """One process alone."""

    rank, size = 0, 1

    def share(self, count: int) -> range:
        """This rank's part of `count` examples. Parts differ by one at most."""
        return range(-(-count * self.rank // self.size), -(-count * (self.rank + 1) // self.size))

    def total(self, *numbers: float) -> list[float]:
        return list(numbers)

    def joint(self, optimizer: optim.Optimizer, network: Any, max_rows: int) -> optim.Optimizer:
        return optimizer

    def require_same(self, facts: Mapping[str, Any]) -> None:
        """Raise unless all ranks have these facts."""

    def give_up(self) -> None:
        """After an error, leave no rank waiting."""


class Ranks(Team):
    def __init__(self) -> None:
        # Under a launcher this import starts MPI.
        from ngraph.distributed.world import world

        self._world = world()
        self.rank, self.size = self._world.rank, self._world.size

    def total(self, *numbers: float) -> list[float]:
        return self._world.total(*numbers)

    def require_same(self, facts: Mapping[str, Any]) -> None:
        first, *others = self._world.shared(dict(facts))
        for rank, other in enumerate(others, 1):
            if differing := [name for name in first if other[name] != first[name]]:
                raise ValueError(f"ranks 0 and {rank} differ in {', '.join(differing)}")

    def joint(self, optimizer: optim.Optimizer, network: Any, max_rows: int) -> optim.Optimizer:
        from ngraph.distributed import DataParallel, sync_batch_norm

        # Then the run does not depend on the number of ranks, and rank 0 holds all its state.
        for module in sync_batch_norm(network)._modules():
            if isinstance(module, BatchNorm):
                module.across_ranks = True
        return DataParallel(optimizer, max_rows=max_rows)

    def give_up(self) -> None:
        if self.size > 1:
            self._world.abort()
