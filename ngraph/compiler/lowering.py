"""The released path of `ngraph.graph.lowering`."""

from ngraph.graph.lowering import *  # noqa: F403
