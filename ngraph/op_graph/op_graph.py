"""Every op function, under the path that legacy programs use."""

from ngraph.core import *  # noqa: F403
