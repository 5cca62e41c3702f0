"""Layers and losses with PyTorch's names, arguments, defaults and weights."""

# ruff: noqa: F403
from ngraph.nn import functional as functional
from ngraph.nn import init as init
from ngraph.nn.containers import *
from ngraph.nn.dropout import *
from ngraph.nn.linear import *
from ngraph.nn.module import *
from ngraph.nn.normalization import *
