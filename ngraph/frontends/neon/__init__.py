"""Layers, optimizers and training loops over named axes."""

# ruff: noqa: F403
import inspect as _inspect
import typing as _typing

from ngraph.frontends.neon.activation import *
from ngraph.frontends.neon.argparser import *
from ngraph.frontends.neon.arrayiterator import *
from ngraph.frontends.neon.axis import *
from ngraph.frontends.neon.callbacks import *
from ngraph.frontends.neon.data import *
from ngraph.frontends.neon.graph import *
from ngraph.frontends.neon.initializer import *
from ngraph.frontends.neon.layer import *
from ngraph.frontends.neon.logging import *
from ngraph.frontends.neon.model import *
from ngraph.frontends.neon.optimizer import *
from ngraph.frontends.neon.saver import *
from ngraph.frontends.neon.saverfile import *
from ngraph.graph.axes import make_axes as make_axes
from ngraph.util.legacy import no_attribute as _no_attribute

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _no_attribute(__name__, name)

    # Without the submodules, as `import *` would replace the caller's `logging`.
    __all__ = [k for k, x in list(globals().items()) if k[0] != "_" and not _inspect.ismodule(x)]
