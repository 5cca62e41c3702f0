"""The path of `ngraph.ops.elementwise.activations` in pickles of the release."""

from ngraph.ops.elementwise.activations import *  # noqa: F403
