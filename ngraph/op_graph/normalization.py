"""The path of `ngraph.ops.nn.normalization` in pickles of the release."""

from ngraph.ops.nn.normalization import *  # noqa: F403
