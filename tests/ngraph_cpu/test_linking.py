"""Object code in each system's format, and the symbols that it needs."""

import ctypes
import dataclasses
import gc
import platform
import re
import threading
import time

import pytest

import ngraph.transformers as ngt
from ngraph.testing import BackendSuite
from ngraph_cpu import binding, linker, runtime
from ngraph_cpu.executable import CPUExecutable
from ngraph_cpu.linker import Library, object_code
from ngraph_cpu.machine import Machine
from ngraph_cpu.workspace import Workspace
from tests.marks import posix_only

APPLE = dataclasses.replace(Machine.baseline("neon"), triple="arm64-apple-darwin23", cpu="apple-m1")
MATH = [x + f for x in ("sin", "cos", "pow", "erf", "erfc", "fmod") for f in ("", "f")]
# ISO C and POSIX have all of these, and so has libSystem.
C_LIBRARY = [*MATH, "bzero", "memcpy", "memmove", "memset", "clock_gettime", "sched_yield"]
with_jit_link = posix_only("linker for Mach-O")

# It writes the far end of its frame first, which on Windows needs the pages between touched.
LARGE_FRAME = """
define i64 @step(i64 %x) nounwind {
  %frame = alloca [50000 x i64], align 64
  store volatile i64 %x, ptr %frame
  %y = load volatile i64, ptr %frame
  ret i64 %y
}
"""


def link_for_apple(text, exports, imports):
    """LLVM's linker reads the object and resolves it, though its code cannot run here."""
    somewhere = ctypes.cast(ctypes.pythonapi.Py_IncRef, ctypes.c_void_p).value
    code = object_code(APPLE, text)
    assert code[:8] == bytes.fromhex("cffaedfe0c000001")  # 64-bit Mach-O, for arm64
    prefix = "_" * (platform.system() != "Darwin")
    symbols = {prefix + name: somewhere for name in imports}
    library = Library(code, [prefix + name for name in exports], symbols)
    assert all(library.address(prefix + name) for name in exports)


@with_jit_link
def test_the_runtime_links_for_apple_with_python_and_the_c_library():
    text = runtime.source(APPLE)
    pythons = [x for x in re.findall(r"@(Py\w+)", text) if hasattr(ctypes.pythonapi, x)]

    link_for_apple(text, ["ngraph_launch", "ngraph_work"], [*C_LIBRARY, *pythons])


@with_jit_link
def test_a_large_frame_links_for_apple_with_nothing():
    link_for_apple(LARGE_FRAME, ["step"], [])


@with_jit_link
def test_a_symbol_that_apple_lacks_is_noticed():
    text = "declare void @sincos()\ndefine void @step() {\ncall void @sincos()\nret void\n}"

    with pytest.raises(RuntimeError, match="Failed to materialize"):
        link_for_apple(text, ["step"], C_LIBRARY)


@with_jit_link
@pytest.mark.slow
class TestEveryProgramLinksForApple(BackendSuite):
    """The suite reaches every primitive, scalar function and dtype."""

    def make_transformer(self):
        class AlsoForApple(type(ngt.allocate_transformer("numpy"))):
            def compile(self, program):
                executable = CPUExecutable(program, APPLE, APPLE.target(2), False, Workspace())
                imports = [*C_LIBRARY, *runtime.runtime().symbols]
                link_for_apple(executable.llvm_ir, ["step"], imports)
                return super().compile(program)

        return AlsoForApple()


class TestApplesCodeRunsOnLinux(BackendSuite):
    """The two systems pass the arguments of these functions alike."""

    __test__ = (platform.system(), platform.machine()) == ("Linux", "aarch64")

    @pytest.fixture(autouse=True)
    def _names_with_underscores(self, monkeypatch):
        own = {x: ctypes.cast(ctypes.CDLL(None)[x], ctypes.c_void_p).value for x in C_LIBRARY}

        class MachO(Library):
            def __init__(self, code, exports, imports):
                symbols = {f"_{name}": x for name, x in (own | imports).items()}
                super().__init__(code, [f"_{name}" for name in exports], symbols)

            def address(self, name):
                return super().address(f"_{name}")

        monkeypatch.setattr(binding, "Library", MachO)

    def make_transformer(self):
        transformer = ngt.allocate_transformer("cpu", isa="neon")
        transformer.machine = APPLE
        return transformer


def test_a_large_frame_runs_on_a_new_stack():
    library, results = Library(object_code(Machine.host(), LARGE_FRAME), ["step"]), []
    step = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.address("step"))

    (thread := threading.Thread(target=lambda: results.append(step(2**40)))).start()
    thread.join()

    assert results == [2**40]


def test_workers_spin_on_arm_with_an_instruction_that_takes_time():
    machine = Machine.baseline("neon")
    isb, yield_ = (x.to_bytes(4, "little") for x in (0xD5033FDF, 0xD503203F))

    code = object_code(machine, runtime.source(machine))

    assert isb in code and yield_ not in code


def test_the_native_clock_counts_nanoseconds():
    clock = ctypes.CFUNCTYPE(ctypes.c_int64)(runtime.runtime().symbols["ngraph_nanoseconds"])

    before, start, inner_start = time.perf_counter_ns(), clock(), time.perf_counter_ns()
    time.sleep(0.05)
    inner_end, end, after = time.perf_counter_ns(), clock(), time.perf_counter_ns()

    assert 0.9 * (inner_end - inner_start) < end - start < 1.1 * (after - before)


def test_code_that_is_dropped_while_another_thread_compiles_is_unloaded_later():
    code = object_code(Machine.host(), LARGE_FRAME)
    libraries = [Library(code, ["step"]), Library(code, ["step"])]
    first = libraries[0]._loaded

    with linker.LLVM_LOCK:
        (dropping := threading.Thread(target=lambda: libraries.pop(0) and gc.collect())).start()
        dropping.join()
        assert not first.closed
    libraries.clear()

    assert first.closed
