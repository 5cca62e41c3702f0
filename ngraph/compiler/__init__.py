"""Released import paths. The code is in `ngraph.ir` and `ngraph.schedule`."""

from ngraph.compiler import affine as affine
from ngraph.compiler import build as build
from ngraph.compiler import ir as ir
from ngraph.compiler import lowering as lowering
from ngraph.compiler import passes as passes
from ngraph.compiler import scalar_functions as scalar_functions
