"""Every op function in one namespace, under the import path that legacy programs use."""

# ruff: noqa: F403
from ngraph.op_graph.activations import *
from ngraph.op_graph.arithmetic import *
from ngraph.op_graph.attention import *
from ngraph.op_graph.axes import Axes as Axes
from ngraph.op_graph.axes import UnmatchedAxesError as UnmatchedAxesError
from ngraph.op_graph.axes import make_axes as make_axes
from ngraph.op_graph.axes import make_axis as make_axis
from ngraph.op_graph.computation import *
from ngraph.op_graph.context import metadata as metadata
from ngraph.op_graph.context import with_op_metadata as with_op_metadata
from ngraph.op_graph.convolution import *
from ngraph.op_graph.ctc import *
from ngraph.op_graph.cumulative import *
from ngraph.op_graph.curvature import *
from ngraph.op_graph.debug import *
from ngraph.op_graph.derivatives import *
from ngraph.op_graph.effects import *
from ngraph.op_graph.einsum import *
from ngraph.op_graph.elementwise import *
from ngraph.op_graph.functions import *
from ngraph.op_graph.indexing import *
from ngraph.op_graph.logic import *
from ngraph.op_graph.lookuptable import *
from ngraph.op_graph.losses import *
from ngraph.op_graph.normalization import *
from ngraph.op_graph.numpy_style import *
from ngraph.op_graph.op import Op as Op
from ngraph.op_graph.pooling import *
from ngraph.op_graph.random import *
from ngraph.op_graph.reductions import *
from ngraph.op_graph.sampling import *
from ngraph.op_graph.slicing import *
from ngraph.op_graph.sorting import *
from ngraph.op_graph.sparse import *
from ngraph.op_graph.statistics import *
from ngraph.op_graph.storage import *
from ngraph.op_graph.views import *
