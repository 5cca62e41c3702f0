"""What differs between Linux, macOS and Windows."""

import functools
import os
from pathlib import Path


@functools.cache
def second_level_cache() -> int:
    """In bytes. Where the system does not say, the least that a current core has."""
    path = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    size = path.read_text().strip().removesuffix("K") if os.access(path, os.R_OK) else ""
    return min(max(int(size) if size.isdecimal() else 0, 512), 2048) * 1024
