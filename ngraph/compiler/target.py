"""The released path of `ngraph.schedule.target`."""

from ngraph.schedule.target import *  # noqa: F403
