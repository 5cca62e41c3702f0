"""The released path of `ngraph.ir.nodes`."""

from ngraph.ir.nodes import *  # noqa: F403
