"""NumPy's functions and the Python array API standard, on ops.

Results are ops, which give their values when looked at. Dtypes default to NumPy's.
"""

# ruff: noqa: F403
from ngraph.numpy.conversion import *
