"""The path of `ngraph.ops.elementwise.arithmetic` in pickles of the release."""

from ngraph.ops.elementwise.arithmetic import *  # noqa: F403
