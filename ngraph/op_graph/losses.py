"""The path of `ngraph.ops.nn.losses` in pickles of the release."""

from ngraph.ops.nn.losses import *  # noqa: F403
