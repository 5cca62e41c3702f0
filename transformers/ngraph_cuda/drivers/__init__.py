"""The small part of the CUDA driver that the back end needs, from either of two libraries."""

import importlib
import threading

from ngraph_cuda.drivers.base import Driver
from ngraph_cuda.drivers.pool import Memory

__all__ = ["Driver", "Memory", "driver_for"]

_MODULES = {"cuda-bindings": "bindings", "pycuda": "pycuda"}
_drivers: dict[tuple[str, int | None], Driver] = {}
_lock = threading.Lock()


def driver_for(name: str, device: int | None) -> Driver:
    """A process has one for each device, so its transformers share one stream."""
    if name not in _MODULES:
        raise ValueError(f"there is no driver {name!r}; the choices are {', '.join(_MODULES)}")
    with _lock:
        if (name, device) not in _drivers:
            module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
            new = module.DRIVER(device)
            _drivers[name, device] = _drivers.setdefault((name, new.device), new)
        return _drivers[name, device]
