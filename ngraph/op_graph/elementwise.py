"""The path of `ngraph.ops.elementwise.base` in pickles of the release."""

from ngraph.ops.elementwise.base import *  # noqa: F403
