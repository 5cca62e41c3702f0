"""Layers, optimizers and training loops over named axes."""

# ruff: noqa: F403
from ngraph.frontends.neon.axis import *
from ngraph.op_graph.axes import make_axes as make_axes
