"""The released path of `ngraph.graph.op`."""

from ngraph.graph.op import *  # noqa: F403
