"""The released path of `ngraph.ops.nn.convolution`."""

from ngraph.ops.nn.convolution import *  # noqa: F403
