"""Batch memory that is used again once the caller has let go of it.

Fresh memory must be faulted in and zeroed by the kernel, which costs more than filling it from
the cache.
"""

from __future__ import annotations

import math
import weakref
from collections import deque

import numpy as np

from roboreel._core.arrays import Array

_WORTH_KEEPING = range(1 << 17, 1 << 28)
_MOST_KEPT = 8


class BufferPool:
    """Thread-safe. A block returns only when no array or tensor refers to it any more."""

    def __init__(self) -> None:
        self._free: deque[Array] = deque(maxlen=_MOST_KEPT)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size not in _WORTH_KEEPING:
            return np.empty(shape, dtype)
        try:
            block = self._free.pop()
        except IndexError:
            block = None
        # An epoch's last batch is smaller, and should not cost the pool a block.
        if block is None or not size <= block.size <= 4 * size:
            block = np.empty(size, np.uint8)
        # Behind a memoryview, `lease` becomes the base of every view that is made from it.
        lease = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(lease, self._free.append, block).atexit = False
        return lease.reshape(shape)
