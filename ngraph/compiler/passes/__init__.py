"""The released path of `ngraph.ir.passes`."""

from ngraph.ir.passes import *  # noqa: F403
