"""The path of `ngraph.ops.sparse` in pickles of the release."""

from ngraph.ops.sparse import *  # noqa: F403
