"""The released path of `ngraph.ir.passes.rewrite`."""

from ngraph.ir.passes.rewrite import *  # noqa: F403
