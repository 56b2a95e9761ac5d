"""Files compressed whole. They cannot be read by range, so each is unpacked to a nameless file."""

from __future__ import annotations

import os
import resource
import tempfile
import weakref
from dataclasses import dataclass

import zstandard

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._storage.durable import writing
from roboreel._storage.files import File
from roboreel._storage.lru import LRUCache

_KEPT_BYTES = 16 << 30
_KEPT_FILES = 256
_PIECE = 1 << 20


class _Copy:
    def __init__(self, packed: File) -> None:
        most = max(limits.BLOCK_BYTES // 8, packed.size * limits.COMPRESSION_RATIO)
        with (
            writing(f"An unpacked copy of {packed.path}", "Point TMPDIR at a disk with room."),
            tempfile.TemporaryFile() as copy,
            zstandard.ZstdDecompressor().stream_reader(
                packed.open(), _PIECE, read_across_frames=True
            ) as reader,
        ):
            try:
                while piece := reader.read(_PIECE):
                    limits.enforce(f"The unpacked size of {packed.path}", copy.tell(), most)
                    copy.write(piece)
            except zstandard.ZstdError as error:
                raise DataError(
                    f"{packed.path} cannot be decompressed ({error}).", "damaged"
                ) from error
            copy.flush()
            self.size, self.descriptor = copy.tell(), os.dup(copy.fileno())
        weakref.finalize(self, os.close, self.descriptor)


def _weight(copy: _Copy) -> int:
    """Each copy holds a descriptor, and together they take at most an eighth of those allowed."""
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = (
        _KEPT_FILES if allowed == resource.RLIM_INFINITY else min(_KEPT_FILES, allowed // 8 or 1)
    )
    return max(copy.size, _KEPT_BYTES // files)


_copies: LRUCache[_Copy] = LRUCache(_KEPT_BYTES, _weight)


@dataclass(frozen=True)
class UnpackedFile(File):
    """The content of `packed`. Nothing is unpacked until it is read."""

    packed: File

    @staticmethod
    def of(packed: File, size: int | None = None) -> UnpackedFile:
        size = _copy_of(packed).size if size is None else size
        return UnpackedFile(packed.path, size, packed.version, packed)

    def fetch(self, offset: int, size: int) -> bytes:
        copy = _copy_of(self.packed)
        return os.pread(copy.descriptor, size, offset)


def _copy_of(packed: File) -> _Copy:
    return _copies.get(packed, lambda: _Copy(packed))
