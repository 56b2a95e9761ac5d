"""Reading a file's small records one after another."""

from __future__ import annotations

import functools
from collections.abc import Callable

from roboreel._core import limits
from roboreel._storage.files import File

WINDOW = 1 << 14
_KEPT_BYTES = 64 << 20


class Window:
    """Keeps the last bytes read, which saves a system call for each small record."""

    def __init__(self, file: File) -> None:
        self._file, self._data, self._at = file, b"", 0
        self._room = _KEPT_BYTES

    def read(self, at: int, size: int) -> bytes:
        """Up to `size` bytes."""
        limits.enforce("The size of a record", size, limits.BLOCK_BYTES)
        start = at - self._at
        if start < 0 or start + size > len(self._data):
            self._data = self._file.read(at, min(max(size, WINDOW), self._file.size - at))
            self._at, start = at, 0
        return self._data[start : start + size]

    def for_later(self, at: int, size: int) -> Callable[[], bytes]:
        """Gives these bytes. The first that are asked for are kept, and the rest read again."""
        limits.enforce("The size of a record", size, limits.BLOCK_BYTES)
        self._room -= size
        if self._room < 0:
            return functools.partial(self._file.read, at, size)
        data = self.read(at, size)
        return lambda: data
