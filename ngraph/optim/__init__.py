"""Optimizers. Each builds ops, so its update is compiled into the training step."""

from ngraph.optim.adafactor import Adafactor
from ngraph.optim.adaptive import Adadelta, Adagrad, Ftrl, RMSProp
from ngraph.optim.bayesian import SGLD, VariationalSGD
from ngraph.optim.loss_scale import LossScale
from ngraph.optim.moments import LAMB, Adam, Adamax, AdamW, Lion, Nadam
from ngraph.optim.muon import Muon
from ngraph.optim.natural_gradient import NaturalGradient
from ngraph.optim.optimizer import MultiOptimizer, Optimizer, TrainState
from ngraph.optim.schedules import (
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    PiecewiseConstant,
    PolynomialDecay,
    Warmup,
)
from ngraph.optim.sgd import SGD
from ngraph.optim.shampoo import Shampoo
from ngraph.optim.soap import SOAP
from ngraph.optim.state import OptimizerState, restore_state, state_dict
from ngraph.optim.weight_norm import WeightNorm
from ngraph.optim.wrappers import EMA, Accumulate

__all__ = [
    "EMA",
    "LAMB",
    "SGD",
    "SGLD",
    "SOAP",
    "Accumulate",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "CosineDecay",
    "ExponentialDecay",
    "Ftrl",
    "InverseTimeDecay",
    "Lion",
    "LossScale",
    "MultiOptimizer",
    "Muon",
    "Nadam",
    "NaturalGradient",
    "Optimizer",
    "OptimizerState",
    "PiecewiseConstant",
    "PolynomialDecay",
    "RMSProp",
    "Shampoo",
    "TrainState",
    "VariationalSGD",
    "Warmup",
    "WeightNorm",
    "restore_state",
    "state_dict",
]
