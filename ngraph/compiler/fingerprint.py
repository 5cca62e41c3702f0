"""The released path of `ngraph.ir.fingerprint`."""

from ngraph.ir.fingerprint import *  # noqa: F403
