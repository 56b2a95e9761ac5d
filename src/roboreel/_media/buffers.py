"""Batch memory that is used again once the caller has let go of it.

Fresh memory must be faulted in and zeroed by the kernel, which costs more than filling it from
the cache.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from collections import deque

import numpy as np

from roboreel._core.arrays import Array

_WORTH_KEEPING = range(1 << 17, 1 << 28)
_MOST_KEPT = 24
_CACHE_LINE = 64


class BufferPool:
    """Thread-safe. A block returns only when no array or tensor refers to it any more."""

    def __init__(self) -> None:
        self._free: deque[Array] = deque(maxlen=_MOST_KEPT)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size not in _WORTH_KEEPING:
            return np.empty(shape, dtype)
        block = self._take(size)
        # Behind a memoryview, `lease` becomes the base of every view that is made from it.
        lease = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(lease, self._free.append, block).atexit = False
        return lease.reshape(shape)

    def _take(self, size: int) -> Array:
        """The block that came back last among those that fit: it may still be in the caches."""
        with contextlib.suppress(IndexError):  # Another thread took the last.
            for _ in range(len(self._free)):
                if size <= (block := self._free.pop()).size <= 2 * size:
                    return block
                self._free.appendleft(block)
        return _aligned(size)


def _aligned(size: int) -> Array:
    """Bytes that start at a cache line, so that whole lines can be streamed into them."""
    block = np.empty(size + _CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % _CACHE_LINE :][:size]
