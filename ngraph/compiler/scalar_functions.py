"""The released path of `ngraph.ir.scalar_functions`."""

from ngraph.ir.scalar_functions import *  # noqa: F403
