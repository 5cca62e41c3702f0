"""The path of `ngraph.ops.nn.attention` in pickles of the release."""

from ngraph.ops.nn.attention import *  # noqa: F403
