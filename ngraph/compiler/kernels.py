"""The released path of `ngraph.schedule.pipeline`."""

from ngraph.schedule.pipeline import *  # noqa: F403
