"""The native runtime that all computations of a process share, and its pool of worker threads."""

import ctypes
import functools
import threading
from pathlib import Path
from typing import NoReturn

from ngraph.util import system
from ngraph.util.dtypes import Array
from ngraph_cpu.linker import LLVM_LOCK, Library, cached_code, is_windows, object_code
from ngraph_cpu.machine import Machine

# The first slots of a computation's table, as runtime.ll uses them. Slot 3 meters a loop's work.
SCRATCH_SLOT, SCRATCH_PITCH_SLOT, HOST_SLOT = 0, 1, 2
_EXCEPTION_SLOTS = slice(4, 7)
COUNTERS_SLOT, LENGTHS_SLOT, COLLECTIVES_SLOT, FIRST_BUFFER_SLOT = 7, 8, 9, 10

RAISED = 1
MOST_THREADS = 1024

_ENTRIES = ("ngraph_launch", "ngraph_ask_host", "ngraph_poll", "ngraph_nanoseconds")

# The attributes of `pythonapi` are shared, and libraries such as Numba set their `argtypes`.
_keep = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))


def source(machine: Machine) -> str:
    """The runtime's LLVM IR."""
    parts = "runtime.ll", "windows.ll" if is_windows(machine) else "posix.ll"
    text = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in parts)
    # Arm's YIELD takes no time on most cores, so workers would fall asleep between two kernels.
    # ISB waits for the pipeline to empty, which is of the order of x86's PAUSE.
    relax = "llvm.x86.sse2.pause()" if machine.is_x86 else "llvm.aarch64.isb(i32 15)"
    text = text.replace("  RELAX", f"  call void @{relax}")
    return text.replace("i32 CLOCK", f"i32 {system.clock_id()}")


class Runtime:
    def __init__(self) -> None:
        machine = Machine.host()
        text = source(machine)
        library = Library(
            cached_code([machine, text], lambda: object_code(machine, text)),
            [*_ENTRIES, "ngraph_work", "ngraph_forget_workers"],
        )
        # Workers run this code until the process ends, so not even shutdown may free it.
        _keep(library)
        self.symbols = {name: library.address(name) for name in _ENTRIES}
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library.address("ngraph_work"))
        self._forget = ctypes.CFUNCTYPE(None)(library.address("ngraph_forget_workers"))
        self._lock = threading.Lock()
        # The caller counts as the first thread.
        self.threads = 1
        system.at_fork(after_in_child=self._after_fork)

    def grow_pool(self, threads: int) -> None:
        with self._lock:
            for worker in range(self.threads, threads):
                threading.Thread(
                    target=self._work, args=(worker,), name=f"ngraph-{worker}", daemon=True
                ).start()
                self.threads = worker + 1

    def _after_fork(self) -> None:
        self._forget()
        self._lock = threading.Lock()
        self.threads = 1


_start = functools.cache(Runtime)


def runtime() -> Runtime:
    with LLVM_LOCK:
        return _start()


def raise_pending(table: Array) -> NoReturn:
    """Raise the exception that native code left in `table`, taking over its references."""
    references = [ctypes.c_void_p(int(address)) for address in table[_EXCEPTION_SLOTS]]
    error: BaseException = ctypes.cast(references[1], ctypes.py_object).value
    for reference in references:
        _release(reference)
    raise error
