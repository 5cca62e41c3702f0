"""The processes that train together: one, or the ranks of an MPI job."""

from typing import Any

from ngraph import optim
from ngraph.distributed import DataParallel
from ngraph.distributed.world import world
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

    def give_up(self) -> None:
        """After an error, leave no rank waiting."""


class Ranks(Team):
    def __init__(self) -> None:
        self.rank, self.size = world().rank, world().size

    def total(self, *numbers: float) -> list[float]:
        return world().total(*numbers)

    def joint(self, optimizer: optim.Optimizer, network: Any, max_rows: int) -> optim.Optimizer:
        # Then the run does not depend on the number of ranks, and rank 0 holds all its state.
        for module in network._modules():
            if isinstance(module, BatchNorm):
                module.across_ranks = True
        return DataParallel(optimizer, max_rows=max_rows)

    def give_up(self) -> None:
        if self.size > 1:
            world().abort()
