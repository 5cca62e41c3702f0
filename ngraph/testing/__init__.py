"""Helpers for testing programs that are written with ngraph, and back ends."""

# ruff: noqa: F403
import inspect as _inspect
import typing as _typing

from ngraph.testing.backend_suite import BackendSuite as BackendSuite
from ngraph.testing.conv_utils import *
from ngraph.testing.decorators import *
from ngraph.testing.error_check import *
from ngraph.testing.execution import *
from ngraph.testing.random import *

if not _typing.TYPE_CHECKING:
    # Without the submodules, as `import *` would replace the caller's `random`.
    __all__ = [k for k, x in list(globals().items()) if k[0] != "_" and not _inspect.ismodule(x)]
