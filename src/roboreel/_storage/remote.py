"""Remote files and folders. Bytes are fetched in blocks, which are kept in memory and on disk."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roboreel._core.threads import thread_pool
from roboreel._storage.cache_home import cache_home
from roboreel._storage.claims import STRIPES, claimed
from roboreel._storage.files import File
from roboreel._storage.folders import Folder, natural_key
from roboreel._storage.lru import MemoryCache
from roboreel._storage.object_store import BLOCK, Download, ObjectStore, Stat
from roboreel._storage.records import Record, load_record, save_record
from roboreel._storage.scattered import Runs
from roboreel._storage.stores import LARGEST_IN_MEMORY, WebStore, open_store

_REQUESTS = 16

_blocks: MemoryCache[bytes] = MemoryCache(64 << 20, len)
_downloads: MemoryCache[Download | None] = MemoryCache(
    8 * LARGEST_IN_MEMORY, lambda last: min(len(last.data), LARGEST_IN_MEMORY) if last else BLOCK
)
"""The last requests that could bring several blocks, in case the disk does not keep those."""
_runs = Runs()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return thread_pool(_REQUESTS, threading.Event())


@dataclass(frozen=True)
class RemoteFile(File):
    store: ObjectStore = field(compare=False, repr=False)
    relative: str = field(compare=False, repr=False)

    def fetch(self, offset: int, size: int) -> bytes:
        numbers = self._announce(offset, size)
        blocks = (
            _pool(os.getpid()).map(self._block, numbers)
            if len(numbers) > 1
            else map(self._block, numbers)
        )
        start = offset % BLOCK
        return b"".join(blocks)[start : start + size]

    def prefetch(self, offset: int, size: int) -> None:
        self._announce(offset, size := min(size, self.size - offset))
        numbers = self._numbers(offset, min(size, _REQUESTS * BLOCK))
        for request, number in {self._request(number): number for number in numbers}.items():
            if not _blocks.knows((self, number)) and not _downloads.knows((self, request)):
                _pool(os.getpid()).submit(self._block, number)  # A failure recurs when it is read.

    def open_for_arrow(self) -> Any:
        return self.open()

    def _numbers(self, offset: int, size: int) -> range:
        return range(offset // BLOCK, -(-(offset + size) // BLOCK)) if size > 0 else range(0)

    def _announce(self, offset: int, size: int) -> range:
        numbers = self._numbers(offset, size)
        if self.store.request_size > BLOCK:
            _runs.note(self, numbers)
        return numbers

    def _block(self, number: int) -> bytes:
        return _blocks.get((self, number), lambda: self._saved(number) or self._fetched(number))

    def _request(self, number: int) -> range | None:
        """The blocks that arrive together with this one. None if all of the file's may."""
        if self.store.may_send_whole:
            return None
        most = self.store.request_size // BLOCK
        run = (most > 1 and _runs.around(self, number)) or self._numbers(0, self.size)
        return run[(number - run.start) // most * most :][:most]

    def _fetched(self, number: int) -> bytes:
        request = self._request(number)
        if self.size > BLOCK and (request is None or self.store.request_size > BLOCK):
            shared = _downloads.get((self, request), lambda: self._download_once(number, request))
            if block := _cut(shared, number) or self._saved(number):
                return block
            _downloads.forget((self, request))
        return _cut(self._download(number, request), number)

    def _download_once(self, number: int, request: range | None) -> Download | None:
        """None if another process has fetched the block meanwhile."""
        locks, stripe = cache_home() / "locks", zlib.crc32(os.fsencode(f"{self.path} {request}"))
        with contextlib.suppress(OSError):
            locks.mkdir(parents=True, exist_ok=True)
        with claimed(f"{locks}/download-{stripe % STRIPES}"):
            return None if self._saved(number) else self._download(number, request)

    def _download(self, number: int, request: range | None) -> Download:
        """Fetch a block, and save it and all that came with it."""
        blocks = request or range(number, number + 1)
        start, stop = blocks.start * BLOCK, min(self.size, blocks.stop * BLOCK)
        download = self.store.fetch(self.relative, Stat(self.size, self.version), start, stop)
        for each in self._numbers(download.start, len(download.data)):
            block = np.frombuffer(_cut(download, each), np.uint8)
            save_record(*self._record(each), Record(None, {"bytes": block}))
        return download

    def _saved(self, number: int) -> bytes:
        """Empty if the disk lacks the block."""
        record = load_record(*self._record(number))
        return record.arrays["bytes"].tobytes() if record else b""

    def _record(self, number: int) -> tuple[str, str]:
        return f"block {number} of {self.path}", f"{self.size} {self.version}"


def _cut(download: Download | None, number: int) -> bytes:
    """Empty if the download lacks the block."""
    if download is None or (start := number * BLOCK - download.start) < 0:
        return b""
    return download.data[start : start + BLOCK]


@dataclass(frozen=True)
class RemoteFolder(Folder):
    """A store is listed once. A web server, which may have no listing, is asked file by file."""

    store: ObjectStore = field(compare=False, repr=False)
    _known: dict[str, Stat | None] = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def open(url: str, options: Any) -> RemoteFolder:
        store = open_store(url, options)
        listing = {} if store.is_web else store.listing()
        if store.request_size > BLOCK:
            _runs.add_store(store.label, sum(stat.size for stat in listing.values()))
        return RemoteFolder(store.label, store, dict(listing))

    def file(self, relative: str) -> File:
        return _file(self.store, self._relative(relative), self._stat(relative))

    def has(self, relative: str) -> bool:
        if self._relative(relative) == ".":
            return self.store.is_web or bool(self._known)
        return self._stat(relative) is not None

    def beside(self, relative: str, suffix: str) -> File | None:
        if self._relative(relative) != ".":
            return self.file(relative + suffix) if self.has(relative + suffix) else None
        store = open_store(*self.store.extended(suffix))
        return _file(store, ".", stat) if (stat := store.stat(".")) else None

    def is_file(self) -> bool:
        return "." in self.path.rpartition("/")[2] and self._stat(".") is not None

    def walk(self, relative: str = ".", *, hidden: bool = False) -> list[str]:
        prefix = "" if (relative := self._relative(relative)) == "." else f"{relative}/"
        paths = self.store.links(relative) if isinstance(self.store, WebStore) else self._known
        return sorted(
            (p for p in paths if p.startswith(prefix) and (hidden or "/." not in f"/{p}")),
            key=natural_key,
        )

    def _relative(self, relative: str) -> str:
        return self.locate(relative)[len(self.path) + 1 :] or "."

    def _stat(self, relative: str) -> Stat | None:
        if (relative := self._relative(relative)) not in self._known and self.store.is_web:
            self._known[relative] = self.store.stat(relative)
        return self._known.get(relative)


def _file(store: ObjectStore, relative: str, stat: Stat | None) -> File:
    if stat is None:
        raise store.missing(relative)
    return RemoteFile(store.locate(relative), *stat, store, relative)
