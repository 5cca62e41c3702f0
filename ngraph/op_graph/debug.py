"""The released path of `ngraph.ops.printing`."""

from ngraph.ops.printing import *  # noqa: F403
