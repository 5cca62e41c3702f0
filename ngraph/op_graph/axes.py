"""The released path of `ngraph.graph.axes`."""

from ngraph.graph.axes import *  # noqa: F403
