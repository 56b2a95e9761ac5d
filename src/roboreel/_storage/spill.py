"""Arrays that are collected in pieces, and lie in a file once they outgrow a fixed memory."""

from __future__ import annotations

import mmap
import tempfile
from collections import defaultdict
from typing import IO, TypeVar

import numpy as np

from roboreel._core.arrays import Array
from roboreel._storage.durable import writing

HELD_BYTES = 64 << 20
_REMEDY = "Point TMPDIR at a disk with room."
_Self = TypeVar("_Self", bound="Spill")


class Spill:
    """Arrays by name. The pieces of one are flat, and have one dtype."""

    def __init__(self, what: str) -> None:
        self._what, self._held_bytes = what, 0
        self._held: dict[str, list[Array]] = defaultdict(list)
        self._file: IO[bytes] | None = None
        self._runs: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """Where in the file the earlier pieces lie, and their bytes."""
        self._dtypes: dict[str, np.dtype[np.generic]] = {}

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def append(self, name: str, piece: Array) -> None:
        self._held[name].append(piece)
        self._held_bytes += piece.nbytes
        if self._held_bytes > HELD_BYTES:
            self._flush()

    def arrays(self) -> dict[str, Array]:
        """Each one whole. Those in a file take memory only where they are read."""
        if self._file is None:
            return {name: np.concatenate(self._held.pop(name)) for name in list(self._held)}
        runs, places = self._flush(), {}
        with writing(self._what, _REMEDY), tempfile.TemporaryFile() as joined:
            for name, own in self._runs.items():
                start = joined.tell()
                for at, size in own:
                    runs.seek(at)
                    joined.write(runs.read(size))
                places[name] = (joined.tell() - start) // self._dtypes[name].itemsize, start
                joined.write(bytes(-joined.tell() % 8))
            joined.flush()
            data = mmap.mmap(joined.fileno(), 0, access=mmap.ACCESS_READ)
        return {name: np.frombuffer(data, self._dtypes[name], *places[name]) for name in places}

    def _flush(self) -> IO[bytes]:
        with writing(self._what, _REMEDY):
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for name in list(self._held):
                run = np.concatenate(self._held.pop(name))
                self._dtypes[name] = run.dtype
                self._runs[name].append((file.tell(), run.nbytes))
                file.write(run.data)
            file.flush()
        self._held_bytes = 0
        return file


def release(array: Array) -> None:
    """Give back the memory that reading took, if the array lies in a file. It stays valid."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly:
        owner.madvise(mmap.MADV_DONTNEED)
