"""The path of `ngraph.ops.sampling` in pickles of the release."""

from ngraph.ops.sampling import *  # noqa: F403
