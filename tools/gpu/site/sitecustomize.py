"""Python runs this first in each stage, if the check has installed CUDA's headers itself.

They go last on `sys.path`, which PYTHONPATH cannot do, because JAX looks for its libraries in the
first folder of the package `nvidia`.
"""

import importlib.util
import os
import site
import sys
from importlib.machinery import PathFinder

prefix = os.environ["GPU_CHECK_HEADERS"]
sys.path += filter(os.path.isdir, site.getsitepackages([prefix]))

# This file hides any other of its name, such as the emulator's.
others = [x for x in sys.path if x != os.path.dirname(__file__)]
if (hidden := PathFinder.find_spec("sitecustomize", others)) and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
