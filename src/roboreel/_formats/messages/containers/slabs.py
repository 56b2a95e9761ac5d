"""Copies that are kept for long, side by side in large arrays.

Faulting in fresh memory costs more than copying into it, and NumPy asks for huge pages only for
large arrays.
"""

from __future__ import annotations

import threading

import numpy as np

from roboreel._core.arrays import Array

_SLAB = 8 << 20
_COPIED_SINGLY = 2 << 20
"""A huge page. A thread that keeps no more than this takes no slab."""


class Slabs(threading.local):
    """Each thread has its own. A slab lives for as long as any copy in it."""

    def __init__(self) -> None:
        self._rest, self._copied = np.empty(0, np.uint8), 0

    def copy(self, matrix: Array) -> Array:
        """`matrix` is of bytes."""
        self._copied += (size := matrix.size)
        if self._copied <= _COPIED_SINGLY or size > _SLAB // 4:
            return matrix.copy()
        if size > len(self._rest):
            self._rest = np.empty(_SLAB, np.uint8)
        kept, self._rest = (
            self._rest[:size].reshape(matrix.shape),
            self._rest[-(-size // 64) * 64 :],
        )
        kept[...] = matrix
        return kept
