"""Building a file's index once, and keeping it in the cache."""

from __future__ import annotations

from roboreel._formats.messages.containers.channel import FileIndex
from roboreel._formats.messages.containers.unpacked import UnpackedFile
from roboreel._formats.messages.mcap import indexing as mcap
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache
from roboreel._storage.records import Record, remembered

_FORMAT = 2
_BYTES_A_MESSAGE = 28
_indexes: MemoryCache[FileIndex] = MemoryCache(
    128 << 20, lambda index: 4096 + _BYTES_A_MESSAGE * index.count
)


def index_of(file: File) -> FileIndex:
    def load() -> FileIndex:
        subject, version = f"mcap index of {file.path}", f"{_FORMAT} {file.version}"
        record = remembered(subject, version, lambda: _scan(_content(file)))
        return mcap.load(_content(file, record.facts["size"]), record)

    return _indexes.get(file, load)


def _scan(file: File) -> Record:
    facts, arrays = mcap.scan(file)
    return Record(facts | {"size": file.size}, arrays)


def _content(file: File, size: int | None = None) -> File:
    return UnpackedFile.of(file, size) if file.path.lower().endswith((".zstd", ".zst")) else file
