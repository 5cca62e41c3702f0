"""NumPy's functions and the Python array API standard, on ops.

Results are ops, which give their values when looked at. Dtypes default to NumPy's.
"""

# ruff: noqa: F403
from ngraph.numpy import fft as fft
from ngraph.numpy import linalg as linalg
from ngraph.numpy.conversion import *
from ngraph.numpy.counting import *
from ngraph.numpy.creation import *
from ngraph.numpy.dtypes import *
from ngraph.numpy.elementwise import *
from ngraph.numpy.joining import *
from ngraph.numpy.manipulation import *
from ngraph.numpy.numerical import *
from ngraph.numpy.padding import *
from ngraph.numpy.products import *
from ngraph.numpy.reductions import *
from ngraph.numpy.searching import *
from ngraph.numpy.sets import *
from ngraph.numpy.statistics import *
from ngraph.util.dtypes import dtype_named as _dtype_named


def __getattr__(name: str) -> type:
    # The package that defines bfloat16 is slow to import.
    if name == "bfloat16":
        return _dtype_named(name).type
    raise AttributeError(f"module 'ngraph.numpy' has no attribute {name!r}")
