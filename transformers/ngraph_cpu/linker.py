"""LLVM's part: compiling a module to object code, caching that, and loading it."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from cachetools import LRUCache

from ngraph.transformers import cache
from ngraph.util import forks
from ngraph_cpu.machine import Machine

# llvmlite holds this in every call, finalizers included.
LLVM_LOCK = forks.lock(forks.COMPILER, llvm.ffi.lib._lock._lock)


def object_code(machine: Machine, text: str) -> bytes:
    """The module's text is already optimized, so no passes run."""
    with LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = machine.triple
        module.verify()
        code: bytes = _target_machine(machine).emit_object(module)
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
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=2, reloc="pic", codemodel="small"
    )


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _linker() -> Any:
    _initialize()
    # JITLink keeps the sections of an object together. The older linker maps each by itself, and
    # aborts the process when a fragmented address space puts two more than 2 GiB apart.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Library:
    """Object code in memory, until this is collected. An unresolved symbol is an exception."""

    _numbers = itertools.count()

    def __init__(
        self, code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None
    ) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        with LLVM_LOCK:
            self._linker = _linker()
            self._loaded = builder.link(self._linker, f"ngraph{next(self._numbers)}")

    def address(self, name: str) -> int:
        return int(self._loaded[name])
