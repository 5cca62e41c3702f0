"""Arrays on the device, as another library would offer them."""

import ctypes
from types import SimpleNamespace

from ngraph.util.device_arrays import DLTensor


def by_interface(array, **changes):
    fields = {"shape": array.shape, "typestr": array.dtype.str, "data": (array.address, False)}
    return SimpleNamespace(__cuda_array_interface__={**fields, "version": 3, **changes})


def by_dlpack(array):
    shape = (ctypes.c_int64 * 2)(*array.shape)
    tensor = DLTensor(array.address - 64, (2, 0), 2, 2, 32, 1, shape, None, 64)
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    return SimpleNamespace(
        __dlpack_device__=lambda: (2, 0),
        __dlpack__=lambda stream: wrap(ctypes.addressof(tensor), b"dltensor", None),
    )
