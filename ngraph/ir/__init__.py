"""The tensor IR. Its nodes and primitives are named here; `build` makes them."""

from ngraph.ir.nodes import *  # noqa: F403
