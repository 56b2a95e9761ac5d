"""The cores and memory that this process may use, within a container's limits.

The standard library reports the whole machine's, so the limits are read from cgroup v1 or v2.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


@functools.cache
def memory_limit() -> int:
    """Bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / name)
    return min(limits)


@functools.cache
def cpu_quota() -> int | None:
    """The processor time that is allowed, in cores and rounded up. None if there is no limit."""
    quotas = []
    for group in _groups("cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        numbers = [number for name in names for number in _numbers(group / name)]
        if len(numbers) == 2:  # Without a limit, there is only the period.
            quotas.append(math.ceil(numbers[0] / numbers[1]))
    return min(quotas, default=None)


def _groups(controller: str) -> Iterator[Path]:
    """Our control group and all above it, since each may set a limit.

    A container may see its own group at the top, under none of the names that the host gives it.
    """
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            own = PurePosixPath(path.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """The limits in a file. Those that say "max" or -1 are none."""
    return [int(word) for word in _text(path).split() if word.isdecimal() and int(word)]


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def release_freed_memory() -> None:
    """glibc keeps what many small arrays have left, and never uses it for a large one."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
