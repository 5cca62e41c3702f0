"""What differs between Linux, macOS and Windows."""

import ctypes
import functools
import os
import sys
from pathlib import Path


@functools.cache
def second_level_cache() -> int:
    """In bytes. Where the system does not say, the least that a current core has."""
    path = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    size = path.read_text().strip().removesuffix("K") if os.access(path, os.R_OK) else ""
    return min(max(int(size) if size.isdecimal() else 0, 512), 2048) * 1024


def has_arm_bfloat16() -> bool:
    """Whether an Arm processor has the bfloat16 instructions. They have run only under Linux."""
    if sys.platform != "linux":
        return False
    hwcap2, bf16 = 26, 1 << 14
    return bool(ctypes.CDLL(None).getauxval(hwcap2) & bf16)
