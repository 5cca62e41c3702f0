"""Reading and writing ONNX models. This needs the extra `onnx`."""

from ngraph.util.extras import install_hint as _install_hint

try:
    import onnx as _onnx  # noqa: F401
except ImportError as _error:
    raise ImportError(f"onnx cannot be loaded ({_error})\nFix: {_install_hint('onnx')}") from _error

from ngraph.frontends.onnx.exporting.model import export
from ngraph.frontends.onnx.importing.model import load

__all__ = ["export", "load"]
