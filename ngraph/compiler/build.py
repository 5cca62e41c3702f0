"""The released path of `ngraph.ir.build`."""

from ngraph.ir.build import *  # noqa: F403
