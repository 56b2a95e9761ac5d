"""Messages of one size as a matrix, in which the bytes that they all share are kept once.

Names and lengths are about half of a typical message. Knowing where messages differ also answers
at a glance whether they have one layout.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from roboreel._core.arrays import Array

_MARGIN = 8
"""Bytes kept on each side of those that differ, so that a number seldom straddles a span's end."""


class Stack:
    """Made from a matrix [messages, bytes] of at least one message.

    Attributes:
        first: The first message.
        varies: For each byte, whether any two messages differ in it.
    """

    def __init__(self, matrix: Array, copy: Callable[[Array], Array] = np.ndarray.copy) -> None:
        self.count, self.size = matrix.shape
        self.first = matrix[0].copy()
        self.varies: Array = np.bitwise_and.reduce(matrix) != np.bitwise_or.reduce(matrix)
        self._spans = {start: copy(matrix[:, start:stop]) for start, stop in _spans(self.varies)}
        self.nbytes = 2 * self.size + sum(span.nbytes for span in self._spans.values())

    def cut(self, start: int, stop: int) -> Array:
        """These bytes of every message: [messages, bytes]. It may be a view."""
        for at, span in self._spans.items():
            if at <= start and stop <= at + span.shape[1]:
                return span[:, start - at : stop - at]
        matrix = np.tile(self.first[start:stop], (self.count, 1))
        for at, span in self._spans.items():
            low, high = max(start, at), min(stop, at + span.shape[1])
            if low < high:
                matrix[:, low - start : high - start] = span[:, low - at : high - at]
        return matrix

    def only(self, chosen: Array) -> Stack:
        return Stack(self.cut(0, self.size)[chosen])


def gather(data: Array, offsets: Array, size: int) -> Array:
    """`size` bytes from each offset: [offsets, size]."""
    if not len(offsets) or not size:
        return np.empty((len(offsets), size), np.uint8)
    windows: Array = np.ndarray(len(data) - size + 1, f"V{size}", data.data, 0, (1,))
    return windows[offsets].view(np.uint8).reshape(-1, size)


def _spans(varies: Array) -> list[tuple[int, int]]:
    if not (places := np.flatnonzero(varies)).size:
        return []
    gaps = np.flatnonzero(places[1:] - places[:-1] > 4 * _MARGIN).tolist()
    firsts = places[[0, *(gap + 1 for gap in gaps)]].tolist()
    lasts = places[[*gaps, -1]].tolist()
    return [(max(0, a - _MARGIN), b + _MARGIN) for a, b in zip(firsts, lasts, strict=True)]
