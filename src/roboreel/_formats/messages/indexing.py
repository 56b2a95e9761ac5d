"""Building a file's index once, whatever its container, and keeping it in the cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from roboreel._core.resources import release_freed_memory
from roboreel._formats.messages.containers.channel import FileIndex
from roboreel._formats.messages.containers.unpacked import UnpackedFile
from roboreel._formats.messages.file_names import container_of
from roboreel._formats.messages.mcap import indexing as mcap
from roboreel._formats.messages.rosbag1 import indexing as rosbag1
from roboreel._formats.messages.sqlite import indexing as sqlite
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache
from roboreel._storage.records import Record, remembered


class _Container(NamedTuple):
    scan: Callable[[File], Record]
    load: Callable[[File, Record], FileIndex]


_CONTAINERS = {
    "mcap": _Container(mcap.scan, mcap.load),
    "db3": _Container(sqlite.scan, sqlite.load),
    "bag": _Container(rosbag1.scan, rosbag1.load),
}
_LARGE_FILE = 16 << 20
_FORMAT = 2
_BYTES_A_MESSAGE = 30
_indexes: MemoryCache[FileIndex] = MemoryCache(
    128 << 20, lambda index: 4096 + _BYTES_A_MESSAGE * index.count
)


def index_of(file: File) -> FileIndex:
    return _indexes.get(file, lambda: _load(file))


def _load(file: File) -> FileIndex:
    name = container_of(file) or "mcap"

    def scan() -> Record:
        facts, arrays = _CONTAINERS[name].scan(content := _content(file))
        if content.size > _LARGE_FILE:
            release_freed_memory()
        return Record(facts | {"size": content.size}, arrays)

    record = remembered(f"{name} index of {file.path}", f"{_FORMAT} {file.version}", scan)
    return _CONTAINERS[name].load(_content(file, record.facts["size"]), record)


def _content(file: File, size: int | None = None) -> File:
    return UnpackedFile.of(file, size) if file.path.lower().endswith((".zstd", ".zst")) else file
