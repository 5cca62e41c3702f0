"""The names of `ngraph` that need nothing above `tracing`.

The packages above it import this as `ng`, since `ngraph` itself imports them.
"""

# ruff: noqa: F403
from ngraph import linalg as linalg
from ngraph import transformers as transformers
from ngraph import tree as tree
from ngraph.autodiff.ctc import *
from ngraph.autodiff.curvature import *
from ngraph.autodiff.derivatives import *
from ngraph.graph.axes import Axes as Axes
from ngraph.graph.axes import AxesMap as AxesMap
from ngraph.graph.axes import Axis as Axis
from ngraph.graph.axes import DuplicateAxisNames as DuplicateAxisNames
from ngraph.graph.axes import FlattenedAxis as FlattenedAxis
from ngraph.graph.axes import IncompatibleAxesError as IncompatibleAxesError
from ngraph.graph.axes import UnmatchedAxesError as UnmatchedAxesError
from ngraph.graph.axes import make_axes as make_axes
from ngraph.graph.axes import make_axis as make_axis
from ngraph.graph.axes import slice_axis as slice_axis
from ngraph.graph.computation import *
from ngraph.graph.context import metadata as metadata
from ngraph.graph.context import with_op_metadata as with_op_metadata
from ngraph.graph.effects import *
from ngraph.graph.keys import *
from ngraph.graph.op import Op as Op
from ngraph.graph.storage import *
from ngraph.ops import complex_functions as _complex_functions  # noqa: F401
from ngraph.ops import complex_reductions as _complex_reductions  # noqa: F401
from ngraph.ops import methods as _methods  # noqa: F401
from ngraph.ops.assignment import *
from ngraph.ops.autocast import *
from ngraph.ops.contiguous import *
from ngraph.ops.elementwise.activations import *
from ngraph.ops.elementwise.arithmetic import *
from ngraph.ops.elementwise.base import *
from ngraph.ops.elementwise.functions import *
from ngraph.ops.elementwise.logic import *
from ngraph.ops.indexing.gather import *
from ngraph.ops.indexing.lookup import *
from ngraph.ops.indexing.sorting import *
from ngraph.ops.linalg.multiplication import *
from ngraph.ops.linalg.sparse_matrix import *
from ngraph.ops.nn.attention import *
from ngraph.ops.nn.convolution import *
from ngraph.ops.nn.losses import *
from ngraph.ops.nn.normalization import *
from ngraph.ops.nn.pooling import *
from ngraph.ops.numpy_style import *
from ngraph.ops.printing import *
from ngraph.ops.random import *
from ngraph.ops.reductions.basic import *
from ngraph.ops.reductions.cumulative import *
from ngraph.ops.reductions.statistics import *
from ngraph.ops.sampling import *
from ngraph.ops.slicing import *
from ngraph.ops.sparse import *
from ngraph.ops.views import *
from ngraph.tracing.callbacks import callback as callback
from ngraph.tracing.calls import cond as cond
from ngraph.tracing.calls import remat as remat
from ngraph.tracing.custom import custom_gradient as custom_gradient
from ngraph.tracing.custom import custom_jvp as custom_jvp
from ngraph.tracing.grad import grad as grad
from ngraph.tracing.grad import hessian as hessian
from ngraph.tracing.grad import jacobian as jacobian
from ngraph.tracing.jit import jit as jit
from ngraph.tracing.key_value_cache import KeyValueCache as KeyValueCache
from ngraph.tracing.loops import scan as scan
from ngraph.tracing.loops import while_loop as while_loop
from ngraph.tracing.module import Module as Module
from ngraph.tracing.unjitted import disable_jit as disable_jit
from ngraph.tracing.vmap import vmap as vmap
from ngraph.transformers import UnsupportedTransformerException as UnsupportedTransformerException
from ngraph.transformers import looks as _looks  # noqa: F401
from ngraph.transformers.default import default_transformer as default_transformer
from ngraph.transformers.finite.errors import NotFiniteError as NotFiniteError
from ngraph.transformers.variables import *
from ngraph.util.caches import *
from ngraph.util.names import NameableValue as NameableValue
from ngraph.util.names import NameScope as NameScope
from ngraph.util.names import ScopedNameableValue as ScopedNameableValue
from ngraph.util.names import name_scope as name_scope

__version__ = "0.1.0"
