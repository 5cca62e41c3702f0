"""What differs between Linux, macOS and Windows."""

import ctypes
import errno
import functools
import io
import os
import signal
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ngraph.util import cgroups

if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _libc = ctypes.CDLL("ucrtbase")
    # The second is Ctrl-Break. No process can send another SIGTERM.
    STOP_SIGNALS = signal.SIGINT, signal.SIGBREAK
    # cmd.exe passes single quotes on.
    SHELL_QUOTE = '"'
else:
    import fcntl

    _libc = ctypes.CDLL(None, use_errno=True)
    STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
    SHELL_QUOTE = "'"

# Those that the generator calls, and those that LLVM calls for want of an instruction.
_MATH_FUNCTIONS = "ceil", "cos", "erf", "erfc", "floor", "fmod", "pow", "rint", "sin", "trunc"
_SECONDS_FOR_READERS = 10


# Cores and memory


def _sysctl(name: str) -> int:
    """A number that macOS reports, or 0."""
    value, size = ctypes.c_int64(), ctypes.c_size_t(8)
    _libc.sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, None)
    return value.value


def core_count() -> int:
    """Of the machine. Apple's efficiency cores are left out, as a step would wait for them."""
    fast = _sysctl("hw.perflevel0.logicalcpu") if sys.platform == "darwin" else 0
    return fast or os.cpu_count() or 1


def own_cores() -> set[int]:
    """Those that this process may run on."""
    if sys.platform == "linux":
        return set(os.sched_getaffinity(0))
    # With more than 64 cores, a mask describes only one group of them.
    if sys.platform == "win32" and core_count() <= 64:
        this_process, own, others = ctypes.c_void_p(-1), ctypes.c_size_t(), ctypes.c_size_t()
        if _kernel.GetProcessAffinityMask(this_process, ctypes.byref(own), ctypes.byref(others)):
            return {core for core in range(64) if own.value >> core & 1}
    return set(range(core_count()))


def parents_cores() -> set[int]:
    """Those that the parent process may run on. Only Linux's launchers bind their children."""
    if sys.platform == "linux":
        with suppress(OSError):
            return set(os.sched_getaffinity(os.getppid()))
    return own_cores()


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows."""
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def host_memory() -> int:
    """The bytes that this process could hold."""
    if sys.platform == "win32":
        # MEMORYSTATUSEX begins with its own size, and has the physical memory in its second word.
        status = (ctypes.c_uint64 * 8)(64)
        if not _kernel.GlobalMemoryStatusEx(status):
            raise ctypes.WinError(ctypes.get_last_error())
        return int(status[1])
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(filter(None, [physical, address_space(), cgroups.memory_limit()]))


class _ProcessorRelation(ctypes.Structure):
    """Windows' SYSTEM_LOGICAL_PROCESSOR_INFORMATION, with the fields that it has for a cache."""

    CORE, CACHE = 0, 2
    _fields_ = [
        ("processors", ctypes.c_uint64),
        ("kind", ctypes.c_uint32),
        ("padding", ctypes.c_uint32),
        ("level", ctypes.c_uint8),
        ("size", ctypes.c_uint32),
        ("rest", ctypes.c_uint64),
    ]


_FIRST_CORE = Path("/sys/devices/system/cpu/cpu0")


def _processors_in(mask: Path) -> int:
    return int(mask.read_bytes().replace(b",", b""), 16).bit_count()


def _second_level_share() -> int:
    """The bytes of second-level cache for each core that shares the first one, or 0."""
    if sys.platform == "darwin":
        size = _sysctl("hw.perflevel0.l2cachesize") or _sysctl("hw.l2cachesize")
        threads, cores = (_sysctl(f"hw.perflevel0.{x}cpu") or 1 for x in ("logical", "physical"))
        return size // max(_sysctl("hw.perflevel0.cpusperl2") * cores // threads, 1)
    if sys.platform == "win32":
        table = (_ProcessorRelation * 1024)()
        _kernel.GetLogicalProcessorInformation(table, (ctypes.c_uint32 * 1)(ctypes.sizeof(table)))
        for cache in (x for x in table if x.kind == x.CACHE and x.level == 2):
            cores = sum(x.kind == x.CORE and bool(x.processors & cache.processors) for x in table)
            return int(cache.size) // max(cores, 1)
    else:
        # The firmware of many Arm machines gives no sizes.
        with suppress(OSError, ValueError):
            threads = _processors_in(_FIRST_CORE / "topology/thread_siblings")
            for cache in _FIRST_CORE.glob("cache/index*"):
                if int((cache / "level").read_bytes()) == 2:
                    size = int((cache / "size").read_bytes().strip().removesuffix(b"K")) * 1024
                    return size // max(_processors_in(cache / "shared_cpu_map") // threads, 1)
    return 0


@functools.cache
def second_level_cache() -> int:
    """A core's bytes of it. Where the system does not say, the least that a current core has."""
    return min(max(_second_level_share(), 512 * 1024), 2048 * 1024)


# Native code


def has_arm_bfloat16() -> bool:
    """Whether an Arm processor has the bfloat16 instructions. They have run only under Linux."""
    if sys.platform != "linux":
        return False
    hwcap2, bf16 = 26, 1 << 14
    return bool(_libc.getauxval(hwcap2) & bf16)


def forbid_access(address: int, nbytes: int) -> None:
    """Make these pages crash the process that touches them."""
    pages = ctypes.c_void_p(address), ctypes.c_size_t(nbytes)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_uint32()
        if not _kernel.VirtualProtect(*pages, no_access, ctypes.byref(before)):
            raise ctypes.WinError(ctypes.get_last_error())
    elif _libc.mprotect(*pages, 0):
        raise OSError(ctypes.get_errno(), "cannot protect a guard page")


def clock_id() -> int:
    """The finest steady clock of `clock_gettime`, which Windows lacks."""
    if sys.platform == "win32":
        return 0
    # The monotonic clock of macOS counts whole microseconds.
    return getattr(time, "CLOCK_UPTIME_RAW", None) or time.CLOCK_MONOTONIC


@functools.cache
def c_functions() -> dict[str, int]:
    """The addresses of functions for which a search of the whole process is not to be trusted.

    A Windows process may hold several C libraries, among them an old one with a worse `sin`.
    """
    if sys.platform == "win32":
        names = [name + suffix for name in _MATH_FUNCTIONS for suffix in ("", "f")]
        found = {name: _libc[name] for name in [*names, "memcpy", "memset"]}
        # A function with more than a page of stack calls this, to touch the pages in order.
        found["__chkstk"] = ctypes.CDLL("ntdll")["__chkstk"]
        return {name: ctypes.cast(x, ctypes.c_void_p).value or 0 for name, x in found.items()}
    return {}


# Processes and their streams


def at_fork(**handlers: Callable[[], None]) -> None:
    """As `os.register_at_fork`, on systems that can fork."""
    if sys.platform != "win32":
        os.register_at_fork(**handlers)


def write_streams_in_utf8() -> None:
    """Windows gives pipes and files a code page that lacks most letters, and other line ends."""
    if sys.platform == "win32":
        encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=encoding, errors=stream.errors, newline="\n")


def is_broken_pipe(error: BaseException) -> bool:
    """Whether a write failed because the reader of standard output has gone."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


# Files


def is_private(status: os.stat_result) -> bool:
    """Whether no other user may write a file. On Windows, that is up to its folder."""
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def lock(file: BinaryIO, wait: bool = True) -> None:
    """Keep `remove_unless_locked` from a file. Windows removes no open file in any case."""
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def remove_unless_locked(path: str) -> None:
    """Raises `OSError` if it is locked. A lock dies with its process."""
    if sys.platform == "win32":
        os.unlink(path)
    else:
        with open(path, "rb") as file:
            lock(file, wait=False)
            os.unlink(path)


def copy_access(file: BinaryIO, old: os.stat_result) -> None:
    """On Windows, a file takes its access rules from its folder."""
    if sys.platform != "win32":
        # Only root may give a file away, and some file systems keep neither owners nor modes.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(file.fileno(), owner, group)
        if os.fstat(file.fileno()).st_mode != old.st_mode:
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))


def rename_durably(file: BinaryIO, source: str, target: str) -> None:
    """Put `file`, which is open at `source`, on the disk, and then in the place of `target`."""
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":
        # There `fsync` leaves data in the drive's cache. Network file systems refuse this.
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    if sys.platform == "win32":
        file.close()
        # Windows refuses while either is open, as in another command or a virus scanner.
        deadline = time.monotonic() + _SECONDS_FOR_READERS
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                return os.replace(source, target)
            # While it is open, no other writer takes it for abandoned.
            with open(source, "rb"):
                time.sleep(0.05)
        raise PermissionError(errno.EACCES, "it is read-only, or another program has it open")
    os.replace(source, target)
    # Not every folder can be opened or synced, and the new file is in place by now.
    with suppress(OSError):
        folder = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    return None
