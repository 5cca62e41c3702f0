"""The released path of `ngraph.autodiff.ctc`."""

from ngraph.autodiff.ctc import *  # noqa: F403
