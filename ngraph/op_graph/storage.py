"""The released path of `ngraph.graph.storage`."""

from ngraph.graph.storage import *  # noqa: F403

# Pickles name these.
from ngraph.graph.storage import _copy_constant as _copy_constant
from ngraph.transformers.variables import *  # noqa: F403
from ngraph.transformers.variables import _copy_storage as _copy_storage
