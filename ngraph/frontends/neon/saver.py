"""`Saver`, at its legacy import path. This also makes neon's optimizers known to `ng.save`."""

from ngraph.checkpoint import Saver
from ngraph.checkpoint.slots import keeper_of
from ngraph.frontends.neon.optimizer import Optimizer
from ngraph.frontends.neon.saved_slots import NeonKeeper

__all__ = ["Saver"]

keeper_of.register(Optimizer, NeonKeeper)
