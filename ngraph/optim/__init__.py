"""Optimizers. Each builds ops, so its update is compiled into the training step."""

from ngraph.optim.adam import Adam
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.sgd import SGD

__all__ = ["SGD", "Adam", "Optimizer"]
