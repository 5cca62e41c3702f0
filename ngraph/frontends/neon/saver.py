"""`Saver`, at its legacy import path."""

from ngraph.checkpoint import Saver as Saver
