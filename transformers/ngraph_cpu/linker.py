"""LLVM's part: compiling a module to object code, caching that, and loading it."""

import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from cachetools import LRUCache

from ngraph.transformers import cache
from ngraph.util import forks, system
from ngraph_cpu.machine import Machine

# Every call of llvmlite is made under this, so that a fork never finds llvmlite's own lock taken.
LLVM_LOCK = forks.lock(forks.COMPILER)


def is_windows(machine: Machine) -> bool:
    return "-windows" in machine.triple


def object_code(machine: Machine, text: str) -> bytes:
    """The module's text is already optimized, so no passes run."""
    with LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        target = _target_machine(machine)
        module.triple = target.triple
        if "-apple" in machine.triple:
            # The layout gives names the underscore with which Mach-O's linker looks for them.
            module.data_layout = str(target.target_data)
        module.verify()
        code: bytes = target.emit_object(module)
    return code


_recent: LRUCache[str, bytes] = LRUCache(2**24, getsizeof=len)


def cached_code(parts: Sequence[object], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which `parts` decide, from memory or from the disk if it is there."""
    key = cache.key_of(llvmlite.__version__, *parts)
    with LLVM_LOCK:
        data = _recent.get(key)
    if data is None and (data := cache.fetch(key)) is None:
        cache.store(key, data := make())
    if len(data) <= _recent.maxsize:
        with LLVM_LOCK:
            _recent[key] = data
    return data


@functools.cache
def _target_machine(machine: Machine) -> Any:
    _initialize()
    triple, reloc, codemodel = machine.triple, "pic", "small"
    if is_windows(machine):
        # The linker there may put sections any distance apart, so addresses take 64 bits. COFF's
        # unwinding tables cannot hold those, and ELF keeps Windows' calling convention.
        triple, reloc, codemodel = f"{triple}-elf", "static", "large"
    return llvm.Target.from_triple(triple).create_target_machine(
        machine.cpu, machine.features, opt=2, reloc=reloc, codemodel=codemodel
    )


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _linker() -> Any:
    _initialize()
    # JITLink keeps the sections of an object together. The older linker maps each by itself, and
    # with 32-bit offsets aborts the process when two lie more than 2 GiB apart. It is the only
    # one that llvmlite has on Windows.
    has_jit_link = not is_windows(Machine.host())
    return llvm.create_lljit_compiler(use_jit_link=has_jit_link, suppress_errors=True)


_unused: list[Any] = []


def _unload(loaded: Any) -> None:
    """The collector may call this in a thread that holds any lock, so it waits for none."""
    _unused.append(loaded)
    if LLVM_LOCK.acquire(blocking=False):
        try:
            while _unused:
                _unused.pop().close()
        finally:
            LLVM_LOCK.release()


class Library:
    """Object code in memory, until this is collected. An unresolved symbol is an exception."""

    _numbers = itertools.count()

    def __init__(
        self, code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None
    ) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in {**system.c_functions(), **(imports or {})}.items():
            builder.import_symbol(name, address)
        with LLVM_LOCK:
            self._linker = _linker()
            self._loaded = builder.link(self._linker, f"ngraph{next(self._numbers)}")
        weakref.finalize(self, _unload, self._loaded).atexit = False

    def address(self, name: str) -> int:
        return int(self._loaded[name])
