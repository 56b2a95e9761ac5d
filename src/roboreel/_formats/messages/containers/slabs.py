"""Copies that are kept for long, side by side in large arrays.

Faulting in fresh memory costs more than copying into it, and NumPy asks for huge pages only for
large arrays.
"""

from __future__ import annotations

import threading

import numpy as np

from roboreel._core.arrays import Array

_SLAB = 8 << 20
_HUGE_PAGE = 2 << 20


class Slabs(threading.local):
    """Each thread has its own. A slab lives for as long as any copy in it."""

    def __init__(self) -> None:
        self._rest, self._copied = np.empty(0, np.uint8), 0

    def copy(self, matrix: Array) -> Array:
        """`matrix` is of bytes. A thread that keeps little takes no slab."""
        self._copied += (size := matrix.size)
        if self._copied <= _HUGE_PAGE or size > _SLAB // 4:
            return matrix.copy()
        if size > len(self._rest):
            slab = np.empty(_SLAB + _HUGE_PAGE, np.uint8)
            self._rest = slab[-slab.ctypes.data % _HUGE_PAGE :][:_SLAB]
        kept, self._rest = (
            self._rest[:size].reshape(matrix.shape),
            self._rest[-(-size // 64) * 64 :],
        )
        kept[...] = matrix
        return kept
