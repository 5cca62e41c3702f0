"""The path of `ngraph.ops.elementwise.functions` in pickles of the release."""

from ngraph.ops.elementwise.functions import *  # noqa: F403
