"""The path of `ngraph.ops.linalg.multiplication` in pickles of the release."""

from ngraph.ops.linalg.multiplication import *  # noqa: F403
