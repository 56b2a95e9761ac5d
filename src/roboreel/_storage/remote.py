"""Remote files and folders. Bytes are fetched in blocks, which are kept in memory and on disk."""

from __future__ import annotations

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._storage.files import File, Folder, natural_key
from roboreel._storage.lru import LRUCache
from roboreel._storage.object_store import ObjectStore, Stat
from roboreel._storage.records import Record, remembered

BLOCK = 1 << 18
"""Neighbouring packets share a request, and one sample fetches little more than it needs."""
_REQUESTS = 16

_blocks: LRUCache[bytes] = LRUCache(64 << 20, len)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_REQUESTS, "roboreel-fetch")


@dataclass(frozen=True)
class RemoteFile(File):
    store: ObjectStore = field(compare=False, repr=False)
    relative: str = field(compare=False, repr=False)

    def fetch(self, offset: int, size: int) -> bytes:
        numbers = self._numbers(offset, size)
        blocks = (
            _pool(os.getpid()).map(self._block, numbers)
            if len(numbers) > 1
            else map(self._block, numbers)
        )
        start = offset % BLOCK
        return b"".join(blocks)[start : start + size]

    def prefetch(self, offset: int, size: int) -> None:
        for number in self._numbers(offset, min(size, self.size - offset, _REQUESTS * BLOCK)):
            if not _blocks.knows((self, number)):
                _pool(os.getpid()).submit(self._block, number)  # A failure recurs when it is read.

    def again(self) -> File:
        return _file(self.store, self.relative, self.store.stat(self.relative))

    def open_for_arrow(self) -> Any:
        return self.open()

    def _numbers(self, offset: int, size: int) -> range:
        return range(offset // BLOCK, -(-(offset + size) // BLOCK)) if size > 0 else range(0)

    def _block(self, number: int) -> bytes:
        def fetch() -> Record:
            stat, start = Stat(self.size, self.version), number * BLOCK
            data = self.store.fetch(self.relative, stat, start, min(self.size, start + BLOCK))
            return Record(None, {"bytes": np.frombuffer(data, np.uint8)})

        def load() -> bytes:
            return (
                remembered(f"block {number} of {self.path}", f"{self.size} {self.version}", fetch)
                .arrays["bytes"]
                .tobytes()
            )

        return _blocks.get((self, number), load)


@dataclass(frozen=True)
class RemoteFolder(Folder):
    """A store is listed once. A web server, which may have no listing, is asked file by file."""

    store: ObjectStore = field(compare=False, repr=False)
    _known: dict[str, Stat | None] = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def open(url: str, options: Any) -> RemoteFolder:
        store = ObjectStore(url, options)
        return RemoteFolder(store.label, store, {} if store.is_web else dict(store.listing()))

    def file(self, relative: str) -> File:
        return _file(self.store, self._relative(relative), self._stat(relative))

    def has(self, relative: str) -> bool:
        if self._relative(relative) == ".":
            return self.store.is_web or bool(self._known)
        return self._stat(relative) is not None

    def is_file(self) -> bool:
        return "." in self.path.rpartition("/")[2] and self._stat(".") is not None

    def walk(self, relative: str = ".") -> list[str]:
        prefix = "" if (relative := self._relative(relative)) == "." else f"{relative}/"
        paths = self.store.links(relative) if self.store.is_web else self._known
        return sorted(
            (p for p in paths if p.startswith(prefix) and "/." not in f"/{p}"), key=natural_key
        )

    def _relative(self, relative: str) -> str:
        return self.locate(relative)[len(self.path) + 1 :] or "."

    def _stat(self, relative: str) -> Stat | None:
        if (relative := self._relative(relative)) not in self._known and self.store.is_web:
            self._known[relative] = self.store.stat(relative)
        return self._known.get(relative)


def _file(store: ObjectStore, relative: str, stat: Stat | None) -> File:
    if stat is None:
        raise DataError(f"{store.locate(relative)} is missing. Upload it again.", "missing-file")
    return RemoteFile(store.locate(relative), *stat, store, relative)
