"""`SaverFile`, at its legacy import path."""

from ngraph.checkpoint import SaverFile

__all__ = ["SaverFile"]
