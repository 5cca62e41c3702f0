"""Training PyTorch's models. This needs the extra `torch`."""

from ngraph.util.extras import install_hint as _install_hint

try:
    import torch as _torch  # noqa: F401
except ImportError as _error:
    raise ImportError(
        f"torch cannot be loaded ({_error})\nFix: {_install_hint('torch')}"
    ) from _error

from ngraph.frontends.torch.model import ImportedModule, load

__all__ = ["ImportedModule", "load"]
