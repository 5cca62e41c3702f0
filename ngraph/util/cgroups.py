"""The limits that Linux's control groups put on this process, as in a container."""

import functools
import math
import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def _words(path: Path) -> list[str]:
    """Empty if the file cannot be read."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).split()
    return []


def _fields(line: str) -> list[str]:
    """The kernel writes a space or a backslash in a path in octal."""
    return [re.sub(r"\\([0-7]{3})", lambda x: chr(int(x[1], 8)), own) for own in line.split(" ")]


@functools.cache
def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those around it, whose limits bind it too."""
    try:
        memberships, mounts = (
            os.fsdecode((_PROCESS / name).read_bytes()).removesuffix("\n").split("\n")
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return []
    # Version 1 has a tree for each set of controllers. Version 2 has one, which names none.
    own = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships if line):
        # A path with ".." lies outside the container's view of the tree.
        if (not controllers or controller in controllers.split(",")) and "/.." not in path:
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    folders = []
    for _, _, _, root, mount_point, *_, kind, _, options in map(_fields, mounts):
        has_controller = kind == "cgroup2" or controller in options.split(",")
        if kind in own and has_controller and own[kind].is_relative_to(root):
            group = own[kind].relative_to(root)
            folders += [Path(mount_point, x) for x in (group, *group.parents)]
    return folders


def core_limit() -> int | None:
    """The fewest threads that can use up the quota of processor time, if there is one."""
    limits = []
    for folder in _groups("cpu"):
        version_1 = (folder / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
        match _words(folder / "cpu.max") or [word for x in version_1 for word in _words(x)]:
            case [quota, period] if quota.isdecimal():
                limits.append(math.ceil(int(quota) / int(period)))
    return min(limits, default=None)


def memory_limit() -> int | None:
    """In bytes."""
    names = "memory.max", "memory.limit_in_bytes"
    words = (word for x in _groups("memory") for name in names for word in _words(x / name))
    return min((int(word) for word in words if word.isdecimal()), default=None)
