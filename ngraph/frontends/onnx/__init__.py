"""Reading and writing ONNX models. This needs the extra `onnx`."""

try:
    import onnx as _onnx  # noqa: F401
except ImportError as _error:
    raise ImportError(
        f"ONNX support needs the onnx package: {_error}\nFix: pip install 'ngraph-compiler[onnx]'."
    ) from _error

from ngraph.frontends.onnx.exporting.model import export
from ngraph.frontends.onnx.importing.model import load

__all__ = ["export", "load"]
