"""The released path of `ngraph.ops.indexing.lookup`."""

from ngraph.ops.indexing.lookup import *  # noqa: F403
