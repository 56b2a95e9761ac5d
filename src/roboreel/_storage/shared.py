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
from multiprocessing import context, reduction
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roboreel._model.errors import WriteError


class SharedArray:
    """Forked processes inherit it; spawned ones receive it when `is_spawning()`."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, inherited: Any = None) -> None:
        count = math.prod(shape)
        size = max(1, count * np.dtype(dtype).itemsize)
        self._descriptor: int = inherited.detach() if inherited else _nameless_file(size)
        weakref.finalize(self, os.close, self._descriptor)
        memory = mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ)
        self.array: NDArray[Any] = np.frombuffer(memory, dtype, count).reshape(shape)

    def write(self, row: int, values: NDArray[Any]) -> None:
        """Store `values` from `row` on. A full disk is an error here, not a crash on reading."""
        data = np.ascontiguousarray(values, self.array.dtype).reshape(-1).view(np.uint8)
        offset = row * self.array[:1].nbytes
        try:
            while data.size:
                written = os.pwrite(self._descriptor, data.data, offset)
                data, offset = data[written:], offset + written
        except OSError as error:
            raise WriteError(
                f"No room for a column of {self.array.nbytes:,} bytes: {error.strerror}. "
                "Ask for fewer keys or episodes, or point TMPDIR at a larger disk."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArray, (self.array.shape, self.array.dtype, reduction.DupFd(self._descriptor))


def is_spawning() -> bool:
    """Whether the pickle being made goes to a child process that can inherit open files."""
    return context.get_spawning_popen() is not None


def _nameless_file(size: int) -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if hasattr(os, "memfd_create") and size < memory // 8:
        descriptor = os.memfd_create("roboreel-column")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor
