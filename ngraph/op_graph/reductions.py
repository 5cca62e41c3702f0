"""The path of `ngraph.ops.reductions.basic` in pickles of the release."""

from ngraph.ops.reductions.basic import *  # noqa: F403
