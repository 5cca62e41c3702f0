"""The released path of `ngraph.ir.affine`."""

from ngraph.ir.affine import *  # noqa: F403
