"""Arrays that worker processes map instead of copying.

They live in nameless files, so a kill leaves nothing behind and the size of /dev/shm in a
container does not matter. `multiprocessing.shared_memory` offers neither.
"""

from __future__ import annotations

import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Mapping
from multiprocessing import context, reduction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roboreel._core.errors import WriteError

Shapes = Mapping[str, tuple[tuple[int, ...], str]]


class SharedArrays:
    """Forked processes inherit them; spawned ones receive them when `is_spawning()`."""

    def __init__(self, shapes: Shapes, inherited: Any = None) -> None:
        """`shapes` has each array's shape and dtype."""
        self._shapes, self._offsets, size = shapes, {}, 0
        for name, (shape, dtype) in shapes.items():
            self._offsets[name] = size
            size += (math.prod(shape) * np.dtype(dtype).itemsize // 64 + 1) * 64
        self._descriptor: int = inherited.detach() if inherited else _nameless_file(size)
        weakref.finalize(self, os.close, self._descriptor)
        memory = mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ)
        self._arrays = {
            name: np.frombuffer(memory, dtype, math.prod(shape), self._offsets[name]).reshape(shape)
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
                written = os.pwrite(self._descriptor, data.data, offset)
                data, offset = data[written:], offset + written
        except OSError as error:
            raise WriteError(
                f"No room for the {array.nbytes:,} bytes of {name}: {error.strerror}. "
                "Ask for fewer keys or episodes, or point TMPDIR at a larger disk."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArrays, (self._shapes, reduction.DupFd(self._descriptor))


def is_spawning() -> bool:
    """Whether the pickle being made goes to a child process that can inherit open files."""
    return context.get_spawning_popen() is not None


def _nameless_file(size: int) -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if hasattr(os, "memfd_create") and size < memory // 4:
        descriptor = os.memfd_create("roboreel-column")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor
