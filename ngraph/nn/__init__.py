"""Layers and losses with PyTorch's names, arguments, defaults and weights."""

# ruff: noqa: F403
from ngraph.nn.module import *
