"""Arrays that worker processes map instead of copying.

They live in nameless files, so a kill leaves nothing behind and the size of /dev/shm in a
container does not matter. `multiprocessing.shared_memory` offers neither.
"""

from __future__ import annotations

import itertools
import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Mapping
from multiprocessing import context, reduction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roboreel._core.errors import WriteError
from roboreel._core.resources import memory_limit

Shapes = Mapping[str, tuple[tuple[int, ...], str]]

_UNSHARED_SEGMENTS = 12


def nameless_file(size: int, *, in_memory: bool) -> int:
    """The descriptor of a sparse file. Where the system has none in memory, it is on disk."""
    if in_memory and hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("roboreel-column")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


class _Segment:
    """One sparse file, mapped. It lives for as long as any array in it."""

    def __init__(self, size: int, *, in_memory: bool, descriptor: int) -> None:
        self.size, self.in_memory, self.descriptor = size, in_memory, descriptor
        weakref.finalize(self, os.close, descriptor)
        self.memory = mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.size, self.in_memory, reduction.DupFd(self.descriptor))


def _received(size: int, in_memory: bool, inherited: Any) -> _Segment:
    return _Segment(size, in_memory=in_memory, descriptor=inherited.detach())


class _Allocator:
    """Gives out each stretch of a segment once, since a worker may outlive our use of it.

    The first few requests get a segment each, whose memory returns as soon as they are done with
    it. After that each segment is as large as all before, so that open files stay few.
    """

    def __init__(self) -> None:
        self._used: weakref.WeakKeyDictionary[_Segment, int] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def take(self, size: int) -> tuple[_Segment, int]:
        """A segment, and the offset of `size` zero bytes in it."""
        with self._lock:
            roomy = (segment for segment, used in self._used.items() if used + size <= segment.size)
            segment = next(roomy, None) or self._new_segment(size)
            offset = self._used.get(segment, 0)
            self._used[segment] = offset + size
            return segment, offset

    def _new_segment(self, size: int) -> _Segment:
        """On disk once those in memory would take a quarter of what the process may use."""
        others = list(self._used)
        if len(others) >= _UNSHARED_SEGMENTS:
            size = max(size, sum(other.size for other in others))
        resident = size + sum(other.size for other in others if other.in_memory)
        in_memory = hasattr(os, "memfd_create") and resident < memory_limit() // 4
        descriptor = nameless_file(size, in_memory=in_memory)
        return _Segment(size, in_memory=in_memory, descriptor=descriptor)

    def _leave_to_parent(self) -> None:
        self._lock = threading.Lock()
        self._used.update({segment: segment.size for segment in self._used})


_allocator = _Allocator()


class SharedArrays:
    """Forked processes inherit them; spawned ones receive them when `is_spawning()`."""

    def __init__(self, shapes: Shapes, place: tuple[_Segment, int] | None = None) -> None:
        """`shapes` has each array's shape and dtype."""
        sizes = [
            (math.prod(shape) * np.dtype(dtype).itemsize // 64 + 1) * 64
            for shape, dtype in shapes.values()
        ]
        self._shapes = shapes
        self._segment, self._start = place or _allocator.take(sum(sizes))
        starts = itertools.accumulate(sizes, initial=self._start)
        self._offsets = dict(zip(shapes, starts, strict=False))
        self._arrays = {
            name: np.ndarray(shape, dtype, self._segment.memory, self._offsets[name])
            for name, (shape, dtype) in shapes.items()
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def write(self, name: str, row: int, values: NDArray[Any]) -> None:
        """Store `values` from `row` on. A full disk is an error here, not a crash on reading."""
        array = self._arrays[name]
        data = np.ascontiguousarray(values, array.dtype).reshape(-1).view(np.uint8)
        offset = self._offsets[name] + row * array[:1].nbytes
        try:
            while data.size:
                written = os.pwrite(self._segment.descriptor, data.data, offset)
                data, offset = data[written:], offset + written
        except OSError as error:
            raise WriteError(
                f"No room for the {array.nbytes:,} bytes of {name}: {error.strerror}. "
                "Ask for fewer keys or episodes, or point TMPDIR at a larger disk."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArrays, (self._shapes, (self._segment, self._start))


def is_spawning() -> bool:
    """Whether the pickle being made goes to a child process that can inherit open files."""
    return context.get_spawning_popen() is not None
