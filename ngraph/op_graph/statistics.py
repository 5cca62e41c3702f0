"""The path of `ngraph.ops.reductions.statistics` in pickles of the release."""

from ngraph.ops.reductions.statistics import *  # noqa: F403
