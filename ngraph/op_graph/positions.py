"""The released path of `ngraph.graph.positions`."""

from ngraph.graph.positions import *  # noqa: F403
