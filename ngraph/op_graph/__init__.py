"""Released import paths. The code is in `ngraph.graph`, `ngraph.ops` and `ngraph.autodiff`."""

from ngraph.op_graph import axes as axes
from ngraph.op_graph import convolution as convolution
from ngraph.op_graph import ctc as ctc
from ngraph.op_graph import debug as debug
from ngraph.op_graph import lookuptable as lookuptable
from ngraph.op_graph import op as op
from ngraph.op_graph import op_graph as op_graph
from ngraph.op_graph import pooling as pooling
from ngraph.op_graph import positions as positions
from ngraph.op_graph import storage as storage
