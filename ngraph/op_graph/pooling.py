"""The released path of `ngraph.ops.nn.pooling`."""

from ngraph.ops.nn.pooling import *  # noqa: F403
